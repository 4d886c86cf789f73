"""Consumers that have no connection: they pull by name, and answer with receipts."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Final

from broker.alarm import Alarm
from broker.delivery.consumer import Consumer
from broker.delivery.lease import Lease
from broker.delivery.receive import Receive
from broker.delivery.source import Source

if TYPE_CHECKING:
    from broker.access.user import User
    from broker.client import Client
    from broker.namespace import Namespace

# The time to acknowledge where the source sets none.
VISIBILITY_MS: Final = 30_000
# A receiver that holds nothing and has not asked for so long has gone, and frees its place.
# One with no name has made no claim to a place, and goes at once.
ABSENCE_MS: Final = 30_000


class Outcome(Enum):
    ACK = "ack"
    RETRY = "retry"
    REJECT = "reject"


class Receiver:
    def __init__(self, consumer: Consumer, alarm: Alarm) -> None:
        self.consumer = consumer
        self.alarm = alarm
        self.polls = 0


class Receivers:
    def __init__(self, space: Namespace) -> None:
        self._space = space
        self._receivers: dict[tuple[Source, User, str], Receiver] = {}
        self._receipts: dict[str, Lease] = {}
        self._sweep_at = 1024

    def receive(
        self,
        client: Client,
        source: Source,
        name: str,
        count: int,
        wait_ms: int,
        done: Callable[[list[tuple[str, Lease]]], None],
    ) -> Callable[[], None]:
        """Give `done` leases with their receipts. Returns what to call if the asker goes away."""
        receiver = self._receiver(client, source, name)
        waiting = True

        def finish() -> None:
            nonlocal waiting
            if waiting:
                waiting = False
                request.cancel()
                receiver.polls -= 1
                receiver.alarm.at(self._space.clock.now() + (ABSENCE_MS if name else 0))

        def received(leases: list[Lease]) -> None:
            finish()
            done([(self._receipt(lease), lease) for lease in leases])

        receiver.polls += 1
        request = Receive(source, receiver.consumer, count, received)
        request.start(wait_ms)
        return finish

    def settle(
        self,
        client: Client,
        owns: Callable[[Source], bool],
        receipts: list[str],
        outcome: Outcome,
        delay_ms: int = -1,
    ) -> list[str]:
        """Answer for leases from the sources that `owns` accepts. Returns the stale receipts."""
        leases: dict[str, Lease] = {}
        for receipt in receipts:
            lease = self._receipts.get(receipt)
            if lease is not None and _answerable(lease, client) and owns(lease.cursor.source):
                leases[receipt] = lease
        for source in {lease.cursor.source for lease in leases.values()}:
            source.check_reader(client)
            if outcome is not Outcome.RETRY:
                source.check_order(list(leases.values()))
        holders = {lease.consumer: lease.cursor.source for lease in leases.values()}
        for receipt, lease in leases.items():
            del self._receipts[receipt]
            if outcome is Outcome.ACK:
                lease.ack()
            elif outcome is Outcome.RETRY:
                lease.retry(delay_ms)
            else:
                lease.reject()
        for holder, source in holders.items():
            if holder is not None and not holder.name:
                self._lapse((source, holder.client.user, ""))
        return [receipt for receipt in receipts if receipt not in leases]

    def close(self) -> None:
        for receiver in self._receivers.values():
            receiver.alarm.cancel()

    def _receiver(self, client: Client, source: Source, name: str) -> Receiver:
        source.check_reader(client)
        identity = (source, client.user, name)
        receiver = self._receivers.get(identity)
        if receiver is None:
            consumer = Consumer(client, name)
            consumer.ack_timeout_ms = VISIBILITY_MS
            source.attach(consumer)
            receiver = Receiver(consumer, Alarm(self._space.clock, lambda: self._lapse(identity)))
            self._receivers[identity] = receiver
        elif receiver.consumer.source is None:
            source.attach(receiver.consumer)
        return receiver

    def _lapse(self, identity: tuple[Source, User, str]) -> None:
        receiver = self._receivers.get(identity)
        if receiver is None or receiver.polls:
            return
        if receiver.consumer.leases and not identity[0].closed:
            receiver.alarm.at(self._space.clock.now() + 1000)
        else:
            del self._receivers[identity]
            receiver.alarm.cancel()
            receiver.consumer.close()

    def _receipt(self, lease: Lease) -> str:
        if len(self._receipts) >= self._sweep_at:
            self._receipts = {receipt: old for receipt, old in self._receipts.items() if old.held}
            self._sweep_at = 2 * len(self._receipts) + 1024
        receipt = secrets.token_urlsafe(16)
        self._receipts[receipt] = lease
        return receipt


def _answerable(lease: Lease, client: Client) -> bool:
    holder = lease.consumer
    if holder is None or not lease.held or lease.cursor.source.closed:
        return False
    return client.user.admin or holder.client.user is client.user
