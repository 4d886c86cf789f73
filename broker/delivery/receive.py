"""One request of a consumer that pulls, such as `basic.get` or a long poll."""

from __future__ import annotations

from collections.abc import Callable

from broker.alarm import Alarm
from broker.delivery.consumer import Consumer
from broker.delivery.lease import Lease
from broker.delivery.source import Source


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
        source = self._source
        leases = source.take_together(self._consumer, self._count)
        if leases or source.closed or not (self._patient or source.stalled()):
            self.cancel()
            self._done(leases)
        else:
            source.watch(self._again)
