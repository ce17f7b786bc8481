import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from scripted import write_raw

from hopcast import api
from hopcast.errors import HopcastError
from hopcast.packed import PackedWriter, unpack
from hopcast.table_reader import StoredTable


def ring(rank):
    half = rank.split([r for r in range(rank.ranks) if r % 2 == rank.rank % 2])
    for step in range(4):
        rank.compute(100 + step)
        request = rank.isend((rank.rank + 1) % rank.ranks, 10 * step + rank.rank)
        rank.recv((rank.rank - 1) % rank.ranks)
        rank.wait(request)
        rank.collective("allgatherv", comm=half, incoming={0: 8, 1: 16})


@given(st.lists(st.integers(-(2**62), 2**62), max_size=50))
def test_packed_columns_keep_every_value(fresh, values):
    path = fresh(".arrow")
    with PackedWriter(path) as writer:
        writer.write(np.array(values, np.int64))
    assert unpack(StoredTable(memoryview(path.read_bytes())[8:])).tolist() == values


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(-(2**63), 2**63 - 1))), st.integers(1, 9)
)
def test_a_table_that_pyarrow_wrote_in_batches_is_read_whole(rows, batch):
    words, numbers = [word for word, _ in rows], [number for _, number in rows]
    named = pa.array(words, pa.dictionary(pa.int8(), pa.string()))
    table, sink = (
        pa.table({"word": named, "number": pa.array(numbers, pa.int64())}),
        pa.BufferOutputStream(),
    )
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table, max_chunksize=batch)
    stored = StoredTable(memoryview(sink.getvalue()))
    assert stored.integers("number").tolist() == numbers
    assert ["cab"[code] for code in stored.codes("word", "cab")] == words


def test_pyarrow_alone_opens_every_table(record):
    path = record(4, ring)
    tables = {file.stem: pa.ipc.open_file(file).read_all() for file in path.glob("*.arrow")}
    assert tables["ranks"].num_rows == 4
    assert "allgatherv" in tables["nodes"]["action"].to_pylist()


@given(data=st.data())
def test_damaged_raw_records_give_a_trace_or_an_error_and_no_debris(fresh, data):
    raw, output = write_raw(fresh(".records"), 4, ring), fresh()
    damaged = bytearray((raw / "node.raw").read_bytes())
    damaged[4096 * data.draw(st.integers(0, 3)) + data.draw(st.integers(0, 700))] = data.draw(
        st.integers(0, 255)
    )
    (raw / "node.raw").write_bytes(damaged)
    try:
        outcome = api.convert(raw, output).ranks == 4
    except HopcastError as error:
        outcome = str(raw) in str(error) and not output.exists()
    assert outcome
    assert not list(output.parent.glob("*unfinished*"))


def test_a_missing_rank_is_named(fresh, hopcast):
    raw = write_raw(fresh(".records"), 4, ring)
    (raw / "node.raw").write_bytes((raw / "node.raw").read_bytes()[:-100])
    assert "rank 3 is the first without" in hopcast("convert", raw, fresh(), status=1).stderr


def test_output_replaces_only_a_trace_and_only_when_forced(record, fresh, hopcast):
    small, large, other = record(4, ring), record(6, lambda rank: None), fresh()
    assert "--force" in hopcast("convert", large, small, status=1).stderr
    hopcast("convert", large, small, "--force")
    assert api.info(small).ranks == 6
    other.mkdir()
    (other / "thesis.tex").write_text("precious")
    assert "not a hopcast trace" in hopcast("convert", large, other, "--force", status=1).stderr
    assert (other / "thesis.tex").read_text() == "precious"
