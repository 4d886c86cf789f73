"""Group commit: a shard's changes gather here, and go to the store one commit at a time."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Final, TypeVar

from broker.errors import BrokerError, Unavailable
from broker.shard.packing import Packer
from broker.store import Change, Erase, Pairs, Put, ShardStore, StoreError, Tier, tier_of
from broker.time import Clock, TimerHandle

log = logging.getLogger("triwire.journal")

T = TypeVar("T")
Action = Callable[[], None]

# Past this, publishers are no longer read until the open commit is durable.
CONGESTED_BYTES: Final = 4 * 1024 * 1024
# What a `before_commit` call counts for. All of them run in one turn, which must stay short.
WRITER_BYTES: Final = 2 * 1024
# Progress that no reply waits for rides along with the next commit, or goes alone after this.
UNHURRIED_MS: Final = 5
# A commit may grow by this much for each destination of a wide fan-out, and by this much at most.
# Otherwise one message would fill it, and every message would cost each destination an entry.
DESTINATION_BYTES: Final = 8 * 1024
FAN_OUT_BYTES: Final = 80 * 1024 * 1024
# The readers of more logs than this cannot all be served in the turn in which a commit ends.
WIDE_LOGS: Final = 1024
# Reads of logs that are under way at once. Each may bring a message of megabytes.
READS: Final = 8


class Semaphore:
    """Lets a fixed number of jobs run at once, and starts the others in order as those end."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._waiting: deque[Action] = deque()
        self._starting = False

    def acquire(self, start: Action) -> None:
        self._waiting.append(start)
        self._start_waiting()

    def release(self) -> None:
        self._free += 1
        self._start_waiting()

    def releasing(self, done: Callable[[T], None]) -> Callable[[T], None]:
        """Wrap a job's last callback, so that it releases the semaphore."""
        return lambda result: self._finish(done, result)

    def _finish(self, done: Callable[[T], None], result: T) -> None:
        try:
            done(result)
        finally:
            self.release()

    def _start_waiting(self) -> None:
        if self._starting:
            return  # a job has ended as it started, inside the loop below
        self._starting = True
        try:
            while self._waiting and self._free:
                self._free -= 1
                self._waiting.popleft()()
        finally:
            self._starting = False


