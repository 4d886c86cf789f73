"""The envelope of a message: the bytes it arrived as, and the facts that delivery depends on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

import msgspec

from broker.messages import codecs
from broker.messages.message import (
    X_DEATH,
    X_DELAY,
    X_SUBJECT,
    DeliveryProperties,
    Headers,
    Message,
    SubscriptionOptions,
    deaths_as_json,
    props_of,
)
from broker.messages.patterns import dots_to_slashes, slashes_to_dots

MESH: Final = "amq.mesh"
DOTTED_MESH: Final = "amq.topic"

# Envelope flags. These numbers are stored.
DURABLE: Final = 1
EXACTLY_ONCE: Final = 2  # published at MQTT QoS 2
RETAINED: Final = 4

# The defaults are compared by identity. Compiled code reads them faster from a compiled module.
USUAL: Final = DeliveryProperties()
PLAIN: Final = SubscriptionOptions()

# A message this large is decoded once for all its readers.
_DECODED_ONCE_BYTES: Final = 4 * 1024
_encode: Final = msgspec.msgpack.Encoder().encode


class Address:
    """Where a message was published. Other protocols than AMQP publish to `MESH`, by subject."""

    def __init__(self, exchange: str, key: str) -> None:
        self.exchange = exchange
        self.key = key
        self.subject = key if exchange == MESH else dots_to_slashes(key)
        self.memo: object = None  # an adapter's encoding of this address, for its next delivery
        self.subject_hash = -1  # once a topic has needed it
        self._dotted: Address | None = None

    def dotted(self) -> Address:
        """The same subject as a routing key of `amq.topic`."""
        if self._dotted is None:
            self._dotted = Address(DOTTED_MESH, slashes_to_dots(self.subject))
        return self._dotted


NO_ADDRESS: Final = Address(MESH, "")


class Envelope:
    """One message. It is shared by all its destinations, so only its notes ever change."""

    def __init__(
        self,
        encoding: int,
        data: bytes,
        size: int,
        flags: int,
        arrival: int,
        address: Address,
        props: DeliveryProperties,
    ) -> None:
        self.encoding = encoding
        self.data = data
        self.size = size  # of the body alone, which is what a queue's limit counts
        self.flags = flags
        self.arrival = arrival
        self.address = address
        self.props = props
        self.memo: object = None  # an adapter's translation, for the next reader of a fan-out
        self.trace_id = 0  # once a trace has seen it
        self._message: Message | None = None

    @property
    def qos(self) -> int:
        if self.flags & EXACTLY_ONCE:
            return 2
        return self.flags & DURABLE

    def resent(self, arrival: int, address: Address, props: DeliveryProperties) -> Envelope:
        again = Envelope(self.encoding, self.data, self.size, self.flags, arrival, address, props)
        again.trace_id = self.trace_id
        return again

    def is_like(self, other: Envelope) -> bool:
        """Whether everything but the data is the same."""
        ours, theirs = self.address, other.address
        return (
            (self.encoding, self.size, self.flags) == (other.encoding, other.size, other.flags)
            and (ours.exchange, ours.key) == (theirs.exchange, theirs.key)
            and (self.arrival, self.props) == (other.arrival, other.props)
        )

    def message(self) -> Message:
        """The neutral form, with the headers that the broker has added or changed. Read only."""
        if self._message is not None:
            return self._message
        message = codecs.decoders[self.encoding](self.data)
        props = self.props
        if props.delay_ms < 0:
            message = message.with_header(X_DELAY, str(props.delay_ms).encode())
        if props.deaths:
            message = message.with_header(X_DEATH, deaths_as_json(props.deaths))
        if self.size >= _DECODED_ONCE_BYTES:
            self._message = message
        return message

    def key(self) -> bytes | None:
        reader = codecs.key_readers.get(self.encoding)
        return self.message().key if reader is None else reader(self.data)

    def fields(self) -> Mapping[str, object]:
        """The headers by name, with their types where the encoding has any."""
        typed = codecs.typed_fields.get(self.encoding)
        if typed is not None:
            return typed(self.data)
        return {
            name: None if value is None else value.decode(errors="replace")
            for name, value in self.message().headers
        }


def wrap(message: Message, address: Address, arrival: int, flags: int = DURABLE) -> Envelope:
    """An envelope for a message that has no wire encoding of its own."""
    body, key, headers = message.body, message.key, message.headers
    return wrap_fields(body, key, headers, message.timestamp, address, arrival, flags)


def wrap_fields(
    body: bytes | None,
    key: bytes | None,
    headers: Headers,
    timestamp: int,
    address: Address,
    arrival: int,
    flags: int = DURABLE,
) -> Envelope:
    """As `wrap`, without the cost of making the `Message`."""
    size = 0 if body is None else len(body)
    props = props_of(dict(headers), USUAL) if len(headers) else USUAL
    data: bytes = _encode([body, key, headers, timestamp])
    return Envelope(codecs.NEUTRAL, data, size, flags, arrival, address, props)


class Item:
    """A message in one log."""

    def __init__(self, offset: int, envelope: Envelope, options: SubscriptionOptions) -> None:
        self.offset = offset
        self.envelope = envelope
        self.options = options

    def address(self) -> Address:
        """The exchange and routing key that an AMQP reader sees."""
        address = self.envelope.address
        return address.dotted() if self.options.dotted else address

    def message(self) -> Message:
        """The neutral form, as this log's readers see it."""
        message = self.envelope.message()
        if self.options.captured:
            subject = self.envelope.address.subject.encode()
            message = message.with_header(X_SUBJECT, subject)
            if message.key is None:
                message.key = subject
        return message
