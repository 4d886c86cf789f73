"""Between a stored AMQP message and the neutral one that other protocols read and write."""

from decimal import Decimal
from typing import Final

import msgspec

from broker.messages import CONTENT_TYPE as CONTENT_TYPE_HEADER
from broker.messages import CORRELATION_ID as CORRELATION_ID_HEADER
from broker.messages import REPLY_TO as REPLY_TO_HEADER
from broker.messages import X_KEY as X_KEY_HEADER
from broker.messages import Message, codecs
from protocols.amqp.codec.properties import (
    APP_ID,
    CLUSTER_ID,
    CONTENT_ENCODING,
    CONTENT_TYPE,
    CORRELATION_ID,
    DELIVERY_MODE,
    EXPIRATION,
    HEADERS,
    MESSAGE_ID,
    PERSISTENT,
    PRIORITY,
    REPLY_TO,
    TIMESTAMP,
    TRANSIENT,
    TYPE,
    USER_ID,
    Properties,
    read_properties,
)
from protocols.amqp.codec.reader import SHORT_STRING_MAX, Reader
from protocols.amqp.codec.tables import (
    BYTES,
    TEXT,
    Fields,
    Table,
    Timestamp,
    decode_field,
    decode_table,
    encode_field,
    join_table,
    split_table,
    text_field,
)

# The end of the year 9999. Clients that make a date of a timestamp fail on anything later.
LAST_SECOND: Final = 253_402_300_799
X_KEY: Final = X_KEY_HEADER.encode()

_AS_HEADERS: Final = {
    CONTENT_TYPE_HEADER: CONTENT_TYPE,
    CORRELATION_ID_HEADER: CORRELATION_ID,
    REPLY_TO_HEADER: REPLY_TO,
}
_HASHABLE: Final = {
    "correlation_id": CORRELATION_ID,
    "message_id": MESSAGE_ID,
    "timestamp": TIMESTAMP,
}
# The properties that are not headers of the neutral message.
_TEXTS: Final = {
    "message_id": MESSAGE_ID,
    "type": TYPE,
    "app_id": APP_ID,
    "user_id": USER_ID,
    "cluster_id": CLUSTER_ID,
    "content_encoding": CONTENT_ENCODING,
    "expiration": EXPIRATION,
}
_NUMBERS: Final = {"delivery_mode": DELIVERY_MODE, "priority": PRIORITY, "timestamp": TIMESTAMP}


def to_neutral(data: bytes) -> Message:
    reader = Reader(data)
    properties = read_properties(reader)
    headers: dict[str, bytes | None] = {}
    for raw, field in split_table(properties.get(HEADERS, b"")).items():
        if _is_text(raw):
            headers[raw.decode()] = _as_text(field)
    for name, flag in _AS_HEADERS.items():
        if flag in properties:
            headers[name] = properties[flag]
    timestamp = -1
    if TIMESTAMP in properties:
        seconds = int.from_bytes(properties[TIMESTAMP], "big")
        timestamp = seconds * 1000 if seconds <= LAST_SECOND else -1
    key = headers.pop(X_KEY_HEADER, None)
    return Message(data[reader.at :], key, list(headers.items()), timestamp)


def key_of(data: bytes) -> bytes | None:
    field = split_table(read_properties(Reader(data)).get(HEADERS, b"")).get(X_KEY)
    return None if field is None else _as_text(field)


def own_properties(data: bytes) -> dict[str, bytes | int]:
    given = read_properties(Reader(data))
    texts = {name: given[flag] for name, flag in _TEXTS.items() if flag in given}
    numbers = {name: given[flag] for name, flag in _NUMBERS.items() if flag in given}
    return {**texts, **{name: int.from_bytes(raw, "big") for name, raw in numbers.items()}}


def typed_fields(data: bytes) -> Table:
    properties = read_properties(Reader(data))
    fields = plain_table(decode_table(properties.get(HEADERS, b"")))
    for name, flag in _HASHABLE.items():
        if flag in properties:
            fields[codecs.PROPERTY + name] = properties[flag]
    return fields


def from_neutral(message: Message, durable: bool) -> Properties:
    properties: Properties = {DELIVERY_MODE: PERSISTENT if durable else TRANSIENT}
    fields: Fields = {}
    for name, value in message.headers:
        if name in _AS_HEADERS and value is not None and _fits_property(value):
            properties[_AS_HEADERS[name]] = value
            continue
        raw = name.encode(errors="replace")
        if len(raw) <= SHORT_STRING_MAX:
            fields[raw] = _as_field(value)
    if message.key is not None:
        fields[X_KEY] = _as_field(message.key)
    if fields:
        properties[HEADERS] = join_table(fields)
    if 0 <= message.timestamp // 1000 <= LAST_SECOND:
        properties[TIMESTAMP] = (message.timestamp // 1000).to_bytes(8, "big")
    return properties


def plain_table(table: Table) -> Table:
    """A table in the types that JSON and MessagePack have."""
    return {name: _plain(value) for name, value in table.items()}


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return plain_table(value)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Timestamp):
        return value.seconds
    return format(value, "f") if isinstance(value, Decimal) else value


def _as_text(field: bytes) -> bytes | None:
    if field[0] == TEXT or field[0] == BYTES:
        return field[5:]
    value = _plain(decode_field(field))
    if isinstance(value, (str, float)):
        return str(value).encode()
    return None if value is None else msgspec.json.encode(value)


def _as_field(value: bytes | None) -> bytes:
    return text_field(value) if value is not None and _is_text(value) else encode_field(value)


def _fits_property(value: bytes) -> bool:
    """Several clients drop their connection over a property that is not UTF-8."""
    return len(value) <= SHORT_STRING_MAX and _is_text(value)


def _is_text(raw: bytes) -> bool:
    try:
        raw.decode()
    except UnicodeDecodeError:
        return False
    return True
