"""A shard of any store, with the older entries of some of its logs in objects."""

from collections import ChainMap
from collections.abc import Callable
from functools import partial
from typing import Final

from broker.settings import MB, SECOND
from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Replace, Trim
from broker.store.interface import Pairs, Seek, ShardStore, Span, StoreError
from broker.store.objects.collector import Collector
from broker.store.objects.context import Context
from broker.store.objects.direct import DirectWriter
from broker.store.objects.ledger import Done, Ledger, LogState, Wait
from broker.store.objects.mover import Mover
from broker.store.objects.ownership import Ownership
from broker.store.objects.reader import Reader
from broker.store.objects.records import LogRecord
from broker.store.objects.requests import PUT
from broker.store.objects.trimming import Releaser, Settler
from broker.store.tier import (
    END_OF_KEYS,
    POINTERS,
    TIER_KEYS,
    LocalRetention,
    Placement,
    Recent,
    RemoteError,
)

# While the disk is nearly low and objects are making room, a shard takes only this much a second.
BRAKED_RATE: Final = 4 * MB
BRAKE_STEP_MS: Final = 20
EDITS: Final = (Drop, Replace)
# Local copies go when a round of uploads ends, so that whole segments die and none is cleaned,
# unless it takes longer than this.
LONG_ROUND_MS: Final = 10 * SECOND


