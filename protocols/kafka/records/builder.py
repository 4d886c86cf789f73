"""Builds record batches: from single records, for a transaction's end, and to span a gap."""

import struct
from typing import Final

from protocols.kafka.records import compression
from protocols.kafka.records.batch import CONTROL, TRANSACTIONAL, blank_batch

_MAX_DELTA: Final = 2**31 - 1
_MARKER_KEY: Final = struct.Struct(">hh")  # version, then 0 for abort or 1 for commit
_MARKER_VALUE: Final = bytes(6)  # version and coordinator epoch


def _encode(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    out = bytearray()
    while rest >= 0x80:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    out.append(rest)
    return bytes(out)


# Nearly every size and delta is small, and a look-up allocates nothing.
_TABLED: Final = 2048
_SMALL: Final = [_encode(number) for number in range(_TABLED)]
_NULL: Final = _encode(-1)


def _varint(number: int) -> bytes:
    return _SMALL[number] if 0 <= number < _TABLED else _encode(number)


def _sized(field: bytes | None) -> bytes:
    return _NULL if field is None else _varint(len(field)) + field


class Framing:
    """The encoded key and headers, which go either side of a value. Records may share them."""

    def __init__(self, key: bytes | None, headers: list[tuple[str, bytes | None]]) -> None:
        self.key = _sized(key)
        parts = [_varint(len(headers))]
        for name, content in headers:
            parts.append(_sized(name.encode("utf-8", "replace")))
            parts.append(_sized(content))
        self.headers = b"".join(parts)
        self.size = len(self.key) + len(self.headers)


class BatchBuilder:
    """Collects records, in offset order, into one batch that starts at `base`."""

    def __init__(self, base: int) -> None:
        self.header = blank_batch()
        self._base = base
        self._parts: list[bytes] = []
        self._timestamp = 0  # the last record's
        self._opening = b""  # its attributes and timestamp delta

    def add(
        self,
        offset: int,
        timestamp: int,
        key: bytes | None,
        value: bytes | None,
        headers: list[tuple[str, bytes | None]],
    ) -> None:
        self.add_framed(offset, timestamp, Framing(key, headers), value)

    def add_framed(
        self, offset: int, timestamp: int, framing: Framing, value: bytes | None
    ) -> None:
        header = self.header
        if header.count == 0:
            header.first_timestamp = header.max_timestamp = timestamp
        if header.count == 0 or timestamp != self._timestamp:
            header.max_timestamp = max(header.max_timestamp, timestamp)
            self._timestamp = timestamp
            self._opening = b"\x00" + _varint(timestamp - header.first_timestamp)
        header.count += 1
        header.last_delta = offset - self._base

        delta = _varint(header.last_delta)
        size = _NULL if value is None else _varint(len(value))
        body = b"" if value is None else value
        parts = self._parts
        parts.append(
            _varint(len(self._opening) + len(delta) + framing.size + len(size) + len(body))
        )
        parts.append(self._opening)
        parts.append(delta)
        parts.append(framing.key)
        parts.append(size)
        parts.append(body)
        parts.append(framing.headers)

    def finish(self, leader_epoch: int) -> bytes:
        payload = compression.compress(self.header.codec, b"".join(self._parts))
        return self.header.sealed(payload, self._base, leader_epoch)


def marker_batch(
    offset: int, timestamp: int, producer: int, epoch: int, committed: bool, leader_epoch: int
) -> bytes:
    """The control batch that ends a transaction."""
    builder = BatchBuilder(offset)
    builder.header.attributes = CONTROL | TRANSACTIONAL
    builder.header.producer = producer
    builder.header.epoch = epoch
    builder.add(offset, timestamp, _MARKER_KEY.pack(0, committed), _MARKER_VALUE, [])
    return builder.finish(leader_epoch)


def gap_batch(start: int, stop: int, leader_epoch: int) -> bytes:
    """A batch of no records, which moves a consumer over offsets that compaction emptied."""
    header = blank_batch()
    header.last_delta = min(stop - start - 1, _MAX_DELTA)
    return header.sealed(b"", start, leader_epoch)
