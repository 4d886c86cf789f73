"""The neutral message that translations pass through, and the facts stored beside a message."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

import msgspec

from broker.time import date_of

# Fields that some protocols carry as properties are headers here, as they are on Kafka.
CONTENT_TYPE: Final = "content-type"
CORRELATION_ID: Final = "correlation-id"
REPLY_TO: Final = "reply-to"

X_KEY: Final = "x-key"
X_SUBJECT: Final = "x-subject"
X_DEATH: Final = "x-death"
X_DELAY: Final = "x-delay"
X_TAGS: Final = "x-tags"
X_DMQ_ELIGIBLE: Final = "x-dmq-eligible"

# RabbitMQ's limit on x-delay, about 49 days, times a thousand: far off, yet it fits every field.
MAX_DELAY_MS: Final = 1000 * 2**32

Headers = list[tuple[str, bytes | None]]


class Message(msgspec.Struct, array_like=True, gc=False):
    """A message in no protocol's encoding. A body of None is a tombstone.

    The order of the fields is stored, and `wrap_fields` writes them in it.
    """

    body: bytes | None
    key: bytes | None = None
    headers: Headers = []
    timestamp: int = -1  # the producer's, in Unix milliseconds

    def header(self, name: str) -> bytes | None:
        """The last value of a header."""
        for other, value in reversed(self.headers):
            if other == name:
                return value
        return None

    def with_header(self, name: str, value: bytes) -> Message:
        headers: Headers = [header for header in self.headers if header[0] != name]
        headers.append((name, value))
        return Message(self.body, self.key, headers, self.timestamp)


class Death(msgspec.Struct, frozen=True, array_like=True):
    """One entry of `x-death`: how often a queue dead-lettered a message for one reason."""

    queue: str
    reason: str  # rejected, expired, maxlen or delivery_limit
    count: int
    time: int  # of the first such death, in Unix milliseconds
    exchange: str
    keys: tuple[str, ...]
    ttl_ms: int | None = None  # the message's own expiration, which its death removed
    place: tuple[str, int, int] | None = None  # in a shared group: topic, partition and offset
    deliveries: int | None = None  # how often it was delivered before its latest such death


class DeliveryProperties(msgspec.Struct, frozen=True, omit_defaults=True):
    """The properties that affect a message's delivery, and its dead-letter history."""

    priority: int = 0
    ttl_ms: int | None = None  # counted from arrival
    delay_ms: int = 0  # `x-delay`; negated once it has been served
    tags: tuple[str, ...] = ()
    dmq_eligible: bool = False
    copies: tuple[str, ...] = ()  # more routing keys (CC)
    blind_copies: tuple[str, ...] = ()  # more routing keys that no reader sees (BCC)
    deaths: tuple[Death, ...] = ()  # the latest first
    first_death: Death | None = None
    redriven: bool = False  # an operator has given it another try since its latest death

    def dead_in(self, queue: str | None) -> bool:
        """Whether it lies dead in a queue, and is not back at work there or after a redrive."""
        if not self.deaths or self.redriven:
            return False
        ends = (self.deaths[0], self.first_death or self.deaths[0])
        return all(death.queue != queue or death.place is not None for death in ends)


class SubscriptionOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """The merged options of the subscriptions through which a destination got a message."""

    qos: int = 2  # the most it asked for; at 0 the message is neither stored nor acknowledged
    retain: bool = False  # the reader sees the publisher's retain flag
    identifiers: tuple[int, ...] = ()
    dotted: bool = False  # it came from another protocol through `amq.topic`
    routed: bool = False  # a topic got it from the router, so it is not published again
    captured: bool = False  # a topic got it from the mesh, so it shows its subject
    publisher: str | None = None  # while an exchange delays it, the user whose rights it has


def props_of(headers: Mapping[str, object], base: DeliveryProperties) -> DeliveryProperties:
    """Add what `x-delay`, `x-tags` and `x-dmq-eligible` ask, as text or typed values, to `base`."""
    if X_DELAY not in headers and X_TAGS not in headers and X_DMQ_ELIGIBLE not in headers:
        return base
    return msgspec.structs.replace(
        base,
        delay_ms=_delay(headers.get(X_DELAY)),
        tags=_tags(headers.get(X_TAGS)),
        dmq_eligible=_text(headers.get(X_DMQ_ELIGIBLE)).strip().lower() == "true",
    )


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def _delay(value: object) -> int:
    try:
        return max(0, min(int(float(_text(value))), MAX_DELAY_MS))
    except (ValueError, OverflowError):
        return 0


def _tags(value: object) -> tuple[str, ...]:
    text = ",".join(map(_text, value)) if isinstance(value, list | tuple) else _text(value)
    return tuple(tag for tag in map(str.strip, text.split(",")) if tag)


def death_summary(props: DeliveryProperties) -> dict[str, object]:
    """The `x-first-death-*` and `x-last-death-*` headers of a dead-lettered message."""
    headers: dict[str, object] = {}
    last = props.deaths[0]
    for which, death in (("first", props.first_death or last), ("last", last)):
        headers[f"x-{which}-death-exchange"] = death.exchange
        headers[f"x-{which}-death-queue"] = death.queue
        headers[f"x-{which}-death-reason"] = death.reason
    return headers


def deaths_as_json(deaths: tuple[Death, ...]) -> bytes:
    """`x-death` for readers whose headers are text."""
    return msgspec.json.encode(
        [
            {
                "count": death.count,
                "reason": death.reason,
                "queue": death.queue,
                "time": date_of(death.time) // 1000,
                "exchange": death.exchange,
                "routing-keys": death.keys,
            }
            for death in deaths
        ]
    )
