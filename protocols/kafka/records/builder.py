"""Builds record batches: from single records, for a transaction's end, and to span a gap."""

from __future__ import annotations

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
_TABLED: Final = 512
_SMALL: Final = [_encode(number) for number in range(_TABLED)]
_NULL: Final = _encode(-1)


def _varint(number: int) -> bytes:
    return _SMALL[number] if 0 <= number < _TABLED else _encode(number)


def _sized(parts: list[bytes], field: bytes | None) -> int:
    """Add a field after its size, and say how many bytes that took."""
    if field is None:
        parts.append(_NULL)
        return 1
    size = _varint(len(field))
    parts.append(size)
    parts.append(field)
    return len(size) + len(field)


class BatchBuilder:
    """Collects records, in offset order, into one batch that starts at `base`."""

    def __init__(self, base: int) -> None:
        self.header = blank_batch()
        self._base = base
        self._parts: list[bytes] = []

    def add(
        self,
        offset: int,
        timestamp: int,
        key: bytes | None,
        value: bytes | None,
        headers: list[tuple[str, bytes | None]],
    ) -> None:
        header = self.header
        if header.count == 0:
            header.first_timestamp = header.max_timestamp = timestamp
        elif timestamp > header.max_timestamp:
            header.max_timestamp = timestamp
        header.count += 1
        header.last_delta = offset - self._base

        parts = self._parts
        length_at = len(parts)
        time = _varint(timestamp - header.first_timestamp)
        delta = _varint(header.last_delta)
        parts.append(b"")
        parts.append(b"\x00")
        parts.append(time)
        parts.append(delta)
        length = 1 + len(time) + len(delta) + _sized(parts, key) + _sized(parts, value)
        count = _varint(len(headers))
        parts.append(count)
        for name, content in headers:
            length += _sized(parts, name.encode("utf-8", "replace")) + _sized(parts, content)
        parts[length_at] = _varint(length + len(count))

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
