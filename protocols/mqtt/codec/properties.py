"""Version 5's properties: one table, and the reader and writer that follow it."""

from typing import Final

from protocols.mqtt.codec import fields
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.kinds import (
    AUTH,
    CONNECT,
    DISCONNECT,
    PUBACK,
    PUBCOMP,
    PUBLISH,
    PUBREC,
    PUBREL,
    SUBSCRIBE,
    UNSUBSCRIBE,
    WILL,
)
from protocols.mqtt.codec.reasons import forbidden, malformed

PAYLOAD_FORMAT: Final = 0x01
MESSAGE_EXPIRY: Final = 0x02
CONTENT_TYPE: Final = 0x03
RESPONSE_TOPIC: Final = 0x08
CORRELATION_DATA: Final = 0x09
SUBSCRIPTION_ID: Final = 0x0B
SESSION_EXPIRY: Final = 0x11
ASSIGNED_CLIENT_ID: Final = 0x12
SERVER_KEEP_ALIVE: Final = 0x13
AUTHENTICATION_METHOD: Final = 0x15
AUTHENTICATION_DATA: Final = 0x16
REQUEST_PROBLEMS: Final = 0x17
WILL_DELAY: Final = 0x18
REQUEST_RESPONSE_INFORMATION: Final = 0x19
RESPONSE_INFORMATION: Final = 0x1A
SERVER_REFERENCE: Final = 0x1C
REASON_STRING: Final = 0x1F
RECEIVE_MAXIMUM: Final = 0x21
TOPIC_ALIAS_MAXIMUM: Final = 0x22
TOPIC_ALIAS: Final = 0x23
USER_PROPERTY: Final = 0x26
MAXIMUM_PACKET_SIZE: Final = 0x27

_FLAG: Final = 0
_SHORT: Final = 1
_LONG: Final = 2
_VARINT: Final = 3
_STRING: Final = 4
_BINARY: Final = 5
_PAIR: Final = 6

_MESSAGES: Final = [PUBLISH, WILL]
_OUTCOMES: Final = [PUBACK, PUBREC, PUBREL, PUBCOMP, DISCONNECT, AUTH]

# Each property's name, its type, and where a client may send it.
_TABLE: Final[dict[int, tuple[str, int, list[int]]]] = {
    PAYLOAD_FORMAT: ("Payload Format Indicator", _FLAG, _MESSAGES),
    MESSAGE_EXPIRY: ("Message Expiry Interval", _LONG, _MESSAGES),
    CONTENT_TYPE: ("Content Type", _STRING, _MESSAGES),
    RESPONSE_TOPIC: ("Response Topic", _STRING, _MESSAGES),
    CORRELATION_DATA: ("Correlation Data", _BINARY, _MESSAGES),
    SUBSCRIPTION_ID: ("Subscription Identifier", _VARINT, [SUBSCRIBE, PUBLISH]),
    SESSION_EXPIRY: ("Session Expiry Interval", _LONG, [CONNECT, DISCONNECT]),
    ASSIGNED_CLIENT_ID: ("Assigned Client Identifier", _STRING, []),
    SERVER_KEEP_ALIVE: ("Server Keep Alive", _SHORT, []),
    AUTHENTICATION_METHOD: ("Authentication Method", _STRING, [CONNECT, AUTH]),
    AUTHENTICATION_DATA: ("Authentication Data", _BINARY, [CONNECT, AUTH]),
    REQUEST_PROBLEMS: ("Request Problem Information", _FLAG, [CONNECT]),
    WILL_DELAY: ("Will Delay Interval", _LONG, [WILL]),
    REQUEST_RESPONSE_INFORMATION: ("Request Response Information", _FLAG, [CONNECT]),
    RESPONSE_INFORMATION: ("Response Information", _STRING, []),
    SERVER_REFERENCE: ("Server Reference", _STRING, [DISCONNECT]),
    REASON_STRING: ("Reason String", _STRING, _OUTCOMES),
    RECEIVE_MAXIMUM: ("Receive Maximum", _SHORT, [CONNECT]),
    TOPIC_ALIAS_MAXIMUM: ("Topic Alias Maximum", _SHORT, [CONNECT]),
    TOPIC_ALIAS: ("Topic Alias", _SHORT, [PUBLISH]),
    USER_PROPERTY: (
        "User Property",
        _PAIR,
        [CONNECT, SUBSCRIBE, UNSUBSCRIBE, *_MESSAGES, *_OUTCOMES],
    ),
    MAXIMUM_PACKET_SIZE: ("Maximum Packet Size", _LONG, [CONNECT]),
}
_NEVER_ZERO: Final = [SUBSCRIPTION_ID, RECEIVE_MAXIMUM, MAXIMUM_PACKET_SIZE]

