"""AMQP's operations for callers that have no connection, as RabbitMQ's management API has none.

Values are in JSON's types, and refusals are the core's errors in RabbitMQ's words.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

from broker.access import GUEST, Right
from broker.delivery import Consumer, Delivery
from broker.errors import Conflict, Denied, Invalid, TooLarge
from broker.messages import Address, Envelope, codecs
from broker.node import Client
from broker.routing import EXCHANGE, QUEUE
from protocols.amqp import exchanges, queues
from protocols.amqp.channel import Channel
from protocols.amqp.codec import methods as m
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.errors import MalformedError
from protocols.amqp.codec.reader import SHORT_STRING_MAX
from protocols.amqp.codec.tables import Table, decode_table, encode_table
from protocols.amqp.content import read_content
from protocols.amqp.errors import Code, Refusal, refusal_of
from protocols.amqp.handler import AmqpHandler
from protocols.amqp.handshake import RABBITMQ_VERSION
from protocols.amqp.rendering import render
from protocols.amqp.settings import AmqpSettings
from protocols.amqp.translation import plain_table
from protocols.connection import Connection

_TEXTS: Final = {
    "content_type": p.CONTENT_TYPE,
    "content_encoding": p.CONTENT_ENCODING,
    "correlation_id": p.CORRELATION_ID,
    "reply_to": p.REPLY_TO,
    "expiration": p.EXPIRATION,
    "message_id": p.MESSAGE_ID,
    "type": p.TYPE,
    "user_id": p.USER_ID,
    "app_id": p.APP_ID,
    "cluster_id": p.CLUSTER_ID,
}
# Each number's flag, and its size in bytes.
_NUMBERS: Final = {
    "delivery_mode": (p.DELIVERY_MODE, 1),
    "priority": (p.PRIORITY, 1),
    "timestamp": (p.TIMESTAMP, 8),
}
_NO_FRAME_LIMIT: Final = 2**31


class Gateway:
    def __init__(self, settings: AmqpSettings, version: str) -> None:
        self.rabbitmq_version = RABBITMQ_VERSION
        self.version = version
        self._settings = settings

    def declare_queue(
        self, client: Client, name: str, durable: bool, auto_delete: bool, table: Table
    ) -> bool:
        name = _nonempty(name)
        client.require(Right.MANAGE, QUEUE, name)
        self._encoded("arguments", table)
        new = not client.namespace.queues.taken(name)
        method = m.QueueDeclare(0, name, durable=durable, auto_delete=auto_delete, arguments=table)
        with _in_rabbitmq_words(client):
            queues.declare_queue(client, name, method)
        return new

    def delete_queue(self, client: Client, name: str, if_unused: bool, if_empty: bool) -> None:
        with _in_rabbitmq_words(client):
            queues.delete_queue(client, name, if_unused, if_empty)

    def declare_exchange(
        self, client: Client, name: str, kind: str, flags: dict[str, bool], table: Table
    ) -> bool:
        name = queues.cleaned(name)
        client.require(Right.MANAGE, EXCHANGE, name)
        self._encoded("arguments", table)
        new = name not in client.namespace.exchanges.by_name
        method = m.ExchangeDeclare(0, name, kind, **flags, arguments=table)
        with _in_rabbitmq_words(client):
            exchanges.declare_exchange(client, method)
        return new

    def check_binding(self, key: str, table: Table) -> None:
        _short("routing_key", key)
        self._encoded("arguments", table)

    def envelope(
        self, client: Client, address: Address, properties: Table, body: bytes
    ) -> Envelope:
        _short("routing_key", address.key)
        if len(body) > (most := client.shard.settings.max_message_bytes):
            raise TooLarge(f"message size {len(body)} is larger than {most} (max_message_bytes)")
        raw, depth = self._properties(properties), self._settings.amqp_max_table_depth
        with _in_rabbitmq_words(client):
            content = read_content(raw, client.user.name or GUEST, depth, None)
        data, now = content.properties + body, client.shard.clock.now()
        return Envelope(codecs.AMQP, data, len(body), content.flags, now, address, content.props)

    def content(self, delivery: Delivery) -> tuple[dict[str, Any], bytes]:
        raw, data, start = render(delivery, False, _NO_FRAME_LIMIT)
        values, shown = p.split_properties(raw), dict[str, Any]()
        for name, flag in _TEXTS.items():
            if flag in values:
                shown[name] = values[flag].decode(errors="replace")
        for name, (flag, _) in _NUMBERS.items():
            if flag in values:
                shown[name] = int.from_bytes(values[flag], "big")
        if p.HEADERS in values:
            shown["headers"] = plain_table(decode_table(values[p.HEADERS]))
        return shown, data[start:]

    def describe(self, client: Client) -> dict[str, Any]:
        if (handler := _handler(client)) is None:
            return {}
        handshake = handler.handshake
        described = {
            "auth_mechanism": handshake.mechanism,
            "client_properties": plain_table(handshake.properties),
            "timeout": handshake.heartbeat_s,
            "frame_max": handler.frame_max,
            "channel_max": self._settings.amqp_max_channels,
            "channels": len(handler.channels),
            "state": "blocked" if handler.blocked else "running",
        }
        named = "connection_name" in handshake.properties
        return {**described, "user_provided_name": client.name} if named else described

    def channels(self, client: Client) -> list[dict[str, Any]]:
        return [
            {
                "number": channel.number,
                "confirm": channel.publisher.confirms is not None,
                "transactional": channel.transaction is not None,
                "consumer_count": len(channel.consumers.by_tag),
                "prefetch_count": channel.consumers.prefetch,
                "messages_unacknowledged": channel.deliveries.unsettled,
                "messages_unconfirmed": _unconfirmed(channel),
            }
            for channel in _channels(client)
        ]

    def channel_of(self, consumer: Consumer) -> int:
        for channel in _channels(consumer.client) if isinstance(consumer.client, Client) else ():
            if channel.consumers.by_tag.get(consumer.name) is consumer:
                return channel.number
        return 0

    def _properties(self, given: Table) -> bytes:
        """As on RabbitMQ, a property that AMQP does not have is left out."""
        values: p.Properties = {}
        for name, value in given.items():
            if name in _TEXTS:
                values[_TEXTS[name]] = _short(f"properties.{name}", value)
            elif name in _NUMBERS:
                flag, size = _NUMBERS[name]
                if type(value) is not int or not 0 <= value < 256**size:
                    raise Invalid(f"properties.{name} must be an integer from 0 to {256**size - 1}")
                values[flag] = value.to_bytes(size, "big")
            elif name == "headers":
                values[p.HEADERS] = self._encoded("properties.headers", value or {})
        return p.join_properties(values)

    def _encoded(self, field: str, table: object) -> bytes:
        if not isinstance(table, dict):
            raise Invalid(f"{field} must be an object")
        try:
            entries, most = encode_table(table), self._settings.amqp_max_frame_bytes
            if len(entries) > most:
                raise TooLarge(f"{field} is larger than {most} bytes (amqp_max_frame_bytes)")
            decode_table(entries, self._settings.amqp_max_table_depth)
        except (MalformedError, OverflowError, RecursionError) as error:
            raise Invalid(f"{field} cannot be an AMQP table: {error}") from None
        return entries


@contextmanager
def _in_rabbitmq_words(client: Client) -> Iterator[None]:
    try:
        try:
            yield
        except Conflict as error:
            raise refusal_of(error, client) from None
    except Refusal as refusal:
        kind = Denied if refusal.code is Code.ACCESS_REFUSED else Invalid
        raise kind(refusal.text.partition(" - ")[2]) from None


def _nonempty(name: str) -> str:
    if not (name := queues.cleaned(name)):
        raise Invalid("a queue needs a name")
    return name


def _short(field: str, value: object) -> bytes:
    if not isinstance(value, str) or len(value.encode()) > SHORT_STRING_MAX:
        raise Invalid(f"{field} must be a string of at most {SHORT_STRING_MAX} bytes")
    return value.encode()


def _handler(client: Client) -> AmqpHandler | None:
    handler = client.connection.handler if isinstance(client.connection, Connection) else None
    return handler if isinstance(handler, AmqpHandler) else None


def _channels(client: Client) -> list[Channel]:
    handler = _handler(client)
    return [] if handler is None else list(handler.channels.values())


def _unconfirmed(channel: Channel) -> int:
    confirms = channel.publisher.confirms
    return 0 if confirms is None else confirms.unconfirmed
