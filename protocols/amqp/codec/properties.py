"""A message's properties: the flags and values that end a content header frame."""

from typing import Final

from protocols.amqp.codec.reader import Reader, long_string, short_string

# Each property's flag. Values are on the wire in this order.
CONTENT_TYPE: Final = 0x8000
CONTENT_ENCODING: Final = 0x4000
HEADERS: Final = 0x2000
DELIVERY_MODE: Final = 0x1000
PRIORITY: Final = 0x0800
CORRELATION_ID: Final = 0x0400
REPLY_TO: Final = 0x0200
EXPIRATION: Final = 0x0100
MESSAGE_ID: Final = 0x0080
TIMESTAMP: Final = 0x0040
TYPE: Final = 0x0020
USER_ID: Final = 0x0010
APP_ID: Final = 0x0008
CLUSTER_ID: Final = 0x0004
UNUSED_FLAGS: Final = 0x0003  # which RabbitMQ ignores, and clears

# The delivery modes.
TRANSIENT: Final = b"\x01"
PERSISTENT: Final = b"\x02"

# Values by flag, without their lengths: HEADERS holds a table's entries, PRIORITY one byte.
Properties = dict[int, bytes]


def split_properties(raw: bytes) -> Properties:
    reader = Reader(raw)
    properties = read_properties(reader)
    reader.finish()
    return properties


def read_properties(reader: Reader) -> Properties:
    flags = reader.short() & ~UNUSED_FLAGS
    properties: Properties = {}
    flag = CONTENT_TYPE
    while flags:
        if flags & flag:
            flags ^= flag
            size = _fixed_size(flag) or (reader.long() if flag == HEADERS else reader.octet())
            properties[flag] = reader.take(size)
        flag >>= 1
    return properties


def join_properties(properties: Properties) -> bytes:
    parts = [sum(properties).to_bytes(2, "big")]
    for flag in sorted(properties, reverse=True):
        value = properties[flag]
        if _fixed_size(flag):
            parts.append(value)
        else:
            parts.append(long_string(value) if flag == HEADERS else short_string(value))
    return b"".join(parts)


def _fixed_size(flag: int) -> int:
    if flag & (DELIVERY_MODE | PRIORITY):
        return 1
    return 8 if flag == TIMESTAMP else 0
