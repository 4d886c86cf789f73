"""A consumer, and the three things that can hold it back: its prefetch, its window, its socket."""

from __future__ import annotations

import logging
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Final

from broker.delivery.returns import give_back
from broker.errors import BrokerError, Unavailable
from broker.memory import MemoryBudget

if TYPE_CHECKING:
    from broker.client import Client
    from broker.delivery.lease import Lease
    from broker.delivery.source import Source

log = logging.getLogger("triwire.delivery")

UNLIMITED: Final = 1 << 60


class Acks(Enum):
    """Which deliveries wait for an acknowledgement."""

    ALL = "all"
    NONE = "none"
    BY_QOS = "those above QoS 0"


class Gate:
    """Stops the consumers that share it, while shut or while `limit` leases are out among them.

    After opening it or raising its limit, call `wake`. Sources take turns at the new room.
    """

    def __init__(self, limit: int = 0) -> None:
        self.open = True
        self.limit = limit  # 0 is no limit
        self.used = 0
        # Least recently served first, each with its `delivered` count as of the last `wake`.
        self.consumers: dict[Consumer, int] = {}
        self.reserved_for: Source | None = None  # the others have no room until its pass is over

    def admits(self, consumer: Consumer) -> bool:
        return self.open and (self.reserved_for is None or self.reserved_for is consumer.source)

    def wake(self) -> None:
        """Offer the room first to the source that has waited longest, then to all."""
        if self.reserved_for is not None:
            return
        if len(self.consumers) > 1:
            self._move_served_to_back()
            for consumer in self.consumers:
                source = consumer.source
                if source is None or not source.ready:
                    continue
                if source.is_active(consumer) and consumer.room() > 0:
                    self.reserved_for = source
                    source.wake()
                    source.space.clock.soon(self._wake_all)
                    return
        self._wake_all()

    def _move_served_to_back(self) -> None:
        consumers = self.consumers
        served = {each.source for each, count in consumers.items() if each.delivered != count}
        for consumer in [each for each in consumers if each.source in served]:
            del consumers[consumer]
            consumers[consumer] = consumer.delivered

    def _wake_all(self) -> None:
        self.reserved_for = None
        for consumer in self.consumers:
            consumer.wake()


_ALWAYS_OPEN: Final = Gate()


class Consumer:
    """Set its attributes, then give it to `Source.attach` or `Source.take`.

    With no `deliver` it only takes. After raising `prefetch` or clearing `paused`, call `wake`.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        deliver: Callable[[Lease], None] | None = None,
        gate: Gate = _ALWAYS_OPEN,
    ) -> None:
        self.client = client
        self.name = name
        self.deliver = deliver
        self.gate = gate  # its connection's
        self.window: Gate | None = None  # its channel's
        self.acks = Acks.ALL
        self.prefetch = 0  # 0 is no limit
        self.paused = False
        self.priority = 0
        self.sole = False  # it refuses to share its source with any other consumer
        self.ack_timeout_ms = 0  # for sources that set none
        self.on_cancel: Callable[[BrokerError], None] | None = None
        self.source: Source | None = None  # while attached
        self.leases: dict[Lease, None] = {}
        self.delivered = 0
        self._memory: MemoryBudget = client.space.memory

    def room(self) -> int:
        """How many more deliveries it would accept now."""
        if self.paused or not self.gate.admits(self) or self.deliver is None:
            return 0
        room = UNLIMITED
        limited = self.acks is not Acks.NONE
        if self.prefetch and limited:
            room = self.prefetch - len(self.leases)
        if self.hoards(len(self.leases)):
            return 0
        window = self.window
        if window is not None:
            if not window.admits(self):
                return 0
            # As in RabbitMQ, a full window also stops consumers that never take a place in it.
            if window.limit and (limited or window.used >= window.limit):
                room = min(room, window.limit - window.used)
        return room

    def hoards(self, held: int) -> bool:
        """Whether memory is too short for it to be given more, with so many held already."""
        return self._memory.hoarded(held) and self.acks is not Acks.NONE

    def wake(self) -> None:
        if self.source is not None:
            self.source.wake()

    def cancel(self) -> None:
        """Deliver nothing more. The leases that it holds stay good."""
        if self.source is not None:
            self.source.detach(self)

    def close(self) -> None:
        """Cancel, and give back what it holds; each of those counts as a delivery."""
        self.cancel()
        give_back(self.leases)

    def dismiss(self, error: BrokerError) -> None:
        """Cancel for a reason of the broker's, and tell the adapter."""
        self.cancel()
        if self.on_cancel is not None:
            self.on_cancel(error)

    def fail(self) -> None:
        """`deliver` has raised. End this consumer's connection, and no other."""
        log.exception("internal error while delivering to %r", self.client.name)
        self.close()
        if self.client.drop is not None:
            self.client.drop(Unavailable("an internal error ended this connection; see the log"))

    def join(self, source: Source) -> None:
        self.source = source
        self.client.consumers[self] = None
        for gate in self._gates():
            gate.consumers[self] = self.delivered

    def leave(self) -> None:
        self.source = None
        del self.client.consumers[self]
        for gate in self._gates():
            del gate.consumers[self]

    def hold(self, lease: Lease) -> None:
        self.leases[lease] = None
        if self.window is not None:
            self.window.used += 1

    def let_go(self, lease: Lease) -> None:
        del self.leases[lease]
        if not self.leases:
            self.leases.clear()  # an emptied table keeps its size otherwise
        window = self.window
        if window is not None:
            window.used -= 1
            if window.used + 1 == window.limit:
                window.wake()

    def _gates(self) -> list[Gate]:
        gates = [] if self.gate is _ALWAYS_OPEN else [self.gate]
        return gates if self.window is None else [*gates, self.window]
