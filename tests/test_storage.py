import json

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from scripted import write_raw

from hopcast import api, store
from hopcast.errors import HopcastError
from hopcast.manifest import write_manifest
from hopcast.packed import PackedWriter, unpack
from hopcast.trace import Trace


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
    assert unpack(pa.ipc.open_file(path).read_all()).tolist() == values


def test_pyarrow_alone_opens_every_table(record):
    path = record(4, ring)
    tables = {file.stem: pa.ipc.open_file(file).read_all() for file in path.glob("*.arrow")}
    assert tables["ranks"].num_rows == 4
    assert "allgatherv" in tables["nodes"]["action"].to_pylist()


def test_a_changed_byte_is_noticed(record, hopcast):
    path = record(4, ring)
    data = bytearray((path / "gaps.arrow").read_bytes())
    data[len(data) // 2] ^= 1
    (path / "gaps.arrow").write_bytes(data)
    assert "gaps.arrow is damaged" in hopcast("replay", path, "--network", "torus", status=1).stderr


def test_a_newer_format_is_refused(record, hopcast):
    path = record(4, ring)
    manifest = json.loads((path / "manifest.json").read_text())
    (path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "format version 99" in hopcast("info", path, status=1).stderr


@given(data=st.data())
def test_wrong_numbers_under_a_right_checksum_give_an_answer_or_an_error(record, data):
    path = record(4, ring)
    trace = Trace(path)
    columns = {name: values.copy() for name, values in trace.columns.items()}
    name = data.draw(
        st.sampled_from(sorted(columns.keys() - {"nodes.action", "expressions.operator"}))
    )
    row = data.draw(st.integers(0, len(columns[name]) - 1))
    columns[name][row] = data.draw(st.sampled_from([-(2**62), -2, -1, 0, 1, 3, 5, 2**62]))
    store.write_columns(path, columns)
    write_manifest(path, trace.info, store.checksums(path))
    try:
        outcome = api.congestion(path, "torus").time_s >= 0
    except HopcastError as error:
        outcome = str(path) in str(error)
    assert outcome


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
