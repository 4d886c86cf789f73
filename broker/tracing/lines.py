"""A trace event as its reader sees it."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from broker.access import Caller
from broker.routing import TOPIC
from broker.shared_groups import TopicReader
from broker.time import date_of
from broker.tracing import words
from broker.tracing.events import REFUSED, Event

# A line shows this many of a message's headers, and this many bytes of each and of its key.
MOST_HEADERS: Final = 32
MOST_BYTES: Final = 256


class Line(Struct, omit_defaults=True):
    """What happened to a message. Its events have the same `message`, and `why` is a sentence.

    `client` and `user` are shown to an admin, and to that user. With `count`, the line stands for
    so many messages.
    """

    event: str
    message: str
    time: int
    why: str
    reason: str | None = None
    subject: str | None = None
    exchange: str | None = None
    routing_key: str | None = None
    size: int | None = None
    key: str | None = None
    headers: dict[str, str] | None = None
    protocol: str | None = None
    client: str | None = None
    user: str | None = None
    queue: str | None = None
    topic: str | None = None
    group: str | None = None
    session: str | None = None
    partition: int | None = None
    offset: int | None = None
    attempt: int | None = None
    count: int | None = None


def line_of(event: Event, reader: Caller | None) -> Line:
    """Describe an event of one message. With no `reader`, nothing is hidden."""
    line = Line(event.kind, f"{event.message:015x}", date_of(event.time), words.why(event))
    line.reason, line.attempt, line.count = event.reason or None, event.attempt, event.count
    _add_message(line, event)
    _add_place(line, event)
    if (client := event.client) is not None:
        line.protocol = client.protocol
        if reader is None or reader.user.admin or reader.user is client.user:
            peer = "{}:{}".format(*client.peer) if client.peer[0] else None
            line.client, line.user = client.name or peer, client.user.name or None
        elif event.kind == REFUSED and event.reason == "denied":  # the error names the user
            line.why = words.why(replace(event, detail="its publisher lacks the permission"))
    return line


def _add_message(line: Line, event: Event) -> None:
    envelope = event.envelope
    if address := event.sent_to:
        line.subject, line.exchange = address.subject, address.exchange
        line.routing_key = address.key
    if envelope is not None:
        message = envelope.message()
        line.size = envelope.size
        line.key = None if message.key is None else _text(message.key)
        headers = message.headers[:MOST_HEADERS]
        line.headers = {name[:MOST_BYTES]: _text(value or b"") for name, value in headers}


def _add_place(line: Line, event: Event) -> None:
    place, line.group = event.place, None if event.group is None else event.group.name
    if isinstance(place, TopicReader):
        line.group, place = place.name if place.durable else None, place.topic
    if place is None:
        return
    if place.kind == TOPIC:
        line.topic = place.name
        if event.offset is not None:
            line.partition, line.offset = event.index, event.offset
    elif words.kind_of(place) == words.SESSION:
        line.session = place.name
    elif place.kind == "queue":
        line.queue = place.name


def _text(data: bytes) -> str:
    return data[:MOST_BYTES].decode(errors="backslashreplace")
