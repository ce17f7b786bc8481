"""Reads and writes the Arrow tables of a .hop folder; docs/trace-format.md describes them."""

import errno
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import shutil

lazy import numpy as np
lazy import pyarrow as pa

from hopcast import _native
from hopcast.errors import HopcastError, damaged
from hopcast.manifest import read_manifest
lazy from hopcast.memory import own_limit
lazy from hopcast.packed import Ints, PackedWriter, unpack, unpacked_length
lazy from hopcast.table_reader import StoredTable
lazy from hopcast.unpacked_size import unpacked_size

type Columns = dict[str, Ints]
type Buffers = dict[str, memoryview]  # the same, for use without NumPy

TABLES = ("programs", "nodes", "expressions", "ranks", "communicators", "members")
PACKED = ("values", "lists")
TIMES = ("gaps", "durations")
REQUIRED = (*TABLES, *PACKED, *TIMES, "sites")

# An Arrow file is a stream of messages between these marks, with an index before the last.
_START, _END = b"ARROW1\0\0", b"ARROW1"
_QUICK_TO_READ = 8 << 20

# Stored by name, so that a later version may number them differently.
_VOCABULARIES = {"nodes.action": _native.ACTIONS, "expressions.operator": _native.OPERATORS}


def table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.arrow"


def write_table(folder: Path, name: str, table: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 6))
    with (
        table_path(folder, name).open("wb") as sink,
        pa.ipc.new_file(sink, table.schema, options=options) as file,
    ):
        file.write_table(table)


def copy_table(source: Path, folder: Path, name: str) -> None:
    """Of a table that a trace may lack. Damage must not get a new checksum."""
    expected = read_manifest(source)[1]
    if name in expected:
        path = table_path(source, name)
        _compare(path, _checksum(path), expected)
        shutil.copyfile(path, table_path(folder, name))


def write_columns(folder: Path, columns: Columns) -> None:
    tables: dict[str, dict[str, pa.Array[pa.Scalar[pa.DataType]]]] = defaultdict(dict)
    for key, values in columns.items():
        table, _, column = key.partition(".")
        if not column:
            with PackedWriter(table_path(folder, table)) as writer:
                writer.write(values)
        elif key in _VOCABULARIES:
            names = pa.array(_VOCABULARIES[key])
            tables[table][column] = pa.DictionaryArray.from_arrays(values.astype(np.int8), names)
        else:
            tables[table][column] = pa.array(values)
    for table, arrays in tables.items():
        write_table(folder, table, pa.table(arrays))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def checksums(folder: Path) -> dict[str, int]:
    return {path.stem: _checksum(path) for path in sorted(folder.glob("*.arrow"))}


def _compare(path: Path, checksum: int, expected: dict[str, int]) -> None:
    if checksum != expected.get(path.stem):
        raise damaged(path, "its checksum is not the one in the manifest")


def check_files(folder: Path) -> None:
    """In a moment, whatever the size: of a long table, only that it is there to its end."""
    expected = read_manifest(folder)[1]
    for name in (*REQUIRED, *expected.keys() & {"hosts"}):
        path = table_path(folder, name)
        if not path.is_file():
            raise damaged(folder, f"it has no {path.name}")
        if name not in expected:
            raise damaged(folder, f"its manifest has no checksum for {path.name}")
        if (size := path.stat().st_size) <= _QUICK_TO_READ:
            _compare(path, _checksum(path), expected)
            continue
        with path.open("rb") as file:
            file.seek(size - len(_END))
            if file.read() != _END:
                raise damaged(path, "it is cut short")


def _require_room(path: Path, size: int) -> None:
    """A few bytes can unpack to any size. No command could use a table past half the memory."""
    if size > _QUICK_TO_READ and 2 * size > own_limit():
        raise HopcastError(
            f"{path} unpacks to {size / 1e9:,.1f} GB, and a table may take half of the "
            f"{own_limit() / 1e9:,.1f} GB of memory; it is damaged, or needs a larger machine"
        )


@contextmanager
def reading(folder: Path, name: str, expected: dict[str, int]) -> Iterator[StoredTable]:
    """Whatever proves wrong with the table, within the block too, is refused as damage."""
    path = table_path(folder, name)
    _require_room(path, path.stat().st_size)
    data = path.read_bytes()
    _compare(path, zlib.crc32(data), expected)
    # As a stream, so that what is unpacked is what was measured.
    stream = memoryview(data)[len(_START) :]
    try:
        _require_room(path, unpacked_size(stream))
        yield StoredTable(stream)
    except (ValueError, IndexError, RuntimeError) as error:
        if getattr(error, "code", None) == errno.ENOMEM:
            raise MemoryError from error
        raise damaged(path, error) from error


def read_buffers(folder: Path, names: tuple[str, ...], expected: dict[str, int]) -> Buffers:
    buffers: Buffers = {}
    for name in names:
        with reading(folder, name, expected) as table:
            if name not in TABLES:
                _require_room(table_path(folder, name), 8 * unpacked_length(table))
                buffers[name] = unpack(table)
                continue
            for column in table.types:
                words = _VOCABULARIES.get(key := f"{name}.{column}")
                buffers[key] = table.codes(column, words) if words else table.integers(column)
    return buffers


def as_arrays(buffers: Buffers) -> Columns:
    return {name: np.asarray(buffer) for name, buffer in buffers.items()}
