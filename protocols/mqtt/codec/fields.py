"""The data representations that packets are made of."""

import re
from typing import Final

from protocols.mqtt.codec.reasons import malformed

MAX_STRING: Final = 0xFFFF
MAX_VARINT: Final = 0x0FFF_FFFF
_BYTES: Final = [bytes([value]) for value in range(256)]

# Control characters and non-characters. A receiver may hang up on them, and several clients do,
# so passing one on would let a publisher disconnect its subscribers (MQTT 5, section 5.4.9).
_PLANE_ENDS: Final = "".join([chr(plane << 16 | 0xFFFE | n) for plane in range(17) for n in (0, 1)])
_DISALLOWED: Final = re.compile(
    f"[\\0-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufdd0-\\ufdef{_PLANE_ENDS}]"
)


class Reader:
    """Takes fields from `data[at:end]`, and never reads past its end."""

    def __init__(self, data: bytes, at: int, end: int) -> None:
        self.data = data
        self.at = at
        self.end = end

    def more(self) -> bool:
        return self.at < self.end

    def skip(self, size: int) -> int:
        """Step over so many bytes, and return where they start."""
        start = self.at
        if size > self.end - start:
            raise malformed(f"a field of {size} bytes runs past the end of its packet")
        self.at = start + size
        return start

    def byte(self) -> int:
        return self.data[self.skip(1)]

    def short(self) -> int:
        at = self.skip(2)
        return self.data[at] << 8 | self.data[at + 1]

    def long(self) -> int:
        return self.short() << 16 | self.short()

    def varint(self, padded: bool = False) -> int:
        """`padded` allows more bytes than needed, which only version 5 forbids [MQTT-1.5.5-1]."""
        value = 0
        for shift in range(0, 28, 7):
            digit = self.byte()
            value |= (digit & 0x7F) << shift
            if digit < 0x80:
                if shift and not digit and not padded:
                    raise malformed("a variable byte integer is padded")
                return value
        raise malformed("a variable byte integer is longer than four bytes")

    def binary(self) -> bytes:
        start = self.skip(self.short())
        return self.data[start : self.at]

    def string(self) -> str:
        return read_text(self.binary())

    def finish(self) -> None:
        if self.more():
            raise malformed(f"{self.end - self.at} bytes follow the packet's last field")


def read_text(raw: bytes) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        raise malformed("a string is not well-formed UTF-8") from None
    found = None if text.isprintable() else _DISALLOWED.search(text)
    if found is not None:
        raise malformed(f"a string holds U+{ord(found[0]):04X}")
    return text


def is_string(text: str) -> bool:
    """Whether text from elsewhere can be sent as a string."""
    legal = text.isprintable() or _DISALLOWED.search(text) is None
    return legal and len(text.encode()) <= MAX_STRING


def as_string(text: str) -> str:
    """Text without the characters that a string may not hold."""
    return _DISALLOWED.sub("", text)


def is_topic(text: str) -> bool:
    return text != "" and "+" not in text and "#" not in text and is_string(text)


def byte(value: int) -> bytes:
    return _BYTES[value]


def short(value: int) -> bytes:
    return _BYTES[value >> 8] + _BYTES[value & 0xFF]


def long(value: int) -> bytes:
    return value.to_bytes(4, "big")


def varint(value: int) -> bytes:
    if value < 0x80:
        return _BYTES[value]
    return _BYTES[value & 0x7F | 0x80] + varint(value >> 7)


def binary(value: bytes) -> bytes:
    return short(len(value)) + value


def string(value: str) -> bytes:
    return binary(value.encode())


def packet(first: int, body: bytes) -> bytes:
    return b"".join([_BYTES[first], varint(len(body)), body])
