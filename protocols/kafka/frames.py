"""What surrounds a message on the wire: its size, and the header of a request or a response."""

from __future__ import annotations

import struct
from typing import Any, Final

from protocols.kafka.codec import Api, MalformedError, Struct
from protocols.kafka.codec.primitives import Budget, bad_length, read_tags
from protocols.kafka.codec.writers import writer
from protocols.kafka.schemas.login import API_VERSIONS, SaslAuthenticateResponse

BARE: Final = -1  # in place of a version: a SASL token that travels with no header
SIZE: Final = struct.Struct(">i")
_HEADER: Final = struct.Struct(">hh4sh")


def request_header(frame: bytes) -> tuple[int, int, bytes, str, int]:
    """The API key, version, correlation id and client id, and the position after them."""
    if len(frame) < _HEADER.size:
        raise MalformedError(f"a request of {len(frame)} bytes is too short for its header")
    key, version, correlation, length = _HEADER.unpack_from(frame)
    end = _HEADER.size + max(length, 0)  # a null client id is an empty one
    if end > len(frame):
        raise bad_length("the client id", length, len(frame) - _HEADER.size)
    try:
        return key, version, correlation, frame[_HEADER.size : end].decode(), end
    except UnicodeDecodeError:
        raise MalformedError("the client id is not UTF-8") from None


def skip_header_tags(frame: bytes, at: int) -> int:
    """The position of a flexible request's body."""
    try:
        return read_tags(frame, at, Budget())[1] if frame[at] else at + 1
    except IndexError:
        raise MalformedError("the request header is cut short") from None


def response_frame(api: Api[Any, Any], version: int, correlation: bytes, response: Struct) -> bytes:
    if version == BARE and isinstance(response, SaslAuthenticateResponse):
        token = response.auth_bytes
        return b"" if response.error_code else SIZE.pack(len(token)) + token
    flexible = version >= api.flexible
    pieces = [b"", correlation]
    # A client reads the ApiVersions header before it knows which versions there are.
    if flexible and api is not API_VERSIONS:
        pieces.append(b"\0")
    writer(type(response), version, flexible)(response, pieces.append)
    pieces[0] = SIZE.pack(sum(map(len, pieces)))
    return b"".join(pieces)
