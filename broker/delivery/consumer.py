"""A consumer, which is limited by its own prefetch, its channel's prefetch and its socket."""

from __future__ import annotations

import logging
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Final

from broker.access import Caller
from broker.delivery.prefetch import PrefetchWindow
from broker.delivery.settlement import requeue_all
from broker.errors import BrokerError, Denied, Unavailable
from broker.memory import MemoryBudget

if TYPE_CHECKING:
    from broker.delivery.delivery import Delivery
    from broker.delivery.dispatcher import Dispatcher

log = logging.getLogger("triwire.delivery")

UNLIMITED: Final = 1 << 60


class Acks(Enum):
    """Which deliveries wait for an acknowledgement."""

    ALL = "all"
    NONE = "none"
    BY_QOS = "those above QoS 0"


_ALWAYS_OPEN: Final = PrefetchWindow()


class Consumer:
    """Set its attributes, then give it to `Dispatcher.attach` or `Dispatcher.take`.

    With no `deliver` it only pulls. After raising `prefetch` or clearing `paused`, call `wake`.
    """

    def __init__(
        self,
        client: Caller,
        name: str,
        deliver: Callable[[Delivery], None] | None = None,
        socket_window: PrefetchWindow = _ALWAYS_OPEN,
    ) -> None:
        self.client = client
        self.name = name
        self.deliver = deliver
        self.socket_window = socket_window  # its connection's
        self.window: PrefetchWindow | None = None  # its channel's
        self.acks = Acks.ALL
        self.prefetch = 0  # 0 is no limit
        self.paused = False
        self.priority = 0
        self.exclusive = False  # no other consumer may attach to its queue
        self.ack_timeout_ms = 0  # applies if the queue or group sets none
        self.on_cancel: Callable[[BrokerError], None] | None = None
        self.dispatcher: Dispatcher | None = None  # while attached
        self.deliveries: dict[Delivery, None] = {}
        self.delivered = 0
        self._memory: MemoryBudget = client.shard.memory

    def room(self) -> int:
        """How many more deliveries it would accept now."""
        if self.paused or not self.socket_window.admits(self) or self.deliver is None:
            return 0
        room = UNLIMITED
        limited = self.acks is not Acks.NONE
        if self.prefetch and limited:
            room = self.prefetch - len(self.deliveries)
        if self.holds_too_much(len(self.deliveries)):
            return 0
        window = self.window
        if window is not None:
            if not window.admits(self):
                return 0
            # As in RabbitMQ, a full window also stops consumers that never take a place in it.
            if window.limit and (limited or window.used >= window.limit):
                room = min(room, window.limit - window.used)
        return room

    def holds_too_much(self, held: int) -> bool:
        """Whether memory is too short to add to this many unacknowledged deliveries."""
        return self._memory.prefetch_capped(held) and self.acks is not Acks.NONE

    def wake(self) -> None:
        if self.dispatcher is not None:
            self.dispatcher.wake()

    def cancel(self) -> None:
        """Deliver nothing more. Its unacknowledged deliveries can still be acknowledged."""
        if self.dispatcher is not None:
            self.dispatcher.detach(self)

    def close(self) -> None:
        """Cancel, and requeue its unacknowledged messages. Each counts as delivered once more."""
        self.cancel()
        requeue_all(self.deliveries)

    def recheck(self) -> None:
        """Cancel it if its client has lost the right to read."""
        try:
            if self.dispatcher is not None:
                self.dispatcher.check_reader(self.client)
        except Denied as error:
            self.dismiss(error)

    def dismiss(self, error: BrokerError) -> None:
        """Cancel on the broker's initiative, and tell the adapter why."""
        self.cancel()
        if self.on_cancel is not None:
            self.on_cancel(error)

    def fail(self) -> None:
        """`deliver` has raised. End this consumer's connection, and no other."""
        log.exception("internal error while delivering to %r", self.client.name)
        self.close()
        if self.client.drop is not None:
            self.client.drop(Unavailable("an internal error ended this connection; see the log"))

    def join(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.client.consumers[self] = None
        for window in self._windows():
            window.consumers[self] = self.delivered

    def leave(self) -> None:
        self.dispatcher = None
        del self.client.consumers[self]
        for window in self._windows():
            del window.consumers[self]

    def add_unacked(self, delivery: Delivery) -> None:
        self.deliveries[delivery] = None
        if self.window is not None:
            self.window.used += 1

    def remove_unacked(self, delivery: Delivery) -> None:
        del self.deliveries[delivery]
        if not (self.deliveries or delivery.cursor.dispatcher.ready):
            self.deliveries.clear()  # an idle, emptied table keeps its size otherwise
        window = self.window
        if window is not None:
            window.used -= 1
            if window.used + 1 == window.limit:
                window.wake()

    def _windows(self) -> list[PrefetchWindow]:
        windows = [] if self.socket_window is _ALWAYS_OPEN else [self.socket_window]
        return windows if self.window is None else [*windows, self.window]
