"""Cuts a client's binary WebSocket messages into short ones, as their bytes arrive.

aiohttp gathers a whole message before it shows any of it. MQTT ignores where messages end
[MQTT-6.0.0-2], so this lets it judge a packet's size, and wait for memory, as it does over TCP.
"""

from typing import Final

from broker.settings import KB

PIECE_BYTES: Final = 64 * KB - 1  # the most that a length of two bytes can say

# RFC 6455, section 5.2
_FINAL: Final = 0x80
_CONTINUATION: Final = 0x0
_BINARY: Final = 0x2
_MASKED: Final = 0x80
_LENGTH_BYTES: Final = {126: 2, 127: 8}
_MASK_BYTES: Final = 4


class Reframer:
    """Frames of any other kind, wrong ones included, are left as they are for aiohttp to judge."""

    def __init__(self) -> None:
        self._head = b""  # as much of a frame's header as has come
        self._left = 0  # of the payload that is arriving
        self._mask: bytes | None = None  # for the next byte, if that payload is being cut
        self._continued = False  # a binary message has more frames to come

    def feed(self, data: bytes) -> bytes:
        data, self._head = self._head + data, b""
        out: list[bytes] = []
        at = 0
        while at < len(data):
            at = self._payload(data, at, out) if self._left else self._header(data, at, out)
        return b"".join(out)

    def _header(self, data: bytes, at: int, out: list[bytes]) -> int:
        first, second = data[at], data[at + 1] if at + 1 < len(data) else 0
        mask_at = at + 2 + _LENGTH_BYTES.get(second & ~_MASKED, 0)
        end = mask_at + (_MASK_BYTES if second & _MASKED else 0)
        if end > len(data):
            self._head = data[at:]
            return len(data)
        self._left = int.from_bytes(data[at + 2 : mask_at] or [second & ~_MASKED])
        if first & ~_FINAL == (_CONTINUATION if self._continued else _BINARY):
            self._mask, self._continued = data[mask_at:end], not first & _FINAL
        else:
            self._mask = None
            out.append(data[at:end])
        return end

    def _payload(self, data: bytes, at: int, out: list[bytes]) -> int:
        size, mask = min(self._left, len(data) - at, PIECE_BYTES), self._mask
        if mask is not None:
            masked = _MASKED if mask else 0
            length = [masked | size] if size < 126 else [masked | 126, *size.to_bytes(2)]
            out.append(bytes([_FINAL | _BINARY, *length]) + mask)
            self._mask = mask[size % _MASK_BYTES :] + mask[: size % _MASK_BYTES]
        out.append(data[at : at + size])
        self._left -= size
        return at + size
