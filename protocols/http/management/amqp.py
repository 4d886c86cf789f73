"""What the management API asks of the AMQP adapter, which it is given and does not import."""

from __future__ import annotations

from typing import Any, Protocol

from broker.delivery import Consumer, Delivery
from broker.messages import Address, Envelope
from broker.node import Client


class AmqpGateway(Protocol):
    """AMQP's operations with no connection, in JSON's types. Refusals are the core's errors."""

    rabbitmq_version: str
    version: str

    def declare_queue(
        self, client: Client, name: str, durable: bool, auto_delete: bool, table: dict[str, Any]
    ) -> bool:
        """Declare a queue or a stream, and say whether it is new."""

    def delete_queue(self, client: Client, name: str, if_unused: bool, if_empty: bool) -> None: ...

    def declare_exchange(
        self, client: Client, name: str, kind: str, flags: dict[str, bool], table: dict[str, Any]
    ) -> bool:
        """Declare an exchange, and say whether it is new."""

    def check_binding(self, key: str, table: dict[str, Any]) -> None:
        """Refuse a routing key or arguments that AMQP could not carry."""

    def envelope(
        self, client: Client, address: Address, properties: dict[str, Any], body: bytes
    ) -> Envelope: ...

    def content(self, delivery: Delivery) -> tuple[dict[str, Any], bytes]:
        """The properties and the body that an AMQP consumer would get."""

    def describe(self, client: Client) -> dict[str, Any]:
        """What an AMQP connection agreed when it opened. Empty for any other."""

    def channels(self, client: Client) -> list[dict[str, Any]]: ...

    def channel_of(self, consumer: Consumer) -> int:
        """The number of a consumer's channel, or 0 if it has none."""