class Journal:
    """Commits are numbered from 1. All changes made in one turn of the loop share a commit."""

    def __init__(
        self, store: ShardStore, clock: Clock, failed: Callable[[StoreError], None]
    ) -> None:
        self.store = store
        self.clock = clock
        self.durable = 0  # the last commit known to be on disk
        self.size = 0  # roughly, the bytes in the open commit
        self.unpaced = 0  # of those, the broker's own work, which has no publisher to hold back
        self.wide = False  # the last commit to be sealed wrote to very many logs
        self.closed = False
        self.close_watchers: dict[Action, None] = {}  # called in the turn after it closes or fails
        self.packer = Packer()
        self.copies = 0  # the running total of copies made of published messages
        self.reads = Semaphore(READS)
        self.reading = 0  # questions that the store has yet to answer
        self._limit = CONGESTED_BYTES
        self._failed = failed
        self._cause = "the store was closed"
        self._sealed = 0
        self._changes: list[Change] = []
        self._writers: list[Action] = []
        self._reveals: list[Action] = []
        self._open_waiters: list[Action] = []
        self._sealed_waiters: list[Action] = []
        self._wanted = False
        self._timer: TimerHandle | None = None
        self.tier: Tier | None = tier_of(store)
        if self.tier is not None:
            self.tier.on_failure(self._fail)

    @property
    def congested(self) -> bool:
        return self.size > self._limit

    @property
    def paced(self) -> int:
        """The bytes of the open commit that publishers can be held back for."""
        return self.size - self.unpaced

    @property
    def flooded(self) -> bool:
        """Whether the broker's own work should wait. It may keep up with the publishers."""
        return self.unpaced > self._limit + 2 * min(self.paced, 2 * CONGESTED_BYTES)

    @property
    def idle(self) -> bool:
        """Whether everything changed so far is durable."""
        return self._sealed == self.durable and not self._changes and not self._writers

    def make_room(self, size: int, destinations: int = 0) -> None:
        """Let the open commit grow for a body that must be in it, and for its destinations."""
        room = size + min(destinations * DESTINATION_BYTES, FAN_OUT_BYTES)
        self._limit = max(self._limit, CONGESTED_BYTES + room)

    def change(self, change: Change) -> None:
        self._changes.append(change)
        self.hurry()

    def put(self, key: bytes, value: bytes) -> None:
        self.size += len(key) + len(value)
        self.change(Put(key, value))

    def delete(self, key: bytes) -> None:
        self.change(Put(key, None))

    def erase(self, keys: tuple[bytes, bytes]) -> None:
        self.change(Erase(keys[0], keys[1]))

    def before_commit(self, write: Action) -> None:
        """Call `write` as the open commit is sealed, so that state changed often is put once.

        This alone does not hurry the commit.
        """
        self._writers.append(write)
        self.size += WRITER_BYTES
        if self._timer is None and not self._wanted:
            self._timer = self.clock.after(UNHURRIED_MS, self._overdue)

    def on_commit(self, reveal: Action) -> None:
        """Run `reveal` when the open commit is durable, ahead of the replies that wait for it."""
        self._reveals.append(reveal)

    def hurry(self) -> None:
        """Send the open commit after this turn, or as soon as the one before it is done."""
        if not self._wanted:
            self._wanted = True
            if self._sealed == self.durable:
                self.clock.soon(self._seal)

    def mark(self) -> int:
        """Return the number of the commit that makes every change so far durable."""
        if self._changes or self._writers:
            self.hurry()
            return self._sealed + 1
        return self._sealed

    def when_durable(self, action: Action) -> None:
        """Run an action once everything changed so far is on disk, at once if it is already.

        Waiting actions run in the order of asking. None runs after a failure: see `when_ended`.
        """
        self.when_marked(self.mark(), action)

    def when_ended(self, done: Callable[[BrokerError | None], None]) -> None:
        """As `when_durable`, but `done` is always called: with an error if the journal closes."""

        def failed() -> None:
            done(Unavailable(f"the change could not be stored: {self._cause}"))

        def durable() -> None:
            del self.close_watchers[failed]
            done(None)

        if self.closed:
            failed()
        else:
            self.close_watchers[failed] = None
            self.when_durable(durable)

    def when_marked(self, mark: int, action: Action) -> None:
        if self.closed:
            return
        if mark > self._sealed:
            self._open_waiters.append(action)
        elif mark > self.durable:
            self._sealed_waiters.append(action)
        else:
            action()

    def soon(self, action: Action) -> None:
        """Run an action after this turn, unless the shard has been closed by then."""
        self.clock.soon(lambda: None if self.closed else action())

    def load(self, keys: tuple[bytes, bytes]) -> Pairs:
        """Stored keys, for loading only: it may block."""
        return self.store.load(keys[0], keys[1])

    def get(self, key: bytes) -> bytes | None:
        """One stored key, for loading only."""
        found = self.store.load(key, key + b"\0")
        return found[0][1] if found else None

    def scan(self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs], None]) -> None:
        """Fetch a page of committed keys."""
        if not self.closed:
            self.store.scan(start, stop, limit, self.checked(done))

    def checked(self, done: Callable[[T], None]) -> Callable[[T | StoreError], None]:
        """A store callback that gives `done` a result, and fails the shard on an error."""
        self.reading += 1
        return lambda result: self._answered(done, result)

    def close(self) -> None:
        """Stop at once. What is not yet durable may be lost."""
        if not self.closed:
            self.closed = True
            if self._timer is not None:
                self._timer.cancel()
            self.store.close()
            for watcher in self.close_watchers:
                self.clock.soon(watcher)
            self.close_watchers.clear()

    def _answered(self, done: Callable[[T], None], result: T | StoreError) -> None:
        self.reading -= 1
        if isinstance(result, StoreError):
            self._fail(result)
        elif not self.closed:
            done(result)

    def _overdue(self) -> None:
        self._timer = None
        if self._writers:
            self.hurry()

    def _seal(self) -> None:
        if self.closed or self._sealed != self.durable or not self._wanted:
            return
        if self.tier is not None and (wait_ms := self.tier.linger_ms(self.size)):
            self.clock.after(wait_ms, self._seal)
            return
        try:
            while self._writers:
                writers, self._writers = self._writers, []
                for write in writers:
                    write()
        except Exception:
            log.exception("internal error while a commit was being sealed")
            self._fail(StoreError("an internal error left a commit incomplete"))
            return
        changes, self._changes = self._changes, []
        self.wide = len(self._reveals) > WIDE_LOGS
        self._sealed_waiters = self._reveals + self._open_waiters
        self._reveals, self._open_waiters = [], []
        self._sealed += 1
        self._wanted = False
        self.size = self.unpaced = 0
        self._limit = CONGESTED_BYTES
        self.packer.clear()
        if changes:
            self.store.commit(changes, self._committed)
        else:
            self._committed(None)

    def _committed(self, error: StoreError | None) -> None:
        if error is not None:
            self._fail(error)
            return
        self.durable = self._sealed
        waiters, self._sealed_waiters = self._sealed_waiters, []
        if self._wanted:
            self.clock.soon(self._seal)
        for action in waiters:
            try:
                if not self.closed:
                    action()
            except Exception:  # one client's fault must not leave the others unanswered
                log.exception("internal error after a commit")

    def _fail(self, error: StoreError) -> None:
        if not self.closed:
            self._cause = str(error)
            self.close()
            self._failed(error)
