"""Routing keys that are not UTF-8, carried as valid text through a core whose keys are text.

Each byte that is not part of a character becomes a private-use mark and two hex digits. That form
is stored, and is what other protocols see. AMQP readers get the original bytes back.
"""

import re
from typing import Final

MARK: Final = "\U0010fffd"
_STRAY_BYTE: Final = re.compile("[\udc80-\udcff]")  # as the surrogateescape handler decodes one
_ESCAPE: Final = re.compile(MARK.encode() + b"([89a-f][0-9a-f])")


def decode_key(raw: bytes) -> str:
    text = raw.decode(errors="surrogateescape")
    if text.isascii():
        return text
    return _STRAY_BYTE.sub(lambda stray: f"{MARK}{ord(stray[0]) & 0xFF:x}", text)


def encode_key(key: str) -> bytes:
    if MARK not in key:
        return key.encode()
    return _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), key.encode())
