"""Paces work that has no socket to pause: the broker's own copying, and decoding for readers."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final

from broker.shard.journal import Action, Journal, Semaphore
from broker.shard.log import Log
from broker.store import Entry, Pairs
from broker.time import TurnBudget

# At most this many throttled reads of the store are under way at once.
READS: Final = 8
# Each kilobyte of a body counts as one more copy, up to the size from which it is not copied.
_COPIED_KILOBYTES: Final = 16


class Throttle:
    """Runs jobs in order, up to `limit` units of work a turn.

    If the jobs write, they also wait while the open commit is flooded.
    """

    def __init__(self, journal: Journal, limit: int, writes: bool) -> None:
        self._journal = journal
        self._budget = TurnBudget(limit)
        self._writes = writes
        self._spent = False
        self._waiting: deque[Action] = deque()
        self._reopening = False
        self._reads = Semaphore(READS)

    @property
    def open(self) -> bool:
        return not (self._spent or (self._writes and self._journal.flooded))

    @property
    def would_wait(self) -> bool:
        """Whether `run` would put work off."""
        return bool(self._waiting) or not self.open

    def spend(self, copies: int, size: int, paced: int) -> None:
        """Count copies of a body of `size` bytes. `paced` is the journal's, from before them."""
        self._journal.unpaced = self._journal.size - paced
        self.count(copies * (1 + min(size >> 10, _COPIED_KILOBYTES)))

    def count(self, work: int) -> None:
        if self._budget.spend(work):
            self._spent = True
            self._reopen_later()

    def run(self, work: Action) -> None:
        """Do work now if it may be done, and otherwise in its turn."""
        if self.would_wait:
            self.defer(work)
        else:
            work()

    def defer(self, work: Action) -> None:
        """Do work in a later turn, after that which is waiting already."""
        self._waiting.append(work)
        self._reopen_later()

    def scan(self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs], None]) -> None:
        """As `Journal.scan`, once there is room for the copies that the page will cause."""
        scan = partial(self._journal.scan, start, stop, limit, self._reads.releasing(done))
        self._reads.acquire(partial(self.run, scan))

    def read(self, log: Log, offset: int, done: Callable[[list[Entry]], None]) -> None:
        """As `scan`, for the one entry of a log that holds or follows an offset."""
        fetched = self._reads.releasing(done)
        read = partial(log.read, offset, 1, lambda entries, _: fetched(entries))
        self._reads.acquire(partial(self.run, read))

    def _reopen_later(self) -> None:
        if not self._reopening:
            self._reopening = True
            if self._writes and self._journal.flooded:
                self._journal.when_durable(partial(self._journal.soon, self._reopen))
            else:
                self._journal.soon(self._reopen)

    def _reopen(self) -> None:
        self._spent = False
        self._budget.begin()
        try:
            for _ in range(len(self._waiting)):
                if not self.open:
                    break
                self.count(1)
                self._waiting.popleft()()
        finally:  # one fault must not strand the rest
            self._reopening = False
            if self._waiting or self._spent:
                self._reopen_later()
