"""Lengths, varints and tagged sections: the parts that generated readers and writers call."""

from __future__ import annotations

from typing import Final

# An element can cost one byte on the wire and a hundred in memory, so a size limit is not enough.
MAX_ELEMENTS: Final = 100_000
# So many are read or written in a few milliseconds. A longer message takes several turns.
ELEMENTS_A_TURN: Final = 2000
MAX_STRING: Final = 0x7FFF  # Kafka's own limit, in flexible versions too

_ONE_BYTE: Final = [bytes([value]) for value in range(0x80)]


class MalformedError(Exception):
    """Bytes that are not the message they claim to be."""


class TooManyElementsError(MalformedError):
    """A message has more elements than its budget allows."""


class Budget:
    """How many more array elements and tagged fields one message may hold."""

    def __init__(self, limit: int = MAX_ELEMENTS) -> None:
        self.left = limit
        self._limit = limit
        self._passed = 0

    def spend(self, count: int, bytes_left: int, field: str) -> None:
        if count < 0 or count > bytes_left:
            raise bad_length(field, count, bytes_left)
        self.left -= count
        if self.left < 0:
            raise TooManyElementsError(f"{field} takes the request past {self._limit} elements")

    def ends_slice(self) -> bool:
        """Count an element as done, and say whether that completes a turn's work."""
        self._passed += 1
        return self._passed % ELEMENTS_A_TURN == 0


def bad_length(field: str, length: int, bytes_left: int) -> MalformedError:
    if length == -1:
        return MalformedError(f"{field} is null, which this version does not allow")
    if length > bytes_left or length < 0:
        return MalformedError(f"{field} has length {length} with {bytes_left} bytes left")
    return MalformedError(f"{field} has length {length}, over the limit of {MAX_STRING}")


def text(raw: bytes, field: str) -> str:
    """A string as Apache Kafka reads it: bytes that are not UTF-8 become U+FFFD.

    Each of those takes three bytes, and a string that no response could then carry is refused.
    """
    decoded = raw.decode("utf-8", "replace")
    if len(raw) > MAX_STRING // 3 and len(decoded.encode()) > MAX_STRING:
        raise MalformedError(f"{field} is over the limit of {MAX_STRING} bytes once made UTF-8")
    return decoded


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """An unsigned varint of at most 32 bits, and the position after it."""
    value = 0
    for shift in range(0, 35, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise MalformedError("a varint runs past five bytes")


def varint(value: int) -> bytes:
    if value < 0x80:
        return _ONE_BYTE[value]
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def read_tags(data: bytes, at: int, budget: Budget) -> tuple[dict[int, bytes], int]:
    """A tagged section as the bytes of each tag, and the position after it."""
    count, at = read_varint(data, at)
    budget.spend(count, len(data) - at, "a tagged section")
    tags: dict[int, bytes] = {}
    for _ in range(count):
        tag, at = read_varint(data, at)
        size, at = read_varint(data, at)
        if size > len(data) - at:
            raise bad_length(f"tagged field {tag}", size, len(data) - at)
        tags[tag] = data[at : at + size]
        at += size
    return tags, at


def tagged_section(tags: list[tuple[int, list[bytes]]]) -> bytes:
    parts = [varint(len(tags))]
    for tag, pieces in tags:
        value = b"".join(pieces)
        parts += (varint(tag), varint(len(value)), value)
    return b"".join(parts)
