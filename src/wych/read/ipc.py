"""The record batches of an Arrow file or stream, each checked before and after it is unpacked.

Arrow unpacks a batch whole, and has no call that tells its size beforehand. So that is read from
the metadata, which are FlatBuffers laid out as in Arrow's Message.fbs and File.fbs.
"""

from collections.abc import Iterator
from struct import unpack_from

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.read.limits import check_unpacked_size

_MAGIC = b"ARROW1"
# The numbers of some fields: of a Message, a DictionaryBatch, a RecordBatch and a Footer.
_HEADER = 2
_DATA = 1
_BUFFERS, _COMPRESSION = 2, 3
_DICTIONARIES, _RECORD_BATCHES = 2, 3


def open_ipc(content: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Give the schema and the batches."""
    size = content.size()
    if content.read_at(len(_MAGIC), 0) != _MAGIC:
        stream = pa.ipc.open_stream(content.get_stream(0, size))
        messages = pa.ipc.MessageReader.open_stream(content.get_stream(0, size))
        return stream.schema, _checked(messages, iter(stream))
    file = pa.ipc.open_file(content)
    return file.schema, _checked(_messages_in(content), map(file.get_batch, range(file.num_record_batches)))


def _checked(messages: Iterator[pa.Message], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for message in messages:
        if (kind := message.type) in ("dictionary", "record batch"):
            check_unpacked_size(_unpacked_size(message), message.body.size)
        del message  # Its body is about to be read again.
        if kind == "record batch":
            batch = next(batches)
            batch.validate(full=True)  # Arrow trusts the offsets, and would read out of bounds.
            yield batch


def _messages_in(file: pa.NativeFile) -> Iterator[pa.Message]:
    """Those that the footer lists. It ends with its own size and the magic word."""
    end = file.size() - len(_MAGIC) - 4
    (size,) = unpack_from("<I", file.read_at(4, end))
    footer = file.read_at(size, end - size)
    for field in (_DICTIONARIES, _RECORD_BATCHES):
        for start in _structs(footer, _field(footer, _follow(footer, 0), field), 3)[:, 0].tolist():
            yield pa.ipc.read_message(file.get_stream(start, max(end - start, 0)))


def _unpacked_size(message: pa.Message) -> int:
    """The bytes that its compressed buffers will fill. Each starts with that number, or with -1."""
    metadata = message.metadata.to_pybytes()
    batch = _field(metadata, _follow(metadata, 0), _HEADER)
    if message.type == "dictionary":
        batch = _field(metadata, batch, _DATA)
    if not _field(metadata, batch, _COMPRESSION):
        return 0
    buffers, body = _structs(metadata, _field(metadata, batch, _BUFFERS), 2).tolist(), message.body
    return sum(max(unpack_from("<q", body, start)[0], 0) for start, length in buffers if length)


def _follow(data: bytes, place: int) -> int:
    return place + unpack_from("<I", data, place)[0]


def _field(data: bytes, table: int, number: int) -> int:
    """The place of the table or vector to which a table's field points, or 0 if the field is absent."""
    slots = table - unpack_from("<i", data, table)[0]
    is_listed = 4 + 2 * number < unpack_from("<H", data, slots)[0]
    offset = is_listed and unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return offset and _follow(data, table + offset)


def _structs(data: bytes, vector: int, n_words: int) -> NDArray[np.int64]:
    """A vector of structs, as (n_structs, n_words)."""
    count = unpack_from("<I", data, vector)[0] if vector else 0
    return np.frombuffer(data, "<i8", count * n_words, vector + 4).reshape(count, n_words)
