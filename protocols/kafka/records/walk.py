"""Steps through the records of a batch, checking each and copying nothing that is not asked for."""

from __future__ import annotations

from typing import Final

from broker.errors import TooLarge
from protocols.kafka.records.errors import InvalidRecord

_LONGEST_VARINT_BITS: Final = 63
# Records and headers in one batch, which is checked, and taken apart for the mesh, in one turn.
# A batch of the clients' usual 1 MB holds 150,000 at most.
MOST_PARTS: Final = 250_000


class RecordWalk:
    """A position among uncompressed records. After `step`, the fields describe one record."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.start = at
        self.end = at
        self.timestamp_delta = 0
        self.offset_delta = 0
        self.key_size = -1
        self.value_size = -1
        self._parts = 0
        self._size = len(data)
        self._at = at
        self._key_at = 0
        self._value_at = 0
        self._headers_at = 0

    def step(self) -> bool:
        """Move to the next record; False after the last. Raises `InvalidRecord`."""
        self.start = self._at = self.end
        if self._at == self._size:
            return False
        length = self._varint()
        self.end = self._at + length
        if length < 1 or self.end > self._size:
            raise InvalidRecord(f"A record's length of {length} does not fit its batch")
        self._at += 1  # attributes, of which there are none
        self.timestamp_delta = self._varint()
        self.offset_delta = self._varint()
        self.key_size = self._skip(-1)
        self._key_at = self._at - self.key_size
        self.value_size = self._skip(-1)
        self._value_at = self._at - self.value_size
        self._headers_at = self._at
        headers = self._varint()
        if headers < 0:
            raise InvalidRecord(f"A record has {headers} headers")
        self._parts += 1 + headers
        if self._parts > MOST_PARTS:
            raise TooLarge(f"The batch has more than {MOST_PARTS} records and headers")
        while headers:
            self._skip(0)
            self._skip(-1)
            headers -= 1
        if self._at != self.end:
            raise InvalidRecord(f"A record's fields do not add up to its length of {length}")
        return True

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

    def _skip(self, least: int) -> int:
        """Pass over a field that starts with its size, and give that size. -1 is null."""
        size = self._varint()
        if size < least or self._at + size > self.end:
            raise InvalidRecord(f"A field of {size} bytes does not fit its record")
        if size > 0:
            self._at += size
        return size

    def _varint(self) -> int:
        at = self._at
        value = 0
        shift = 0
        while at < self._size and shift <= _LONGEST_VARINT_BITS:
            byte = self.data[at]
            at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                self._at = at
                return (value >> 1) ^ -(value & 1)
            shift += 7
        raise InvalidRecord("A number in a record has no end")
