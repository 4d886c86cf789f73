"""The times that one source waits for: ack timeouts, retries, and the expiry of its head."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Final

from broker.alarm import Alarm
from broker.clock import Clock
from broker.delivery.lease import Lease, Stage

# So many are dealt with in a few milliseconds. More that are due wait for the next turn.
LAPSES_A_TURN: Final = 1000


class Deadlines:
    """Each time it rings, `rung` gets the held and the waiting leases whose time is up."""

    def __init__(self, clock: Clock, rung: Callable[[list[Lease]], None]) -> None:
        self._clock = clock
        self._rung = rung
        self._alarm = Alarm(clock, self._ring)
        self._heap: list[tuple[int, int, Lease]] = []
        self._serial = 0

    def add(self, lease: Lease, due: int, standing: int) -> None:
        """Set a lease's deadline. Ended ones are swept out once they outnumber the `standing`."""
        lease.due = due
        if len(self._heap) > 2 * standing + 64:
            self._heap = [entry for entry in self._heap if _stands(entry[0], entry[2])]
            heapify(self._heap)
        self._serial += 1
        heappush(self._heap, (due, self._serial, lease))
        self._alarm.by(due)

    def ring_by(self, due: int) -> None:
        self._alarm.by(due)

    def waiting(self) -> list[Lease]:
        return [lease for _, _, lease in self._heap if lease.stage is Stage.WAITING]

    def close(self) -> None:
        self._alarm.close()

    def _ring(self) -> None:
        now, heap = self._clock.now(), self._heap
        lapsed: dict[Lease, None] = {}
        while heap and heap[0][0] <= now and len(lapsed) < LAPSES_A_TURN:
            due, _, lease = heappop(heap)
            if _stands(due, lease):
                lapsed[lease] = None
        if heap:
            self._alarm.by(heap[0][0])
        self._rung(list(lapsed))


def _stands(due: int, lease: Lease) -> bool:
    return lease.due == due and (lease.stage is Stage.HELD or lease.stage is Stage.WAITING)
