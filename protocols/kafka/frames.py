"""What surrounds a message on the wire: its size, and the header of a request or a response."""

import struct
from typing import Any, Final, cast

from broker.shard import Sliced
from protocols.kafka.codec import ELEMENTS_A_TURN, Api, MalformedError, Struct
from protocols.kafka.codec.primitives import Budget, bad_length, read_tags, text
from protocols.kafka.codec.writers import writer
from protocols.kafka.schemas.login import API_VERSIONS, SaslAuthenticateResponse

BARE: Final = -1  # in place of a version: a SASL token that travels with no header
SIZE: Final = struct.Struct(">i")
# A stored batch this large is sent from where it lies.
UNCOPIED_BYTES: Final = 64 * 1024
_HEADER: Final = struct.Struct(">hh4sh")

Frame = list[bytes | memoryview]  # each view is of the end of a stored batch


def request_header(data: bytes, start: int, stop: int) -> tuple[int, int, bytes, str, int]:
    """The API key, version, correlation id and client id, and the position after them."""
    at = start + _HEADER.size
    if at > stop:
        raise MalformedError(f"a request of {stop - start} bytes is too short for its header")
    key, version, correlation, length = _HEADER.unpack_from(data, start)
    end = at + max(length, 0)  # a null client id is an empty one
    if end > stop:
        raise bad_length("the client id", length, stop - at)
    return key, version, correlation, text(data[at:end], "the client id"), end


def skip_header_tags(data: bytes, at: int) -> int:
    """The position of a flexible request's body."""
    try:
        return read_tags(data, at, Budget())[1] if data[at] else at + 1
    except IndexError:
        raise MalformedError("the request header is cut short") from None


def response_frame(api: Api[Any, Any], version: int, correlation: bytes, response: Struct) -> Frame:
    """Raises `TooManyElementsError` for a response that needs `response_in_slices`."""
    if version == BARE and isinstance(response, SaslAuthenticateResponse):
        token = response.auth_bytes
        return [] if response.error_code else [SIZE.pack(len(token)) + token]
    flexible = version >= api.flexible
    pieces: list[bytes | memoryview] = [b"", _response_header(api, flexible, correlation)]
    writer(type(response), version, flexible)(response, pieces.append, Budget(ELEMENTS_A_TURN))
    pieces[0] = SIZE.pack(sum(map(len, pieces)))
    return _joined(pieces)


def response_in_slices(
    api: Api[Any, Any], version: int, correlation: bytes, response: Struct
) -> Sliced[Frame]:
    flexible = version >= api.flexible
    pieces: Frame = []
    run = bytearray(_response_header(api, flexible, correlation))

    def put(piece: bytes | memoryview) -> None:
        if isinstance(piece, memoryview) and len(piece) >= UNCOPIED_BYTES:
            pieces.extend((bytes(run), piece))
            run.clear()
        else:
            run.extend(piece)

    yield from writer(type(response), version, flexible, True)(response, put, Budget())
    pieces.append(bytes(run))
    run.clear()
    return _joined([SIZE.pack(sum(map(len, pieces))), *pieces])


def large_parts(frame: Frame) -> list[bytes]:
    """The large objects that a frame keeps in memory."""
    large = [piece for piece in frame if len(piece) >= UNCOPIED_BYTES]
    return [cast(bytes, each.obj) if isinstance(each, memoryview) else each for each in large]


def _joined(pieces: list[bytes | memoryview]) -> Frame:
    frame: Frame = []
    start = 0
    for index, piece in enumerate(pieces):
        if isinstance(piece, memoryview) and len(piece) >= UNCOPIED_BYTES:
            frame += (b"".join(pieces[start:index]), piece)
            start = index + 1
    frame.append(b"".join(pieces[start:]))
    return frame


def _response_header(api: Api[Any, Any], flexible: bool, correlation: bytes) -> bytes:
    # A client reads the ApiVersions header before it knows which versions there are.
    return correlation + b"\0" if flexible and api is not API_VERSIONS else correlation
