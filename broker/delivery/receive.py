"""One request of a consumer that pulls, such as `basic.get` or a long poll."""

from collections.abc import Callable
from typing import Final

from broker.delivery.consumer import Consumer
from broker.delivery.delivery import Delivery
from broker.delivery.dispatcher import Dispatcher
from broker.time import Timer

# A response that is short of its count waits for this many more pages, or until it is this large.
MORE_PAGES: Final = 32
ENOUGH_BYTES: Final = 4 * 1024 * 1024


class Receive:
    """Calls `done` once, perhaps from `start`: with deliveries, or with none when the wait is over.

    However short the wait, messages that are only waiting for the store are waited for.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        consumer: Consumer,
        count: int,
        done: Callable[[list[Delivery]], None],
    ) -> None:
        self._dispatcher = dispatcher
        self._consumer = consumer
        self._count = count
        self._done = done
        self._timer: Timer | None = None
        self._long_polling = False
        self._over = False
        self._deliveries: list[Delivery] = []  # taken, while more are being read
        self._pages = 0
        self._again = self._attempt

    def start(self, wait_ms: int = 0) -> None:
        self._long_polling = wait_ms > 0
        self._attempt()
        if self._long_polling and not self._over:
            clock = self._dispatcher.shard.clock
            self._timer = Timer(clock, self._give_up)
            self._timer.at(clock.now() + wait_ms)

    def cancel(self) -> None:
        """Never call `done`."""
        self._over = True
        self._unwatch()
        if self._timer is not None:
            self._timer.cancel()
        while self._deliveries:
            self._dispatcher.undo(self._deliveries.pop())

    def _unwatch(self) -> None:
        if self._again in self._dispatcher.watchers:
            self._dispatcher.watchers.remove(self._again)

    def _give_up(self) -> None:
        self._long_polling = False
        self._unwatch()
        self._attempt()

    def _attempt(self) -> None:
        if self._over:
            return
        dispatcher, consumer = self._dispatcher, self._consumer
        deliveries = [delivery for delivery in self._deliveries if delivery.held]
        if deliveries:
            wanted = self._count - len(deliveries)
            deliveries += dispatcher.take(consumer, wanted, deliveries[-1].cursor)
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
            return self._long_polling or self._dispatcher.stalled()
        last = deliveries[-1]
        if len(deliveries) == self._count or not (last.held and last.cursor.reading):
            return False
        self._pages += 1
        return self._pages <= MORE_PAGES and sum(each.size for each in deliveries) < ENOUGH_BYTES
