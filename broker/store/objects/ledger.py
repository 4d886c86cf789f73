"""A shard's records of its objects, and the one queue in which all its commits wait.

A record changes in memory as its change joins the queue, so the two have the same order. After a
failed commit nothing more is done: only opening the shard again tells what was stored.
"""

import logging
from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from typing import Any, Final, TypeVar

from msgspec.structs import replace

from broker.settings import KB
from broker.store.changes import Change, Entry, Put
from broker.store.interface import Pairs, ShardStore, Span, StoreError
from broker.store.objects import records
from broker.store.objects.bucket import Bucket, BucketError
from broker.store.objects.context import Context
from broker.store.objects.layout import Extent, extent_of
from broker.store.objects.records import LogRecord
from broker.store.objects.requests import Action
from broker.store.tier import POINTERS, LocalRetention, Placement, Recent
from broker.time import Future, Task, Timer, run

logger = logging.getLogger("triwire.objects")

T = TypeVar("T")
Done = Callable[[StoreError | None], None]

POINTER_PAGE_BYTES: Final = 32 * KB
FIRST_BACKOFF_MS: Final = 200
PATIENCE_MS: Final = 25  # for a commit of the core's to share a sync with


class Wait(Enum):
    """How long changes wait for the core's to join them in a commit."""

    NO = "not at all"
    TURN = "one turn of the loop"
    PATIENTLY = "up to `PATIENCE_MS`, if records are being appended"


class LogState:
    def __init__(self, id: int, record: LogRecord, span: Span) -> None:
        if span.start > record.uploaded:  # it may have been trimmed with no object store
            record = replace(record, start=max(record.start, span.start))
        self.id = id
        self.record = record  # with every change in the queue
        self.durable = record  # as of the last commit, as are the next two
        self.end = span.end
        self.local = span.size
        self.appended = span.end  # its end, with every change in the queue
        self.retention: LocalRetention | None = None
        self.recent: Recent | None = None
        self.edits = 0  # when this changes, what has been read for an upload is void
        self.examined = 0  # nothing below this offset is left to upload
        self.release_at = 0  # none of its local copies is too old before this time
        self.movable = 0  # its part of the ledger's

    @property
    def next_upload(self) -> int:
        return max(self.record.uploaded, self.record.start, self.examined)

    @property
    def backlog(self) -> int:
        record = self.durable
        if self.retention is None or self.end <= max(record.uploaded, record.start):
            return 0
        return max(0, self.local - record.total + max(record.freed, record.trimmed))

    @property
    def has_copies(self) -> bool:
        """Whether any entry is both local and in an object."""
        return max(self.record.released, self.record.start) < self.durable.uploaded

    def needs(self, extent: Extent) -> bool:
        return extent.end > self.record.start

    def is_cold(self, offset: int) -> bool:
        return max(offset, self.record.start) < self.record.released

    def placement(self) -> Placement:
        record = self.durable
        remote = record.total - record.trimmed
        return Placement(self.local, remote, self.backlog, record.released, record.uploaded)


