"""How many retained messages there are, and how large. Only a pass over the store can tell."""

from collections.abc import Callable
from typing import Final

from broker.retained.messages import RETAINED_END, RETAINED_HEAD, Retained, next_page, unpacked
from broker.store import Pairs
from broker.time import Clock

# After a pass, one that nobody waits for is put off for so many times as long as that took.
REST_FACTOR: Final = 20


class RetainedCount:
    def __init__(self, retained: Retained, clock: Clock) -> None:
        self._retained = retained
        self._clock = clock
        self._count = 0
        self._size = 0
        self._changes = -1  # how many changes the totals are sure to include
        self._rested_at = 0
        self._waiting: list[Callable[[int], None]] = []

    def count(self, done: Callable[[int], None]) -> None:
        """Answers at once if nothing has changed since the last pass."""
        if self._changes == self._retained.changes:
            done(self._count)
            return
        self._waiting.append(done)
        if len(self._waiting) == 1:
            self._tally(self._retained.changes, self._clock.now(), RETAINED_HEAD, 0, 0)

    def stored_bytes(self) -> int:
        """As of the last pass. Asking is what keeps it up to date."""
        if not self._waiting and self._clock.now() >= self._rested_at:
            self.count(lambda _: None)
        return self._size

    def _tally(self, changes: int, began: int, start: bytes, count: int, size: int) -> None:
        def scanned(pairs: Pairs) -> None:
            total = size + sum(len(value) + _elsewhere(value) for _, value in pairs)
            if (following := next_page(pairs)) is not None:
                self._tally(changes, began, following, count + len(pairs), total)
                return
            now = self._clock.now()
            self._count, self._size, self._changes = count + len(pairs), total, changes
            self._rested_at = now + (now - began) * REST_FACTOR
            waiting, self._waiting = self._waiting, []
            for done in waiting:
                done(self._count)

        self._retained.scan(start, RETAINED_END, scanned)


def _elsewhere(head: bytes) -> int:
    """The size of a payload that is stored apart from its head."""
    envelope = unpacked(head)
    return 0 if envelope.data else envelope.size
