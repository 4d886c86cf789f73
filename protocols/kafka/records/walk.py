"""Steps through the records of a batch, checking each and copying nothing that is not asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.errors import TooLarge
from protocols.kafka.records.errors import InvalidRecord

if TYPE_CHECKING:
    from mypy_extensions import i64  # compiled, a machine integer; otherwise a plain one

_LAST_SHIFT: Final = 62  # where a varint's tenth byte puts the last bit of 64
# Where the fifth goes. Only a timestamp may have more: the Java consumer could not get past it.
_LAST_INT_SHIFT: Final = 27
# Records and headers in one batch, which bounds the work that a few compressed bytes can ask for.
# A batch of the clients' usual 1 MB holds 150,000 at most.
MOST_PARTS: Final = 250_000


class RecordWalk:
    """A position among uncompressed records. After `step`, the fields describe one record."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.start: i64 = at
        self.end: i64 = at
        self.timestamp_delta: int = 0
        self.offset_delta: int = 0
        self.key_size: i64 = -1
        self.value_size: i64 = -1
        self.parts: i64 = 0  # the records and headers so far
        self._size: i64 = len(data)
        self._at: i64 = at
        self._key_at: i64 = 0
        self._value_at: i64 = 0
        self._headers_at: i64 = 0

    def step(self) -> bool:
        """Move to the next record; False after the last. Raises `InvalidRecord`."""
        self.start = self._at = self.end
        if self._at == self._size:
            return False
        length = self._varint()
        if length < 1 or length > self._size - self._at:
            raise InvalidRecord(f"A record's length of {length} does not fit its batch")
        self.end = self._at + length
        # No attribute is defined, and kafka-python would take this one for the start of a number.
        if self.data[self._at] >= 0x80:
            raise InvalidRecord("A record has an attribute that the format does not define")
        self._at += 1
        self.timestamp_delta = self._varint(_LAST_SHIFT)
        self.offset_delta = self._varint()
        self.key_size = self._skip(-1)
        self._key_at = self._at - self.key_size
        self.value_size = self._skip(-1)
        self._value_at = self._at - self.value_size
        self._headers_at = self._at
        headers = self._varint()
        if headers < 0:
            raise InvalidRecord(f"A record has {headers} headers")
        if headers >= MOST_PARTS - self.parts:
            raise TooLarge(f"The batch has more than {MOST_PARTS} records and headers")
        self.parts += 1 + headers
        while headers:
            self._skip(0)
            self._skip(-1)
            headers -= 1
        if self._at != self.end:
            raise InvalidRecord(f"A record's fields do not add up to its length of {length}")
        return True

    def leap(self, most: int) -> int:
        """Skip up to `most` records of a validated batch, and return how many were skipped."""
        count, last = 0, self.end
        self._at = self.end
        while count < most and self._at < self._size:
            last = self._at
            length = self._varint()
            self._at += length
            count += 1
        self.end = last
        self.step()
        return count

    def key(self) -> bytes | None:
        if self.key_size < 0:
            return None
        return self.data[self._key_at : self._key_at + self.key_size]

    def value(self) -> bytes | None:
        if self.value_size < 0:
            return None
        return self.data[self._value_at : self._value_at + self.value_size]

    def headers(self) -> list[tuple[str, bytes | None]]:
        self._at = self._headers_at
        headers: list[tuple[str, bytes | None]] = []
        for _ in range(self._varint()):
            name = self._take() or b""
            headers.append((name.decode("utf-8", "replace"), self._take()))
        return headers

    def _take(self) -> bytes | None:
        size = self._skip(-1)
        return None if size < 0 else self.data[self._at - size : self._at]

    def _skip(self, least: i64) -> i64:
        """Pass over a field that starts with its size, and give that size. -1 is null."""
        size = self._varint()
        if size < least or size > self.end - self._at:
            raise InvalidRecord(f"A field of {size} bytes does not fit its record")
        if size > 0:
            self._at += size
        return size

    def _varint(self, last_shift: i64 = _LAST_INT_SHIFT) -> i64:
        """A zigzag varint. Nearly all have one or two bytes."""
        at = self._at
        if at + 1 < self._size:
            number: i64 = self.data[at]
            if number < 0x80:
                self._at = at + 1
                return (number >> 1) ^ -(number & 1)
            high: i64 = self.data[at + 1]
            if high < 0x80:
                self._at = at + 2
                return (high << 6 | (number & 0x7F) >> 1) ^ -(number & 1)
        return self._any_varint(last_shift)

    def _any_varint(self, last_shift: i64) -> i64:
        """Its sign is taken off first, so that the rest fits in 63 bits."""
        at = self._at
        if at >= self._size:
            raise InvalidRecord("A number in a record has no end")
        byte: i64 = self.data[at]
        sign = -(byte & 1)
        value = (byte & 0x7F) >> 1
        shift: i64 = 6
        while byte >= 0x80:
            at += 1
            if at == self._size or shift > last_shift:
                raise InvalidRecord("A number in a record has no end")
            byte = self.data[at]
            if shift == _LAST_SHIFT and byte > 1:
                raise InvalidRecord("A number in a record has no end")
            value |= (byte & 0x7F) << shift
            shift += 7
        self._at = at + 1
        return value ^ sign