class Ledger:
    def __init__(self, base: ShardStore, context: Context) -> None:
        self.base = base
        self.context = context
        self.clock = context.clock
        self.closed = False
        self.failure: StoreError | None = None
        self.on_failure: Callable[[StoreError], None] = lambda _: None
        self.logs: dict[int, LogState] = {}
        self.unsettled: dict[LogState, None] = {}
        # Of the logs that are being moved: the bytes that wait, and all their local bytes.
        self.backlog = self.movable = 0
        self.backlogs: dict[LogState, int] = {}  # of each log that has one
        self._spans = base.logs()
        self._changes: list[Change] = []
        self._waiters: list[Done] = []
        self._touched: dict[LogState, None] = {}
        self._committing = False
        self._patience = Timer(self.clock, self._send)
        self._lulls: dict[Callable[[None], None], None] = {}
        for key, value in base.load(*records.under(records.LOGS)):
            id = int.from_bytes(key[len(records.LOGS) :], "big")
            state = self.add(id, records.decode(value, LogRecord))
            if not state.record.settled:
                self.unsettled[state] = None
        unexplained = {log ^ POINTERS: span for log, span in self._spans.items() if log & POINTERS}
        if any(span.size and log not in self.logs for log, span in unexplained.items()):
            raise StoreError("the records of a shard's objects are gone; restore a backup")

    @property
    def idle(self) -> bool:
        return not self._committing and not self._waiters

    def add(self, log: int, record: LogRecord) -> LogState:
        state = self.logs[log] = LogState(log, record, self._spans.pop(log, Span(0, 0, 0)))
        return state

    def recount(self, state: LogState) -> None:
        """A log's bytes or its storage class have changed."""
        backlog, movable = state.backlog, 0 if state.retention is None else state.local
        self.backlog += backlog - self.backlogs.pop(state, 0)
        self.movable += movable - state.movable
        state.movable = movable
        if backlog:
            self.backlogs[state] = backlog

    def touch(self, state: LogState) -> None:
        """The next commit changes this log."""
        self._touched[state] = None

    def update(self, state: LogState, **fields: Any) -> None:
        """Change a log's record, in the next commit."""
        state.record = replace(state.record, **fields)
        self._touched[state] = None
        if not state.record.settled:
            self.unsettled[state] = None

    def write(self, changes: Iterable[Change], done: Done, wait: Wait = Wait.TURN) -> None:
        self._changes += changes
        self._waiters.append(done)
        if wait is Wait.NO:
            self._send()
        elif wait is Wait.PATIENTLY and self.context.pacer.live:
            self._patience.by(self.clock.now() + PATIENCE_MS)
        else:
            self.clock.soon(self._send)

    def commit(self, changes: Iterable[Change] = (), wait: Wait = Wait.TURN) -> Future[None]:
        """Resumes once the changes are durable, and never if that fails."""
        return Future(
            lambda done: self.write(changes, lambda error: None if error else done(None), wait)
        )

    async def ask(self, question: Callable[[Callable[[T | StoreError], None]], None]) -> T:
        """Read from the base store. Raises `StoreError`."""
        answer = await Future[T | StoreError](question)
        if isinstance(answer, StoreError):
            raise answer
        return answer

    async def read(self, log: int, offset: int, max_bytes: int) -> list[Entry]:
        entries: list[Entry] = await self.ask(partial(self.base.read, log, offset, max_bytes))
        return entries

    async def lull(self, longest_ms: int) -> None:
        """Wait for the commit that is under way, if there is one and it is quick."""
        if self._committing:
            await Future[None](partial(self._await_lull, longest_ms))

    def pause(self) -> Future[None]:
        """Let the loop serve its sockets."""
        return Future(lambda done: self.clock.soon(self.guarded(partial(done, None))))

    async def extents(self, log: int, offset: int, size: int = POINTER_PAGE_BYTES) -> list[Extent]:
        """A page of a log's extents, from the first that ends after an offset."""
        pointers = await self.read(log | POINTERS, offset, size)
        return [extent_of(pointer) for pointer in pointers]

    async def scan(self, prefix: bytes, limit: int) -> Pairs:
        return await self.ask(partial(self.base.scan, *records.under(prefix), limit))

    def sleep(self, ms: int) -> Future[None]:
        return Future(lambda done: self.clock.after(ms, self.guarded(partial(done, None))))

    def request(self, kind: str, work: Callable[[Bucket], T]) -> Future[T | BucketError]:
        submit = partial(self.context.requests.submit, kind, work)
        return Future(lambda done: submit(lambda result: None if self.closed else done(result)))

    async def insist(self, kind: str, work: Callable[[Bucket], T]) -> tuple[T, bool]:
        """Repeat a request until it succeeds, and say whether any attempt failed."""
        pause_ms, failed = FIRST_BACKOFF_MS, False
        while isinstance(result := await self.request(kind, work), BucketError):
            await self.sleep(pause_ms)
            pause_ms, failed = min(2 * pause_ms, self.context.sizes.longest_backoff_ms), True
        return result, failed

    def guarded(self, action: Action) -> Action:
        return lambda: None if self.closed else action()

    def close(self) -> None:
        self.closed = True
        self._patience.close()
        self._changes, self._waiters = [], []
        self.context.forget(self)
        self.base.close()

    def _send(self) -> None:
        if self._committing or self.closed or not self._waiters:
            return
        changes, waiters, touched = self._changes, self._waiters, self._touched
        self._changes, self._waiters, self._touched = [], [], {}
        for state in touched:
            record = state.record
            if record is not state.durable and record.uploaded:
                key = records.log_key(state.id)
                gone = record.deleted and record.settled
                changes.append(Put(key, None) if gone else records.put(key, record))
        sent = [(state, state.record, state.appended) for state in touched]
        self._committing = True
        self._patience.cancel()
        self.base.commit(changes, partial(self._committed, sent, waiters))

    def _committed(
        self,
        sent: list[tuple[LogState, LogRecord, int]],
        waiters: list[Done],
        error: StoreError | None,
    ) -> None:
        if error is not None:
            waiters += self._waiters
            self.failure = error
            self.close()
            for done in waiters:
                done(error)
            self.on_failure(error)
            return
        for state, record, end in sent:
            state.durable, state.end, state.local = record, end, self.base.size(state.id)
            self.recount(state)
            if record.deleted and record.settled:
                self.logs.pop(state.id, None)
        self._committing = False
        for done in waiters:
            if not self.closed:
                done(None)
        if self._waiters:
            self.clock.soon(self._send)
        for wake in self._lulls:
            self.clock.soon(partial(self._end_lull, wake))

    def _await_lull(self, longest_ms: int, wake: Callable[[None], None]) -> None:
        self._lulls[wake] = None
        self.clock.after(longest_ms, partial(self._end_lull, wake))

    def _end_lull(self, wake: Callable[[None], None]) -> None:
        if wake in self._lulls and not self.closed:
            del self._lulls[wake]
            wake(None)


class Job:
    """Runs one task at a time in the background, and rests after one that has failed."""

    def __init__(self, ledger: Ledger, doing: str) -> None:
        self.running = False
        self.trouble = ""  # why the last task failed
        self._ledger = ledger
        self._doing = doing
        self._rest_until = 0

    @property
    def free(self) -> bool:
        return not self.running and self._ledger.clock.now() >= self._rest_until

    def start(self, task: Task[None]) -> None:
        self.running = True
        run(self._attempt(task), lambda _: None)

    async def _attempt(self, task: Task[None]) -> None:
        trouble = ""
        try:
            await task
        except StoreError as error:
            trouble = f"cannot {self._doing}: {error}"
            if trouble != self.trouble:
                logger.error("%s", trouble)
        except Exception:
            trouble = f"cannot {self._doing}: an internal error"
            logger.exception("%s", trouble)
        if trouble:
            self._rest_until = (
                self._ledger.clock.now() + self._ledger.context.sizes.longest_backoff_ms
            )
        self.running, self.trouble = False, trouble
