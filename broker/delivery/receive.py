"""One request of a consumer that pulls, such as `basic.get` or a long poll."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from broker.alarm import Alarm
from broker.delivery.consumer import Consumer
from broker.delivery.lease import Lease
from broker.delivery.source import Source

# An answer that is short of its count waits for so many more pages, until it is this large.
MORE_PAGES: Final = 32
ENOUGH_BYTES: Final = 4 * 1024 * 1024


class Receive:
    """Calls `done` once, perhaps from `start`: with leases, or with none when the wait is over.

    However short the wait, messages that are only waiting for the store are waited for.
    """

    def __init__(
        self, source: Source, consumer: Consumer, count: int, done: Callable[[list[Lease]], None]
    ) -> None:
        self._source = source
        self._consumer = consumer
        self._count = count
        self._done = done
        self._alarm: Alarm | None = None
        self._patient = False
        self._over = False
        self._leases: list[Lease] = []  # taken, while more are being read
        self._pages = 0
        self._again = self._attempt

    def start(self, wait_ms: int = 0) -> None:
        self._patient = wait_ms > 0
        self._attempt()
        if self._patient and not self._over:
            clock = self._source.space.clock
            self._alarm = Alarm(clock, self._give_up)
            self._alarm.at(clock.now() + wait_ms)

    def cancel(self) -> None:
        """Never call `done`."""
        self._over = True
        self._unwatch()
        if self._alarm is not None:
            self._alarm.cancel()
        while self._leases:
            self._source.undo(self._leases.pop())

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
        source, consumer = self._source, self._consumer
        leases = [lease for lease in self._leases if lease.held]
        if leases:
            leases += source.take(consumer, self._count - len(leases), leases[-1].cursor)
        else:
            leases = source.take_together(consumer, self._count)
        if not source.closed and self._waits(leases):
            self._leases = leases
            source.watch(self._again)
        else:
            self._leases = []
            self.cancel()
            self._done(leases)

    def _waits(self, leases: list[Lease]) -> bool:
        if not leases:
            return self._patient or self._source.stalled()
        last = leases[-1]
        if len(leases) == self._count or not (last.held and last.cursor.reading):
            return False
        self._pages += 1
        return self._pages <= MORE_PAGES and sum(lease.size for lease in leases) < ENOUGH_BYTES
