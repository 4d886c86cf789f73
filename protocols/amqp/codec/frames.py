"""Frames as the broker writes them. The hot ones are written by hand rather than by the engine."""

import struct
from collections.abc import Iterator
from typing import Final

from protocols.amqp.codec.engine import Method, encode_method

PROTOCOL_HEADER: Final = b"AMQP\x00\x00\x09\x01"
OLDER_HEADER: Final = b"AMQP\x01\x01\x00\x09"  # of 0-9, whose clients RabbitMQ serves alike

METHOD: Final = 1
HEADER: Final = 2
BODY: Final = 3
HEARTBEAT: Final = 8
END: Final = 0xCE

HEAD_SIZE: Final = 7  # type, channel and payload size
OVERHEAD: Final = 8  # the head and the end marker, which count towards frame_max
CONTENT_HEAD_SIZE: Final = 12  # class, weight and body size, ahead of the properties
SMALLEST_FRAME_MAX: Final = 4096

BASIC_CLASS: Final = 60
PUBLISH: Final = 60 << 16 | 40
DELIVER: Final = 60 << 16 | 60
ACK: Final = 60 << 16 | 80
NACK: Final = 60 << 16 | 120

HEARTBEAT_FRAME: Final = b"\x08\x00\x00\x00\x00\x00\x00\xce"

_head: Final = struct.Struct(">BHI").pack
_content_head: Final = struct.Struct(">BHIHHQ").pack
_method_head: Final = struct.Struct(">BHII").pack
_confirm: Final = struct.Struct(">BHIIQBB").pack


def frame(kind: int, channel: int, payload: bytes) -> bytes:
    return b"".join((_head(kind, channel, len(payload)), payload, b"\xce"))


def method_frame(channel: int, method: Method) -> bytes:
    return frame(METHOD, channel, encode_method(method))


def confirm_frame(channel: int, method_id: int, tag: int, multiple: bool) -> bytes:
    """A basic.ack or basic.nack to a publisher."""
    return _confirm(METHOD, channel, 13, method_id, tag, multiple, END)


def deliver_head(channel: int, consumer_tag: bytes, address_size: int) -> bytes:
    """A basic.deliver frame up to its delivery tag, which a flag and an address will follow."""
    size = 4 + len(consumer_tag) + 8 + 1 + address_size
    return _method_head(METHOD, channel, size, DELIVER) + consumer_tag


def header_frame(channel: int, properties: bytes, body_size: int) -> bytes:
    size = CONTENT_HEAD_SIZE + len(properties)
    head = _content_head(HEADER, channel, size, BASIC_CLASS, 0, body_size)
    return b"".join((head, properties, b"\xce"))


def body_head(channel: int, size: int) -> bytes:
    return _head(BODY, channel, size)


def content_frames(channel: int, properties: bytes, body: bytes, frame_max: int) -> bytes:
    """The header frame and body frames that follow a method with content."""
    parts = [header_frame(channel, properties, len(body))]
    room, start = frame_max - OVERHEAD, 0
    while start < len(body):
        piece = body[start : start + room]
        parts += (body_head(channel, len(piece)), piece, b"\xce")
        start += room
    return b"".join(parts)


def body_frames(channel: int, frame_max: int, body: memoryview) -> Iterator[bytes | memoryview]:
    """The body frames of a large message, in pieces that copy nothing."""
    room = frame_max - OVERHEAD
    for start in range(0, len(body), room):
        piece = body[start : start + room]
        yield body_head(channel, len(piece))
        yield piece
        yield b"\xce"
