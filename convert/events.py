"""A trace's calls as a stream of Arrow record batches, one row a call."""

from collections.abc import Iterator, Sequence
from operator import index
from typing import Any

import numpy as np
import pyarrow as pa

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.packed import Ints
from hopcast.store import Columns
from hopcast.trace import Trace

_NAME = pa.dictionary(pa.int32(), pa.string())
_BLOCKS = pa.list_(pa.struct([("peer", pa.int64()), ("bytes", pa.int64())]))
_MARK = _native.ACTIONS.index("mark")
_TIMES = {"start_ns": "start", "gap_ns": "gap", "duration_ns": "duration"}

# Each is null where the column that it maps to is -1.
_OPTIONAL = {
    "destination": "destination",
    "source": "source",
    "receive_tag": "source",
    "root": "root",
    "request": "request",
}
_TYPES: dict[str, pa.DataType] = {
    "rank": pa.int64(),
    **dict.fromkeys(["function", "action", "site"], _NAME),
    **dict.fromkeys(
        [*_TIMES, "communicator", "bytes", "receive_bytes", "tag", *_OPTIONAL], pa.int64()
    ),
    "requests": pa.list_(pa.int64()),
    "outgoing": _BLOCKS,
    "incoming": _BLOCKS,
}
SCHEMA = pa.schema(_TYPES)


class _Names:
    """A dictionary without repeats, which pandas needs for its categories."""

    def __init__(self, names: Sequence[object]) -> None:
        self._encoded = pa.array(names, pa.string()).dictionary_encode()

    def __getitem__(self, numbers: Ints) -> object:
        return self._encoded.take(numbers)


def _list(columns: Columns, name: str) -> object:
    ends, items = np.append(0, columns[f"{name}.end"]), columns[f"{name}.items"]
    values: pa.Array[Any] = pa.array(items)
    if name != "requests":
        values = pa.StructArray.from_arrays([values[::2], values[1::2]], ["peer", "bytes"])
        ends //= 2
    return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), values)


def events(trace: Trace, ranks: Sequence[int] | None, part: _native.Slice) -> pa.RecordBatchReader:
    chosen = (
        np.arange(trace.info.ranks) if ranks is None else np.array([*map(index, ranks)], np.int64)
    )
    if ((chosen < 0) | (chosen >= trace.info.ranks)).any():
        raise HopcastError(f"its ranks are 0 to {trace.info.ranks - 1}")
    stream = _native.CallStream(trace.programs, chosen, trace.starts, part)
    functions, sites = _Names(trace.functions), _Names(trace.site_names)
    actions = _Names(_native.ACTIONS)

    def batches() -> Iterator[pa.RecordBatch]:
        while len((rows := stream.next_batch())["rank"]):
            columns: dict[str, object] = {
                **rows,
                **{name: rows[column] for name, column in _TIMES.items()},
                **{name: pa.array(rows[name], mask=rows[by] < 0) for name, by in _OPTIONAL.items()},
                **{name: _list(rows, name) for name in ("requests", "outgoing", "incoming")},
                "tag": pa.array(
                    rows["tag"], mask=(rows["destination"] < 0) & (rows["action"] != _MARK)
                ),
                "function": functions[rows["site"]],
                "action": actions[rows["action"]],
                "site": sites[rows["site"]],
            }
            yield pa.record_batch(columns, schema=SCHEMA)

    return pa.RecordBatchReader.from_batches(SCHEMA, batches())
