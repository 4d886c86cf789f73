"""AMQP's primitive types, read with every length checked against the bytes at hand."""

from typing import Final

from protocols.amqp.codec.errors import MalformedError

SHORT_STRING_MAX: Final = 255


class Reader:
    """A position in some bytes, which never passes `stop`."""

    __slots__ = ("at", "data", "stop")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at
        self.stop = len(data)

    def skip(self, size: int) -> int:
        """Step over so many bytes, and tell where they began."""
        start = self.at
        if size > self.stop - start:
            raise MalformedError(f"a field needs {size} bytes and {self.stop - start} are left")
        self.at = start + size
        return start

    def take(self, size: int) -> bytes:
        return self.data[self.skip(size) : self.at]

    def octet(self) -> int:
        return self.data[self.skip(1)]

    def short(self) -> int:
        return short_at(self.data, self.skip(2))

    def long(self) -> int:
        return long_at(self.data, self.skip(4))

    def long_long(self) -> int:
        return long_long_at(self.data, self.skip(8))

    def short_string(self) -> bytes:
        return self.take(self.octet())

    def short_text(self) -> str:
        try:
            return self.short_string().decode()
        except UnicodeDecodeError:
            raise MalformedError("Malformed UTF-8 in shortstr") from None

    def long_string(self) -> bytes:
        return self.take(self.long())

    def finish(self) -> None:
        if self.at != self.stop:
            raise MalformedError(f"{self.stop - self.at} bytes follow the last field")


def short_at(data: bytes, at: int) -> int:
    return data[at] << 8 | data[at + 1]


def long_at(data: bytes, at: int) -> int:
    return data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]


def long_long_at(data: bytes, at: int) -> int:
    return long_at(data, at) << 32 | long_at(data, at + 4)


def short_string(raw: bytes) -> bytes:
    if len(raw) > SHORT_STRING_MAX:
        raise MalformedError(f"a short string holds {SHORT_STRING_MAX} bytes, not {len(raw)}")
    return len(raw).to_bytes(1, "big") + raw


def long_string(raw: bytes) -> bytes:
    return len(raw).to_bytes(4, "big") + raw


def clipped(text: str) -> str:
    """As much of a text as fits a short string, cut between characters."""
    raw = text.encode("utf-8", "replace")
    if len(raw) <= SHORT_STRING_MAX:
        return raw.decode()
    return raw[: SHORT_STRING_MAX - 3].decode("utf-8", "ignore") + "..."
