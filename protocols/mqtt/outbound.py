"""Turns a session's deliveries into PUBLISH packets."""

from functools import partial
from typing import Final

from broker.errors import BrokerError
from broker.memory import SHARED_BYTES
from broker.messages import RETAINED, USUAL, Address, Envelope, SubscriptionOptions, codecs
from broker.node import Client
from broker.sessions import Transport
from broker.shard import Action
from protocols.connection import Connection
from protocols.mqtt.codec import fields, kinds
from protocols.mqtt.codec import properties as mqtt
from protocols.mqtt.codec.properties import with_length, write_property
from protocols.mqtt.codec.replies import Dialect
from protocols.mqtt.filters import QUEUE_PREFIX
from protocols.mqtt.meter import Meter
from protocols.mqtt.translation import content_of
from protocols.replies import Replies

# A longer topic is given no alias, as the table of aliases stays in memory.
ALIASED_BYTES: Final = 1024
WAITING_PACKET_BYTES: Final = 500  # what a packet costs beyond its own size while it is held back
_NO_TOPIC: Final = b"\0\0"


class Topic:
    """A subject encoded as an MQTT topic. It is cached on the address, which routes reuse."""

    def __init__(self, subject: str) -> None:
        self.field = fields.string(subject) if fields.is_topic(subject) else b""
        self._first = 0
        self._size = 0
        self._head = b""

    def head(self, first: int, size: int) -> bytes:
        """A packet up to the end of its topic, where so many bytes follow that."""
        if first != self._first or size != self._size:
            self._first, self._size = first, size
            self._head = _head(first, self.field, size)
        return self._head


def _head(first: int, topic: bytes, size: int) -> bytes:
    return fields.byte(first) + fields.varint(len(topic) + size) + topic


def _topic(address: Address) -> Topic:
    memo = address.memo
    if isinstance(memo, Topic):
        return memo
    topic = Topic(address.subject)
    address.memo = topic
    return topic


