"""One request of a consumer that pulls, such as `basic.get` or a long poll."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from broker.delivery.consumer import Consumer
from broker.delivery.delivery import Delivery
from broker.delivery.dispatcher import Dispatcher
from broker.time import Timer

# An answer that is short of its count waits for so many more pages, until it is this large.
MORE_PAGES: Final = 32
ENOUGH_BYTES: Final = 4 * 1024 * 1024


class Receive:
    """Calls `done` once, perhaps from `start`: with leases, or with none when the wait is over.

    However short the wait, messages that are only waiting for the store are waited for.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        consumer: Consumer,
        count: int,
        done: Callable[[list[Delivery]], None],
    ) -> None:
        self._source = dispatcher
        self._consumer = consumer
        self._count = count
        self._done = done
        self._timer: Timer | None = None
        self._patient = False
        self._over = False
        self._deliveries: list[Delivery] = []  # taken, while more are being read
        self._pages = 0
        self._again = self._attempt

    def start(self, wait_ms: int = 0) -> None:
        self._patient = wait_ms > 0
        self._attempt()
        if self._patient and not self._over:
            clock = self._source.shard.clock
            self._timer = Timer(clock, self._give_up)
            self._timer.at(clock.now() + wait_ms)

    def cancel(self) -> None:
        """Never call `done`."""
        self._over = True
        self._unwatch()
        if self._timer is not None:
            self._timer.cancel()
        while self._deliveries:
            self._source.undo(self._deliveries.pop())

    def _unwatch(self) -> None:
        if self._again in self._source.watchers:
            self._source.watchers.remove(self._again)

    def _give_up(self) -> None:
        self._patient = False
        self._unwatch()
        self._attempt()

    def _attempt(self) -> None:
        if self._over:
            return
        dispatcher, consumer = self._source, self._consumer
        deliveries = [delivery for delivery in self._deliveries if delivery.held]
        if deliveries:
            deliveries += dispatcher.take(
                consumer, self._count - len(deliveries), deliveries[-1].cursor
            )
        else:
            deliveries = dispatcher.take_together(consumer, self._count)
        if not dispatcher.closed and self._waits(deliveries):
            self._deliveries = deliveries
            dispatcher.watch(self._again)
        else:
            self._deliveries = []
            self.cancel()
            self._done(deliveries)

    def _waits(self, deliveries: list[Delivery]) -> bool:
        if not deliveries:
            return self._patient or self._source.stalled()
        last = deliveries[-1]
        if len(deliveries) == self._count or not (last.held and last.cursor.reading):
            return False
        self._pages += 1
        return (
            self._pages <= MORE_PAGES
            and sum(delivery.size for delivery in deliveries) < ENOUGH_BYTES
        )
