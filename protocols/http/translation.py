"""Messages in JSON, to and from the neutral form."""

from typing import Any, Final, TypeVar

from msgspec import UNSET, Struct, UnsetType, json

from broker.messages import (
    CONTENT_TYPE,
    CORRELATION_ID,
    DOTTED_MESH,
    MESH,
    REPLY_TO,
    Headers,
    Item,
    Message,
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
    """How often a message has died in one queue or group, for one reason."""

    queue: str
    reason: str
    count: int
    time: int


class Shown(Struct, kw_only=True):
    """A message. A body or key that is not UTF-8 is in base64. Times are Unix milliseconds.

    `subject` is null for a message that did not come by the mesh. `deaths` has the latest first.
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
    texts = ((name, _text(value or b"")) for name, value in message.headers)
    headers = {name: text for name, text in texts if text is not None}
    properties = {field: headers.pop(name, None) for field, name in _PROPERTIES.items()}
    fields: dict[str, Any] = {**properties, **more, "key": None}
    for field, data in ("body", message.body or b""), ("key", message.key):
        if data is not None:
            text = _text(data)
            fields.update({f"{field}_base64": data} if text is None else {field: text})
    return kind(
        subject=address.subject if address.exchange in (MESH, DOTTED_MESH) else None,
        exchange=address.exchange,
        routing_key=address.key,
        size=len(message.body or b""),
        headers=headers,
        arrived_at=date_of(envelope.arrival),
        deaths=[
            DeathView(d.queue, d.reason, d.count, date_of(d.time)) for d in envelope.props.deaths
        ],
        **fields,
    )


def _text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