Value = int | str | bytes | tuple[str, str]
Item = tuple[int, Value]


class Properties:
    """A packet's properties, in the order they were sent."""

    def __init__(self, items: list[Item]) -> None:
        self.items = items

    def find(self, code: int) -> Value | None:
        for found, value in self.items:
            if found == code:
                return value
        return None

    def number(self, code: int, default: int) -> int:
        value = self.find(code)
        return value if isinstance(value, int) else default

    def text(self, code: int) -> str | None:
        value = self.find(code)
        return value if isinstance(value, str) else None

    def without(self, *codes: int) -> list[Item]:
        return [item for item in self.items if item[0] not in codes]


NO_PROPERTIES: Final = Properties([])


def read_properties(reader: Reader, place: int) -> Properties:
    """Read a length and the properties behind it, as a client may send them in `place`."""
    size = reader.varint()
    if not size:
        return NO_PROPERTIES
    start = reader.skip(size)
    block = Reader(reader.data, start, reader.at)
    items: list[Item] = []
    seen = 0
    while block.more():
        code = block.varint()
        if code not in _TABLE:
            raise malformed(f"there is no property 0x{code:02X}")
        name, kind, places = _TABLE[code]
        if place not in places:
            raise malformed(f"a client may not send {name} in this packet")
        if code == SUBSCRIPTION_ID and place == PUBLISH:
            block.varint()  # left there by a client that forwards a message as it received it
            continue
        if seen >> code & 1 and kind != _PAIR:
            raise forbidden(f"{name} is given twice")
        seen |= 1 << code
        value = _read_value(block, kind)
        if (value == 0 and code in _NEVER_ZERO) or (kind == _FLAG and value not in (0, 1)):
            raise forbidden(f"{name} cannot be {value!r}")
        items.append((code, value))
    return Properties(items)


def _read_value(reader: Reader, kind: int) -> Value:
    if kind == _PAIR:
        return reader.string(), reader.string()
    if kind == _STRING:
        return reader.string()
    if kind == _BINARY:
        return reader.binary()
    if kind == _VARINT:
        return reader.varint()
    if kind == _LONG:
        return reader.long()
    return reader.short() if kind == _SHORT else reader.byte()


def write_property(code: int, value: Value) -> bytes:
    if isinstance(value, str):
        encoded = fields.string(value)
    elif isinstance(value, bytes):
        encoded = fields.binary(value)
    elif isinstance(value, int):
        encoded = _write_number(_TABLE[code][1], value)
    else:
        encoded = fields.string(value[0]) + fields.string(value[1])
    return fields.byte(code) + encoded


def _write_number(kind: int, value: int) -> bytes:
    if kind == _VARINT:
        return fields.varint(value)
    if kind == _LONG:
        return fields.long(value)
    return fields.short(value) if kind == _SHORT else fields.byte(value)


def write_properties(items: list[Item]) -> bytes:
    """The properties with no length before them."""
    return b"".join([write_property(code, value) for code, value in items])


def with_length(properties: bytes) -> bytes:
    return fields.varint(len(properties)) + properties
