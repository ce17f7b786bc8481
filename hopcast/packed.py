"""Long integer columns, stored as planes of bytes so that zstd can compress each plane alone."""

from pathlib import Path
from types import TracebackType
from typing import Self

lazy import numpy as np
lazy import pyarrow as pa
lazy from numpy.typing import NDArray

from hopcast import _native
lazy from hopcast.table_reader import StoredTable

type Ints = NDArray[np.int64]

_BLOCK = 1 << 20
_TYPES = {"length": "int64", "base": "int64", "planes": "large_binary"}


def arrow_schema(types: dict[str, str]) -> pa.Schema:
    return pa.schema([(name, pa.type_for_alias(kind)) for name, kind in types.items()])


class PackedWriter:
    def __init__(self, path: Path) -> None:
        # Byte planes have few repeats to find; the fastest level does the entropy coding as well.
        options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
        self._schema = arrow_schema(_TYPES)
        self._sink = path.open("wb")
        self._file = pa.ipc.new_file(self._sink, self._schema, options=options)

    def write(self, values: Ints) -> None:
        for start in range(0, len(values), _BLOCK):
            block = np.ascontiguousarray(values[start : start + _BLOCK], np.int64)
            self.write_block(_native.pack(block))

    def write_block(self, block: tuple[int, int, bytes]) -> None:
        self._file.write_batch(pa.record_batch([[value] for value in block], schema=self._schema))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        with self._sink:
            self._file.close()


def unpacked_length(table: StoredTable) -> int:
    table.require(_TYPES)
    lengths = table.integers("length")
    if not all(1 <= length <= _BLOCK for length in lengths):
        raise ValueError("a block has an impossible length")
    return sum(lengths)


def unpack(table: StoredTable) -> memoryview:
    """Of a table whose `unpacked_length` has been found to fit."""
    columns = table.integers("length"), table.integers("base"), table.binaries("planes")
    return _native.unpack(list(zip(*columns, strict=True)))