class Outbound(Transport):
    def __init__(
        self,
        connection: Connection,
        client: Client,
        dialect: Dialect,
        meter: Meter,
        window: int,
        aliases: int,
    ) -> None:
        super().__init__(client, connection.socket_window, window)
        self._connection = connection
        self._dialect = dialect
        self._meter = meter
        self._v5 = dialect.version == kinds.V5
        self._max_aliases = aliases
        self._aliases: dict[bytes, int] = {}
        self.replies = Replies(client.journal)  # orders the connection's answers too
        self._behind = False  # some output waits for a commit, or is postponed
        self._in_line = 0  # how many of the waiting replies are deliveries
        self._postponed: list[Action] | None = None

    def send(
        self, envelope: Envelope, options: SubscriptionOptions, id: int, again: bool, queue: str
    ) -> bool:
        topic = _topic(envelope.address)
        if not len(topic.field) and queue:  # compiled, `len` is faster than a test of truth
            topic = Topic(QUEUE_PREFIX + queue)
        if not len(topic.field):
            return self._skip("subject_not_carried")
        first = kinds.PUBLISH
        if id:
            first |= min(envelope.qos, options.qos) << 1 | (kinds.DUP if again else 0)
        if envelope.flags & RETAINED and options.retain:
            first |= kinds.RETAIN
        if self._v5 and (self._max_aliases or options.identifiers or envelope.props is not USUAL):
            return self._send_with_properties(first, topic, id, envelope, options)
        if envelope.size >= SHARED_BYTES or id or first != kinds.PUBLISH or queue:
            return self._send_unshared(first, topic, id, envelope)
        return self._write_checked(self._shared_frame(topic, envelope), b"")

    def release(self, id: int) -> None:
        self._write(fields.packet(kinds.PUBREL, fields.short(id)), b"")

    def await_commit(self) -> None:
        self._line_up(self.client.shard.journal.mark(), _nothing)

    def postpone(self) -> None:
        """Set output aside until `proceed`, so that an answer not yet known can go before it."""
        self._behind = True
        if self._postponed is None:
            self._postponed = []

    def proceed(self) -> None:
        """Send what was postponed, and later output, behind the answers that are now in line."""
        postponed, self._postponed = self._postponed, None
        for write in postponed or [_nothing]:
            self._line_up(0, write)

    def dismiss(self, error: BrokerError) -> None:
        self._connection.dismiss(error)

    def _shared_frame(self, topic: Topic, envelope: Envelope) -> bytes:
        """The plain QoS 0 packet, which is built once however many subscribers get it."""
        content = content_of(envelope)
        frame = content.frame5 if self._v5 else content.frame3
        if len(frame):
            return frame
        if self._v5:
            rest = with_length(content.properties) + content.payload
            frame = content.frame5 = topic.head(kinds.PUBLISH, len(rest)) + rest
        else:
            payload = content.payload
            frame = content.frame3 = topic.head(kinds.PUBLISH, len(payload)) + payload
        return frame

    def _send_unshared(self, first: int, topic: Topic, id: int, envelope: Envelope) -> bool:
        middle, payload = fields.short(id) if id else b"", envelope.data
        if self._v5 or envelope.encoding != codecs.MQTT3:
            content = content_of(envelope)
            payload = content.payload
            if self._v5:
                middle += with_length(content.properties)
        return self._write_checked(topic.head(first, len(middle) + len(payload)) + middle, payload)

    def _send_with_properties(
        self, first: int, topic: Topic, id: int, envelope: Envelope, options: SubscriptionOptions
    ) -> bool:
        """A version 5 packet with properties that are this client's alone."""
        content = content_of(envelope)
        properties = content.properties
        ttl_ms = envelope.props.ttl_ms
        if ttl_ms is not None:
            left_ms = max(0, envelope.arrival + ttl_ms - self._connection.clock.now())
            properties += write_property(mqtt.MESSAGE_EXPIRY, min(-(-left_ms // 1000), 0xFFFF_FFFF))
        for identifier in options.identifiers:
            properties += write_property(mqtt.SUBSCRIPTION_ID, identifier)
        number, payload = fields.short(id) if id else b"", content.payload

        known = self._aliases.get(topic.field, 0)
        alias = known or len(self._aliases) + 1
        if alias <= self._max_aliases and len(topic.field) <= ALIASED_BYTES:
            middle = number + with_length(properties + write_property(mqtt.TOPIC_ALIAS, alias))
            head = _head(first, _NO_TOPIC if known else topic.field, len(middle) + len(payload))
            if len(head) + len(middle) + len(payload) <= self._dialect.max_packet:
                self._aliases[topic.field] = alias
                self._write(head + middle, payload)
                return True
        middle = number + with_length(properties)
        return self._write_checked(topic.head(first, len(middle) + len(payload)) + middle, payload)

    def _write_checked(self, head: bytes, payload: bytes) -> bool:
        if len(head) + len(payload) > self._dialect.max_packet:
            return self._skip("too_large_for_reader")
        self._write(head, payload)
        return True

    def _write(self, head: bytes, payload: bytes) -> None:
        meter = self._meter
        meter.packets_sent += 1
        meter.bytes_sent += len(head) + len(payload)
        if self._behind:
            size = len(head) + len(payload) + WAITING_PACKET_BYTES
            self._connection.withhold(size)
            self._write_in_turn(partial(self._write_withheld, head, payload, size))
        else:
            self._write_now(head, payload)

    def _write_withheld(self, head: bytes, payload: bytes, size: int) -> None:
        self._write_now(head, payload)
        self._connection.withhold(-size)

    def _write_now(self, head: bytes, payload: bytes) -> None:
        self._connection.send(head)
        if len(payload) >= SHARED_BYTES:
            self._connection.send_body(payload)
        elif len(payload):
            self._connection.send(payload)

    def _write_in_turn(self, write: Action) -> None:
        if self._postponed is not None:
            self._postponed.append(write)
        else:
            self._line_up(0, write)

    def _line_up(self, mark: int, write: Action) -> None:
        self._behind = True
        self._in_line += 1
        self.replies.at(mark, partial(self._leave_line, write))

    def _leave_line(self, write: Action) -> None:
        write()
        self._in_line -= 1
        self._behind = self._in_line > 0 or self._postponed is not None

    def _skip(self, reason: str) -> bool:
        self.client.shard.discards[reason] += 1
        return False


def _nothing() -> None:
    """Keeps a place in the order of output."""
