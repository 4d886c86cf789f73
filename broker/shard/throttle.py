"""Paces the work that the broker starts itself, which has no publisher to hold back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final

from broker.shard.journal import Action, Journal, Semaphore
from broker.shard.log import Log
from broker.shard.tasks import Pace
from broker.store import Entry, Pairs

# So many small copies take a few milliseconds.
COPIES_A_TURN: Final = 4096
# Reads of the store that are under way for such work, at once.
READS: Final = 8
# Each kilobyte of a body counts as one more copy, up to the size from which it is not copied.
_COPIED_KILOBYTES: Final = 16


class Throttle:
    """Lets work go on while this turn has time for more copies, and the open commit has room."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._copies = 0
        self._waiting: deque[Action] = deque()
        self._shut = False
        self._reads = Semaphore(READS)

    @property
    def open(self) -> bool:
        return self._copies < COPIES_A_TURN and not self._journal.flooded

    @property
    def would_wait(self) -> bool:
        """Whether `run` would put work off."""
        return bool(self._waiting) or not self.open

    def spend(self, copies: int, size: int, paced: int) -> None:
        """Count copies of a body of `size` bytes. `paced` is the journal's, from before them."""
        self._copies += copies * (1 + min(size >> 10, _COPIED_KILOBYTES))
        self._journal.unpaced = self._journal.size - paced
        if self._copies >= COPIES_A_TURN:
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
        if not self._shut:
            self._shut = True
            if self._journal.flooded:
                self._journal.when_durable(partial(self._journal.soon, self._reopen))
            else:
                self._journal.soon(self._reopen)

    def _reopen(self) -> None:
        self._copies = 0
        try:
            for _ in range(len(self._waiting)):
                if not self.open:
                    break
                self._copies += 1
                self._waiting.popleft()()
        finally:  # one fault must not strand the rest
            self._shut = False
            if self._waiting or self._copies >= COPIES_A_TURN:
                self._reopen_later()


class Turnstile:
    """Holds all the readers of a namespace together to a turn's worth of records, in order."""

    def __init__(self, journal: Journal) -> None:
        self.kept_bytes = 0  # roughly what the readers' unfinished pages take, decompressed
        self._journal = journal
        self._pace = Pace()
        self._waiting: deque[Callable[[], int]] = deque()
        self._shut = False

    def enter(self, work: Callable[[], int]) -> None:
        """Do work, now if there is room in this turn. It says how many records it took."""
        self._waiting.append(work)
        if not self._shut:
            self._admit()

    def _admit(self) -> None:
        self._shut, spent = True, False
        try:
            while self._waiting and not spent:
                spent = self._pace.due(self._waiting.popleft()())
        finally:  # one reader's fault must not strand the others
            self._shut = spent or bool(self._waiting)
            if self._shut:
                self._journal.soon(self._admit)
