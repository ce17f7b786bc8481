"""What an Arrow stream will take once decompressed, which its readers tell only by doing so.

The layout of the metadata is that of Message.fbs in Arrow's format.
"""

import struct
from collections.abc import Iterator

# Fields by their number: of a Message, of a DictionaryBatch, and of a RecordBatch.
_KIND, _HEADER, _BODY_LENGTH, _DATA, _BUFFERS, _COMPRESSION = 1, 2, 3, 1, 2, 3
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3  # kinds of message


def _number(data: memoryview, layout: str, at: int) -> int:
    if at < 0:
        raise struct.error
    return int(struct.unpack_from(f"<{layout}", data, at)[0])


def _field(metadata: memoryview, table: int, field: int) -> int:
    """The place of a field of a FlatBuffers table, or 0 if it has its default."""
    offsets = table - _number(metadata, "i", table)
    entry = 4 + 2 * field
    offset = entry < _number(metadata, "H", offsets) and _number(metadata, "H", offsets + entry)
    return offset and table + offset


def _scalar(metadata: memoryview, layout: str, table: int, field: int) -> int:
    at = _field(metadata, table, field)
    return at and _number(metadata, layout, at)


def _child(metadata: memoryview, table: int, field: int) -> int:
    """The place of the table or vector that a field refers to, or 0 for none."""
    return _field(metadata, table, field) + _scalar(metadata, "I", table, field)


def _batch_size(metadata: memoryview, message: int, body: memoryview) -> int:
    kind, batch = _scalar(metadata, "B", message, _KIND), _child(metadata, message, _HEADER)
    if kind == _DICTIONARY_BATCH:
        batch = _child(metadata, batch, _DATA)
    if kind not in {_DICTIONARY_BATCH, _RECORD_BATCH} or not _child(metadata, batch, _COMPRESSION):
        return len(body)
    vector = _child(metadata, batch, _BUFFERS)
    buffers = metadata[vector + 4 :][: 16 * _number(metadata, "I", vector)]
    # A compressed buffer starts with its full length, or with -1 if it was left as it is.
    return sum(
        max(_number(body, "q", start), length)
        for start, length in struct.iter_unpack("<qq", buffers)
        if length > 0
    )


def _message_sizes(stream: memoryview) -> Iterator[int]:
    """A message is -1, its metadata's length, the metadata and a body. An empty one is the end."""
    while _number(stream, "i", 0) == -1:
        if (length := _number(stream, "I", 4)) == 0:
            return
        metadata, stream = stream[8 : 8 + length], stream[8 + length :]
        message = _number(metadata, "I", 0)
        if (length := _scalar(metadata, "Q", message, _BODY_LENGTH)) > len(stream):
            break
        body, stream = stream[:length], stream[length:]
        yield _batch_size(metadata, message, body)
    raise ValueError("its messages do not follow one another")


def unpacked_size(stream: memoryview) -> int:
    try:
        return sum(_message_sizes(stream))
    except (struct.error, OverflowError) as error:
        raise ValueError("a buffer lies outside its message") from error
