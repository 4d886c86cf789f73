"""Converts between record batches and the message sets (magic 0 and 1) of clients before 0.11."""

import struct
import zlib
from collections.abc import Iterator
from typing import Final, NamedTuple

from broker.errors import TooLarge
from broker.shard import Sliced
from broker.time import TURN_RECORDS, TurnBudget
from protocols.kafka.records import batch as layout
from protocols.kafka.records import compression
from protocols.kafka.records.batch import CODEC_MASK, LOG_APPEND_TIME, PLACE, Batch
from protocols.kafka.records.builder import BatchBuilder
from protocols.kafka.records.errors import CorruptMessage, InvalidRecord

_FRAME: Final = struct.Struct(">qiI")  # offset, size from the checksum on, checksum
_KIND: Final = struct.Struct(">bb")  # magic, attributes
_TIME: Final = struct.Struct(">q")
_SIZE: Final = struct.Struct(">i")
_CHECKSUM_SIZE: Final = 4
# While a set is converted, each message takes some hundred bytes of memory.
MOST_MESSAGES: Final = 100_000


class _Message(NamedTuple):
    codec: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def upgraded(data: bytes, expanded_limit: int) -> Sliced[bytes]:
    """A message set as one batch, compressed as the set was."""
    if len(data) > layout.MAGIC_AT and data[layout.MAGIC_AT] == layout.MAGIC:
        return data
    builder = BatchBuilder(0)
    for outer in _messages(data):
        inner: Iterator[_Message] = iter([outer])
        if outer.codec:
            plain = compression.decompress(outer.codec, outer.value or b"", expanded_limit)
            expanded_limit -= len(plain)
            builder.header.attributes = outer.codec
            inner = _messages(plain)
        for message in inner:
            if message.codec:
                raise InvalidRecord("A compressed message holds another compressed message")
            if builder.header.count == MOST_MESSAGES:
                raise TooLarge(f"The message set has more than {MOST_MESSAGES} messages")
            builder.add(builder.header.count, message.timestamp, message.key, message.value, [])
            if builder.header.count % TURN_RECORDS == 0:
                yield
    return builder.finish(-1)


def downgraded(data: bytes, magic: int, start: int) -> Sliced[bytes]:
    """A batch's records from offset `start` as a message set, which has no headers or markers."""
    batch = Batch(data)
    if batch.attributes & layout.CONTROL:
        return b""
    base = PLACE.unpack_from(data)[0]
    kind = _KIND.pack(magic, batch.attributes & LOG_APPEND_TIME if magic else 0)
    messages, budget = bytearray(), TurnBudget()
    record = batch.walk()
    while record.step():
        if base + record.offset_delta >= start:
            time = _TIME.pack(batch.timestamp(record)) if magic else b""
            body = kind + time + _sized(record.key()) + _sized(record.value())
            size = _CHECKSUM_SIZE + len(body)
            messages += _FRAME.pack(base + record.offset_delta, size, zlib.crc32(body))
            messages += body
        if budget.spend():
            yield
    return bytes(messages)


def _sized(field: bytes | None) -> bytes:
    return _SIZE.pack(-1) if field is None else _SIZE.pack(len(field)) + field


def _messages(data: bytes) -> Iterator[_Message]:
    at = 0
    while at < len(data):
        try:
            _, size, checksum = _FRAME.unpack_from(data, at)
            at += _FRAME.size
            body = data[at : at + max(0, size - _CHECKSUM_SIZE)]
            if len(body) != size - _CHECKSUM_SIZE or zlib.crc32(body) != checksum:
                raise CorruptMessage("A message does not match its size or its checksum")
            at += len(body)
            message = _message(body)
        except struct.error:
            raise CorruptMessage("A message is cut short") from None
        yield message


def _message(body: bytes) -> _Message:
    magic, attributes = _KIND.unpack_from(body)
    if magic not in (0, 1):
        raise CorruptMessage(f"A message set holds a message of magic {magic}")
    timestamp = _TIME.unpack_from(body, _KIND.size)[0] if magic else layout.NO_TIMESTAMP
    if timestamp < layout.NO_TIMESTAMP:
        raise InvalidRecord(f"A message has the timestamp {timestamp}")
    key, at = _field(body, _KIND.size + magic * _TIME.size)
    value, at = _field(body, at)
    if at != len(body):
        raise CorruptMessage("A message's fields do not add up to its size")
    return _Message(attributes & CODEC_MASK, timestamp, key, value)


def _field(body: bytes, at: int) -> tuple[bytes | None, int]:
    size = _SIZE.unpack_from(body, at)[0]
    at += _SIZE.size
    return (None, at) if size < 0 else (body[at : at + size], at + size)
