"""The times that one source waits for: ack timeouts, retries, and the expiry of its head."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from broker.time import TURN_RECORDS, Clock, Timer

T = TypeVar("T")


class Deadlines(Generic[T]):
    """Calls `rung` with the items whose time is up, of those that `stands` still accepts."""

    def __init__(
        self, clock: Clock, stands: Callable[[int, T], bool], rung: Callable[[list[T]], None]
    ) -> None:
        self._stands = stands
        self._clock = clock
        self._rung = rung
        self._timer = Timer(clock, self._ring)
        self._heap: list[tuple[int, int, T]] = []
        self._serial = 0

    def add(self, item: T, due: int, standing: int) -> None:
        """Set an item's deadline. Ended ones are swept out once they outnumber the `standing`."""
        if len(self._heap) > 2 * standing + 64:
            self._heap = [entry for entry in self._heap if self._stands(entry[0], entry[2])]
            heapify(self._heap)
        self._serial += 1
        heappush(self._heap, (due, self._serial, item))
        self._timer.by(due)

    def ring_by(self, due: int) -> None:
        self._timer.by(due)

    def items(self) -> list[T]:
        return [item for _, _, item in self._heap]

    def close(self) -> None:
        self._timer.close()

    def _ring(self) -> None:
        now, heap = self._clock.now(), self._heap
        lapsed: dict[T, None] = {}
        while heap and heap[0][0] <= now and len(lapsed) < TURN_RECORDS:
            due, _, item = heappop(heap)
            if self._stands(due, item):
                lapsed[item] = None
        if heap:
            self._timer.by(heap[0][0])
        self._rung(list(lapsed))
