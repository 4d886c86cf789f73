"""tx: publishes and acknowledgements that are kept back, then given to the core in one commit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.delivery.lease import Lease
from broker.envelope import Envelope
from broker.routing.destination import REFUSED
from protocols.amqp.codec import methods as m
from protocols.amqp.refusals import precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel
    from protocols.amqp.deliveries import Verdict
    from protocols.amqp.publishing import Aim

# What a message that is kept back costs beyond its data.
ENVELOPE_BYTES: Final = 256
# And each further copy of it. All of them are made in one turn, so that they commit together.
COPY_BYTES: Final = 256


class Transaction:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._publishes: list[tuple[Aim, Envelope]] = []
        self._verdicts: list[tuple[int, Lease, Verdict]] = []
        self._reserved = 0

    def add_publish(self, aim: Aim, envelope: Envelope) -> None:
        size = len(envelope.data) + ENVELOPE_BYTES
        if aim.route is not None:
            size += COPY_BYTES * len(self._channel.space.router.targets(aim.route, envelope)[1:])
        self._channel.connection.reserve(size)
        self._reserved += size
        self._publishes.append((aim, envelope))

    def add_verdict(self, tag: int, lease: Lease, verdict: Verdict) -> None:
        self._verdicts.append((tag, lease, verdict))

    def commit(self) -> None:
        """If a publish is refused, nothing is acknowledged: a relay must not lose its message."""
        channel = self._channel
        outcomes = 0
        for aim, kept in self._publishes:
            envelope = kept.resent(channel.link.now, kept.address, kept.handling)
            outcomes |= channel.publisher.publish(aim, envelope)
        if outcomes & REFUSED:
            raise precondition("partial tx completion: a destination had no room for a message")
        for _, lease, verdict in self._verdicts:
            channel.deliveries.carry_out(verdict, lease)
        self._clear()

    def roll_back(self) -> None:
        for tag, lease, _ in self._verdicts:
            self._channel.deliveries.restore(tag, lease)
        self._clear()

    def _clear(self) -> None:
        self._channel.connection.unreserve(self._reserved)
        self._publishes, self._verdicts, self._reserved = [], [], 0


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
