"""Messages in JSON, to and from the neutral form."""

from base64 import b64encode
from typing import Any, Final, TypeVar

from msgspec import UNSET, Struct, UnsetType, json

from broker.messages import (
    CONTENT_TYPE,
    CORRELATION_ID,
    DOTTED_MESH,
    MESH,
    MQTT_ENCODINGS,
    NEUTRAL,
    REPLY_TO,
    RETAINED,
    Envelope,
    Headers,
    Item,
    Message,
    property_readers,
)
from broker.time import date_of
from protocols.http.declarations import Fields
from protocols.http.problems import invalid

S = TypeVar("S", bound="Shown")

# The headers that have a field of their own.
_PROPERTIES: Final = {
    "content_type": CONTENT_TYPE,
    "correlation_id": CORRELATION_ID,
    "reply_to": REPLY_TO,
}


class Outgoing(Fields, kw_only=True):
    """A message to send. It has `body` or `body_base64`; a `body` of null is a tombstone."""

    body: str | UnsetType | None = UNSET
    body_base64: bytes | UnsetType = UNSET
    key: str | None = None
    key_base64: bytes | None = None
    headers: dict[str, str | int | float | bool] | None = None
    content_type: str | None = None
    correlation_id: str | None = None
    reply_to: str | None = None


class DeathView(Struct):
    """How often a message has died in one queue or group, for one reason.

    `deliveries` counts those before the latest such death, and is null if that was not recorded.
    """

    queue: str
    reason: str
    count: int
    time: int
    deliveries: int | None


class HeaderView(Struct):
    """A header. A value that is not UTF-8 is in base64, and one of Kafka's may be null."""

    name: str
    value: str | UnsetType | None = UNSET
    value_base64: bytes | UnsetType = UNSET


class Shown(Struct, kw_only=True):
    """A message. A body or key that is not UTF-8 is in base64. Times are Unix milliseconds.

    `subject` is null for a message that did not come by the mesh. `deaths` has the latest first.
    `header_list` has every header in order; `headers` leaves out the binary and the repeated.
    `properties` are the publisher's protocol's own. `timestamp` is the publisher's time, if it gave
    one; in a topic it is the record's timestamp, by which a search or a reset goes.
    """

    subject: str | None
    exchange: str
    routing_key: str
    body: str | UnsetType = UNSET
    body_base64: bytes | UnsetType = UNSET
    size: int
    key: str | None
    key_base64: bytes | UnsetType = UNSET
    headers: dict[str, str]
    content_type: str | None
    correlation_id: str | None
    reply_to: str | None
    arrived_at: int
    deaths: list[DeathView]
    tombstone: bool
    header_list: list[HeaderView]
    properties: dict[str, str | int | bool]
    timestamp: int | None


class Stored(Shown, kw_only=True):
    """A message at its place in a queue or a partition."""

    partition: int
    offset: int


def neutral(sent: Outgoing, place: str, now: int) -> Message:
    """`place` is the message's path in the request."""
    if (sent.body is UNSET) == (sent.body_base64 is UNSET):
        raise invalid(f"{place}.body", f"{place} needs either body or body_base64")
    if sent.key is not None and sent.key_base64 is not None:
        raise invalid(f"{place}.key", f"{place} may have key or key_base64, not both")
    body = sent.body.encode() if isinstance(sent.body, str) else None
    values = dict(sent.headers or {})
    for field, name in _PROPERTIES.items():
        if getattr(sent, field) is not None:
            values[name] = getattr(sent, field)
    headers: Headers = [
        (name, value.encode() if isinstance(value, str) else json.encode(value))
        for name, value in values.items()
    ]
    key = sent.key_base64 if sent.key is None else sent.key.encode()
    return Message(body if sent.body_base64 is UNSET else sent.body_base64, key, headers, now)


def size_of(message: Message) -> int:
    headers = sum(len(name.encode()) + len(value or b"") for name, value in message.headers)
    return len(message.body or b"") + len(message.key or b"") + headers


def show(item: Item, kind: type[S], **more: object) -> S:
    """Convert an item to the struct `kind`. `more` gives the fields that it adds to `Shown`."""
    message, envelope, address = item.message(), item.envelope, item.envelope.address
    header_list = [_header(name, value) for name, value in message.headers]
    headers = {each.name: each.value or "" for each in header_list if each.value is not UNSET}
    fields: dict[str, Any] = {field: headers.pop(name, None) for field, name in _PROPERTIES.items()}
    fields |= {"key": None, "timestamp": None if message.timestamp < 0 else message.timestamp}
    for field, data in ("body", message.body or b""), ("key", message.key):
        if data is not None:
            text = _text(data)
            fields.update({f"{field}_base64": data} if text is None else {field: text})
    fields.update(more)
    return kind(
        subject=address.subject if address.exchange in (MESH, DOTTED_MESH) else None,
        exchange=address.exchange,
        routing_key=address.key,
        size=len(message.body or b""),
        headers=headers,
        arrived_at=date_of(envelope.arrival),
        deaths=[
            DeathView(each.queue, each.reason, each.count, date_of(each.time), each.deliveries)
            for each in envelope.props.deaths
        ],
        tombstone=message.body is None,
        header_list=header_list,
        properties=_own_properties(envelope),
        **fields,
    )


def show_record(item: Item, partition: int, kind: type[S], **more: object) -> S:
    """As `show`, for a topic's record. Only a produced one has its publisher's timestamp."""
    if item.envelope.encoding != NEUTRAL or item.options.routed:
        more["timestamp"] = date_of(item.envelope.arrival)
    return show(item, kind, partition=partition, offset=item.offset, **more)


def _header(name: str, value: bytes | None) -> HeaderView:
    text = None if value is None else _text(value)
    return HeaderView(name, UNSET, value) if value and text is None else HeaderView(name, text)


def _own_properties(envelope: Envelope) -> dict[str, str | int | bool]:
    reader = property_readers.get(envelope.encoding)
    found: dict[str, str | int | bool] = {}
    for name, value in reader(envelope.data).items() if reader else ():
        if isinstance(value, int):
            found[name] = value
        elif (text := _text(value)) is not None:
            found[name] = text
        else:
            found[f"{name}_base64"] = b64encode(value).decode()
    if envelope.encoding in MQTT_ENCODINGS:
        found["qos"] = envelope.qos
    if envelope.flags & RETAINED:
        found["retain"] = True
    if envelope.props.ttl_ms is not None:
        found["ttl_ms"] = envelope.props.ttl_ms
    return found


def _text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