class TieredShard:
    """Is both the `ShardStore` and its `Tier`. `on_growth` hears of the bytes that are appended."""

    def __init__(
        self, name: str, base: ShardStore, context: Context, on_growth: Callable[[int], None]
    ) -> None:
        self._base = base
        self._context = context
        self._on_growth = on_growth
        self.ledger = ledger = Ledger(base, context)
        self._logs = ledger.logs
        self._reader = Reader(ledger)
        self._ownership = Ownership(ledger, name)
        self._mover = Mover(ledger, self._ownership)
        self._releaser = Releaser(ledger)
        self._settler = Settler(ledger, self._reader, self._ownership)
        self._direct = DirectWriter(ledger, self._ownership, self._mover)
        intents = ChainMap(self._mover.intents, self._direct.intents)
        self._collector = Collector(ledger, self._ownership, intents)
        self._mover.on_pointers = self._releaser.note
        self._jobs = [self._mover.job, self._releaser.job, self._settler.job, self._collector.job]
        self._when_tidy: Callable[[int | None], None] | None = None

    @property
    def tier(self) -> "TieredShard":
        return self

    @property
    def epoch(self) -> int:
        return self._base.epoch

    @property
    def busy(self) -> bool:
        """Whether it has work of its own under way."""
        return not self.ledger.idle or any(job.running for job in self._jobs)

    @property
    def pacing(self) -> bool:
        return self._context.pacer.pacing

    @property
    def trouble(self) -> str:
        return next((job.trouble for job in self._jobs if job.trouble), "")

    def logs(self) -> dict[int, Span]:
        spans = {log: span for log, span in self._base.logs().items() if not log & POINTERS}
        for log, state in self._logs.items():
            if log in spans and state.durable.start < state.durable.released:
                spans[log] = Span(state.durable.start, spans[log].end, self.size(log))
        return spans

    def load(self, start: bytes, stop: bytes) -> Pairs:
        return self._base.load(start, min(stop, TIER_KEYS))

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        self._base.scan(start, min(stop, TIER_KEYS), limit, done)

    def size(self, log: int) -> int:
        state = self._logs.get(log)
        return self._base.size(log) if state is None else state.local + state.durable.remote_only

    def commit(self, changes: list[Change], done: Done) -> None:
        if appended := sum([len(each.entry.data) for each in changes if isinstance(each, Append)]):
            self._context.pacer.appended(appended)
        if self._direct.logs and self.ledger.failure is None:
            self._direct.write(changes, lambda rest, own: self._commit(rest, done, own))
        elif self._context.braking and not self._context.requests.trouble(PUT):
            appends = (
                each for each in changes if isinstance(each, Append) and each.log in self._logs
            )
            wait_ms = sum(len(each.entry.data) for each in appends) * SECOND // BRAKED_RATE
            self._brake(changes, done, self._context.clock.now() + min(wait_ms, SECOND))
        else:
            self._commit(changes, done)

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        state = self._logs.get(log)
        if state is None:
            self._base.read(log, offset, max_bytes, done)
        else:
            self._reader.answer(self._reader.read(state, offset, max_bytes), done)

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        state = self._logs.get(log)
        if state is None:
            self._base.find(log, seek, value, start, done)
        else:
            self._reader.answer(self._reader.find(state, seek, value, start), done)

    def close(self) -> None:
        self.ledger.on_failure = lambda _: None
        self.ledger.close()

    def on_failure(self, failed: Callable[[StoreError], None]) -> None:
        self.ledger.on_failure = failed

    def keep(self, log: int, local: LocalRetention | None, recent: Recent | None = None) -> None:
        state = self._logs.get(log) or self.ledger.add(log, LogRecord())
        if local is None:
            state.edits += 1
        elif state.next_upload < state.appended:  # how long it has waited is not known
            self._mover.waiting.setdefault(state, 0)
        state.retention, state.recent = local, recent
        self.ledger.recount(state)
        self._releaser.note(state)
        self._direct.logs.pop(log, None)
        if local is not None and local.direct:
            self._direct.logs[log] = state

    def linger_ms(self, size: int) -> int:
        return self._direct.linger_ms(size)

    def placement(self, log: int) -> Placement | None:
        state = self._logs.get(log)
        return None if state is None else state.placement()

    def is_cold(self, log: int, offset: int) -> bool:
        state = self._logs.get(log)
        return state is not None and state.is_cold(offset)

    def ready(self, log: int, offset: int, wake: Callable[[], None]) -> bool:
        state = self._logs.get(log)
        return state is None or self._reader.ready(state, offset, wake)

    def fault(self, log: int, offset: int) -> RemoteError | None:
        state = self._logs.get(log)
        return None if state is None else self._reader.fault(state, offset)

    def arrival(self, log: int, offset: int, done: Callable[[int | StoreError], None]) -> None:
        self._reader.answer(self._reader.arrival(self._logs[log], offset), done)

    def when_tidy(self, done: Callable[[int | None], None]) -> None:
        self._when_tidy = done
        self._context.clock.soon(self.ledger.guarded(self.review))

    def review(self) -> None:
        """Start whatever work is due."""
        mover, context = self._mover, self._context
        if not mover.job.running or context.clock.now() - mover.began > LONG_ROUND_MS:
            self._releaser.review()
        mover.review()
        self._settler.review()
        self._collector.review()
        if self._when_tidy is not None and not self.busy and not self.ledger.unsettled:
            self._report_tidy(self._when_tidy)

    def _report_tidy(self, done: Callable[[int | None], None]) -> None:
        self._when_tidy, due = None, self._collector.due
        if due is not None:
            done(max(0, due - self._context.clock.now()))
        else:
            erase = [Erase(TIER_KEYS, END_OF_KEYS)]
            self.ledger.write(erase, lambda error: None if error else done(None))

    def _brake(self, changes: list[Change], done: Done, until: int) -> None:
        clock = self._context.clock
        if self._context.braking and clock.now() < until and not self.ledger.closed:
            wait_ms = min(BRAKE_STEP_MS, until - clock.now())
            clock.after(wait_ms, partial(self._brake, changes, done, until))
        elif not self.ledger.closed:  # a failure has been reported through `on_failure`
            self._commit(changes, done)

    def _commit(
        self, changes: list[Change], done: Done, own: Callable[[], list[Change]] = list
    ) -> None:
        """`own` gives the tier's changes that go first, in place of diskless appends."""
        ledger, logs, now = self.ledger, self._logs, self._context.clock.now()
        refusal = ledger.failure or self._refusal(changes)
        if refusal is not None:
            self._context.clock.soon(partial(done, refusal))
            return
        first, grown, edited = own(), 0, []
        for change in changes:
            state = logs.get(getattr(change, "log", -1))
            if state is None:
                continue
            ledger.touch(state)
            if isinstance(change, Append):
                state.appended = change.entry.end
                if state.retention is not None:
                    self._mover.waiting.setdefault(state, now)
                    grown += len(change.entry.data)
            elif isinstance(change, Trim):
                self._trim(state, change.start)
            elif isinstance(change, DeleteLog):
                self._delete(state)
            else:
                state.edits += 1
                edited.append(state)
        ledger.write([*first, *changes], partial(self._committed, grown, edited, done), Wait.NO)

    def _committed(
        self, grown: int, edited: list[LogState], done: Done, error: StoreError | None
    ) -> None:
        for state in edited:
            state.edits += 1  # a round that began meanwhile may have read the entries as they were
        done(error)
        if grown:
            self._on_growth(grown)

    def _refusal(self, changes: list[Change]) -> StoreError | None:
        deleted: set[int] = set()
        for change in changes:
            if isinstance(change, DeleteLog):
                deleted.add(change.log)
            elif isinstance(change, EDITS) and (state := self._logs.get(change.log)):
                offset = change.start if isinstance(change, Drop) else change.entry.base
                uploaded = 0 if change.log in deleted else state.record.uploaded
                if max(offset, state.record.start) < uploaded:
                    return StoreError(f"log {change.log} cannot change what is in an object")
        return None

    def _trim(self, state: LogState, start: int) -> None:
        record = state.record
        state.appended = max(state.appended, start)
        if start > record.start:
            settled = record.settled and record.start >= record.uploaded
            trimmed = record.total if start >= record.uploaded else record.trimmed
            self.ledger.update(state, start=start, trimmed=trimmed, settled=settled)

    def _delete(self, state: LogState) -> None:
        self._trim(state, state.appended)
        state.retention = state.recent = None
        self._direct.logs.pop(state.id, None)
        state.edits += 1
        self.ledger.update(state, deleted=True, settled=not state.record.uploaded)
