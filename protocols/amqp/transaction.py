"""tx: publishes and acknowledgements that are kept back, then given to the core in one commit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.delivery import AckType, Delivery
from broker.messages import Envelope
from broker.routing import REFUSED
from protocols.amqp.codec import methods as m
from protocols.amqp.errors import precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel
    from protocols.amqp.publishing import PublishTarget

# What a message that is kept back costs beyond its data.
ENVELOPE_BYTES: Final = 256
# And each further copy of it. All of them are made in one turn, so that they commit together.
COPY_BYTES: Final = 256


class Transaction:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._publishes: list[tuple[PublishTarget, Envelope]] = []
        self._acks: list[tuple[int, Delivery, AckType]] = []
        self._reserved = 0

    def add_publish(self, target: PublishTarget, envelope: Envelope) -> None:
        size = len(envelope.data) + ENVELOPE_BYTES
        if target.route is not None:
            size += COPY_BYTES * len(self._channel.router.targets(target.route, envelope)[1:])
        self._channel.handler.reserve(size)
        self._reserved += size
        self._publishes.append((target, envelope))

    def add_ack(self, tag: int, delivery: Delivery, ack_type: AckType) -> None:
        self._acks.append((tag, delivery, ack_type))

    def commit(self) -> None:
        """If a publish is refused, nothing is acknowledged: a relay must not lose its message."""
        channel = self._channel
        outcomes = 0
        for target, kept in self._publishes:
            envelope = kept.resent(channel.connection.now, kept.address, kept.props)
            outcomes |= channel.publisher.publish(target, envelope)
        if outcomes & REFUSED:
            raise precondition("partial tx completion: a destination had no room for a message")
        for _, delivery, ack_type in self._acks:
            delivery.acknowledge(ack_type)
        self._clear()

    def roll_back(self) -> None:
        for tag, delivery, _ in self._acks:
            self._channel.deliveries.restore(tag, delivery)
        self._clear()

    def _clear(self) -> None:
        self._channel.handler.unreserve(self._reserved)
        self._publishes, self._acks, self._reserved = [], [], 0


def select(channel: Channel, method: m.TxSelect) -> None:
    if channel.publisher.confirms is not None:
        raise precondition("cannot switch from confirm to tx mode")
    channel.transaction = channel.transaction or Transaction(channel)
    channel.answer(m.TxSelectOk())


def commit(channel: Channel, method: m.TxCommit) -> None:
    _open_on(channel).commit()
    channel.answer_when_durable(m.TxCommitOk)


def roll_back(channel: Channel, method: m.TxRollback) -> None:
    _open_on(channel).roll_back()
    channel.answer(m.TxRollbackOk())


def _open_on(channel: Channel) -> Transaction:
    if channel.transaction is None:
        raise precondition("channel is not transactional; send tx.select first")
    return channel.transaction
