"""One dispatcher's timers: ack timeouts, redelivery delays and the next message's expiry."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from broker.shard import Shard
from broker.time import TURN_RECORDS

T = TypeVar("T")


class Deadlines(Generic[T]):
    """Calls `on_due` with the items whose time is up, of those that `is_current` still accepts."""

    def __init__(
        self, shard: Shard, is_current: Callable[[int, T], bool], on_due: Callable[[list[T]], None]
    ) -> None:
        self._is_current = is_current
        self._clock = shard.clock
        self._on_due = on_due
        self._timer = shard.timer(self._fire)
        self._heap: list[tuple[int, int, T]] = []
        self._serial = 0

    def add(self, item: T, due: int, live: int) -> None:
        """Set an item's deadline. Stale entries are swept out once they outnumber the `live`."""
        if len(self._heap) > 2 * live + 64:
            self._heap = [entry for entry in self._heap if self._is_current(entry[0], entry[2])]
            heapify(self._heap)
        self._serial += 1
        heappush(self._heap, (due, self._serial, item))
        self._timer.by(due)

    def wake_by(self, due: int) -> None:
        self._timer.by(due)

    def items(self) -> list[T]:
        return [item for _, _, item in self._heap]

    def close(self) -> None:
        self._timer.close()

    def _fire(self) -> None:
        now, heap = self._clock.now(), self._heap
        expired: dict[T, None] = {}
        while heap and heap[0][0] <= now and len(expired) < TURN_RECORDS:
            due, _, item = heappop(heap)
            if self._is_current(due, item):
                expired[item] = None
        if heap:
            self._timer.by(heap[0][0])
        self._on_due(list(expired))
