"""Encodes the keys that the core stores, and the records under them."""

from typing import Final, TypeVar

import msgspec

T = TypeVar("T")
Part = int | str | bytes

_encode: Final = msgspec.msgpack.Encoder().encode


def key(kind: str, *parts: Part) -> bytes:
    """`kind/`, then each part: a number in 8 bytes, so that keys sort; text after its length."""
    encoded = [kind.encode(), b"/"]
    for part in parts:
        if isinstance(part, int):
            encoded.append(part.to_bytes(8, "big"))
        else:
            text = part.encode() if isinstance(part, str) else part
            encoded += (len(text).to_bytes(4, "big"), text)
    return b"".join(encoded)


def under(kind: str, *parts: Part) -> tuple[bytes, bytes]:
    """The range of every key that begins with these parts."""
    prefix = key(kind, *parts)
    stem = prefix.rstrip(b"\xff")
    return prefix, stem[:-1] + bytes([stem[-1] + 1])


def number_at(encoded: bytes, back: int = 1) -> int:
    """The number that is a key's last part, or its `back`-th from last among numbers."""
    return int.from_bytes(encoded[len(encoded) - 8 * back :][:8], "big")


def pack(record: object) -> bytes:
    return _encode(record)


def unpack(data: bytes, shape: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=shape)
