"""Reads a trace's table with nanoarrow: pyarrow and NumPy take longer to load than many replays."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import nanoarrow
from nanoarrow.ipc import InputStream

from hopcast import _native

_WORDS = "dictionary of string by int8"
_KNOWN_TYPES = {"int64", "string", "large_binary", _WORDS}
_MOST_WORDS = 128
_NO_WORD = b"\xff"


def _type_name(column: Any) -> str:
    """As pyarrow has it, but for a dictionary's."""
    name: str = column.type.name.lower()
    if name != "dictionary":
        return name
    return f"{name} of {_type_name(column.value_type)} by {_type_name(column.index_type)}"


def _buffer(chunk: Any, number: int) -> memoryview:
    return memoryview(chunk.view().buffer(number))


class StoredTable:
    """What is wrong with it is raised as a ValueError, an IndexError or a RuntimeError."""

    def __init__(self, stream: memoryview) -> None:
        with InputStream.from_readable(stream) as source:
            batches = nanoarrow.c_array_stream(source)
            columns = nanoarrow.Schema(batches.get_schema()).fields
            self.types = {column.name: _type_name(column) for column in columns}
            if not _KNOWN_TYPES.issuperset(self.types.values()) or len(self.types) < len(columns):
                raise ValueError("a column has the wrong type or name")
            self._batches = list(batches)
        self.length: int = sum(map(len, self._batches))
        self._chunks = {
            name: [batch.child(number) for batch in self._batches]
            for number, name in enumerate(self.types)
        }
        for batch in self._batches:
            if any(chunk.null_count for chunk in batch.children):
                raise ValueError("a value is missing")
            if any(len(chunk) != len(batch) for chunk in batch.children):
                raise ValueError("its columns differ in length")

    def require(self, types: dict[str, str]) -> None:
        if self.types != types:
            raise ValueError("it has the wrong columns")

    def rows(self) -> list[dict[str, Any]]:
        return [row for batch in self._batches for row in nanoarrow.Array(batch).iter_py()]

    def integers(self, column: str) -> memoryview:
        if self.types[column] != "int64":
            raise ValueError(f"{column} does not hold integers")
        return memoryview(b"".join(_buffer(chunk, 1) for chunk in self._chunks[column])).cast("q")

    def binaries(self, column: str) -> Iterator[memoryview]:
        for chunk in self._chunks[column]:
            data = _buffer(chunk, 2)
            yield from (data[start:end] for start, end in pairwise(_buffer(chunk, 1)))

    def codes(self, column: str, vocabulary: Sequence[str]) -> memoryview:
        """The place of each row's word in the vocabulary."""
        if self.types[column] != _WORDS:
            raise ValueError(f"{column} is not a dictionary of names")
        blocks = []
        for chunk in filter(len, self._chunks[column]):
            if len(chunk.dictionary) > _MOST_WORDS:
                raise ValueError(f"{column} has too many names")
            known = bytes(map(vocabulary.index, nanoarrow.Array(chunk.dictionary).iter_py()))
            codes = bytes(_buffer(chunk, 1)).translate(known.ljust(256, _NO_WORD))
            if _NO_WORD in codes:
                raise ValueError(f"{column} has an index past its names")
            blocks.append((len(codes), 0, codes))
        return _native.unpack(blocks)
