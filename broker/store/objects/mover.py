"""Uploads logs' entries: records the intent, makes the object, and then commits the pointers.

The intent is a place in the queue of garbage, which the pointers' commit takes back. So whatever
happens in between, an object is either pointed to or going to be deleted.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Final

from msgspec.structs import replace

from broker.store.changes import Append, Change, Entry, EntryView, Put
from broker.store.interface import BULK_BYTES, StoreError
from broker.store.objects import layout, records
from broker.store.objects.bucket import Bucket, Piece
from broker.store.objects.cache import LARGE_BYTES
from broker.store.objects.layout import Entries, Extent
from broker.store.objects.ledger import Job, Ledger, LogState, Wait
from broker.store.objects.ownership import Ownership
from broker.store.objects.requests import PUT
from broker.store.tier import POINTERS, Viewable
from broker.time import Future, run

# A round takes no more than so many objects of one log, so that the others do not wait for it.
OBJECTS_A_LOG: Final = 16
# So many logs are read at once, as the store can then read neighbours with one system call...
LOGS_AT_ONCE: Final = 16
# ...or fewer, once they are expected to bring an object to this many times `object_bytes`.
OVERFILL: Final = 2


class Goal:
    """What a round is to upload of a log: up to its present end, in no more than so many runs."""

    def __init__(self, state: LogState, runs: int) -> None:
        self.state = state
        self.runs = runs
        self.edits = state.edits
        self.offset = state.next_upload
        self.stop = state.end
        self.expected = state.backlog  # about the bytes from `offset` to `stop`


class Run:
    """The entries of one log that are being gathered for an object."""

    def __init__(self, goal: Goal, limit: int) -> None:
        self.goal = goal
        self.entries: list[Entry | EntryView] = []
        self.size = 0
        self.open = True
        self._limit = limit

    @property
    def room(self) -> int:
        return self._limit - self.size

    def take(self, page: Entries) -> None:
        goal, entries = self.goal, self.entries
        page = [entry for entry in page if entry.base < goal.stop]
        if not page:
            if goal.offset == goal.state.next_upload:
                goal.state.examined = goal.stop  # the rest has been dropped
            goal.offset = goal.stop
        for entry in page:
            too_wide = bool(entries) and entry.end - entries[0].base > layout.MOST_OFFSETS
            if self.room <= 0 or too_wide:
                self.open = False
                break
            entries.append(entry)
            goal.offset = entry.end
            goal.expected -= len(entry.data)
            self.size += len(entry.data) + layout.ROW.size
        self.open = self.open and goal.offset < goal.stop and self.room > 0


class Upload:
    def __init__(self) -> None:
        self.goals: list[Goal] = []
        self.runs: list[tuple[int, Entries]] = []
        self.size = 0
        self.name = ""
        self.intent = b""
        self.extents: list[Extent] = []
        self.stored = self.doubtful = self.used = False
        self._pieces: list[Piece] = []

    def put(self, bucket: Bucket) -> int:
        """Runs off the loop. A second attempt sends the same bytes under the same name."""
        if not self._pieces:
            self._pieces, self.extents = layout.encode(self.name, self.runs)
            self.runs = []
        bucket.put(self.name, self._pieces)
        size, self._pieces = sum(map(len, self._pieces)), []
        return size


class Mover:
    def __init__(self, ledger: Ledger, ownership: Ownership) -> None:
        self.waiting: dict[LogState, int] = {}  # the logs with a backlog, and since when
        self.job = Job(ledger, "move records to the object store")
        self.began = 0  # when the last round did
        self.intents: dict[bytes, None] = {}  # of the uploads that have yet to commit pointers
        self.on_pointers: Callable[[LogState], None] = lambda _: None
        self._ledger = ledger
        self._context = ledger.context
        self._ownership = ownership
        self._viewable = ledger.base if isinstance(ledger.base, Viewable) else None
        self._uploads: deque[Upload] = deque()
        self._drained: Callable[[None], None] | None = None

    def review(self) -> None:
        """Start a round of uploads if one is due."""
        if not self.waiting or not self.job.free or not self._may_be_due():
            return
        context, sizes = self._context, self._context.sizes
        self.waiting = {
            state: since
            for state, since in self.waiting.items()
            if state.retention is not None and state.next_upload < state.appended
        }
        backlogs = {state: state.backlog for state in self.waiting if state.next_upload < state.end}
        if not backlogs:
            return
        if self._plenty(len(backlogs), sum(backlogs.values())) or self._pressed():
            runs = dict.fromkeys(backlogs, OBJECTS_A_LOG)
        else:
            runs = {state: size // sizes.object_bytes for state, size in backlogs.items()}
        # Small extents can share a GET only if no large one lies between them.
        order = sorted(runs, key=lambda state: (backlogs[state] >= LARGE_BYTES, state.id))
        goals = [Goal(state, min(runs[state], OBJECTS_A_LOG)) for state in order if runs[state]]
        if goals:
            self.began = context.clock.now()
            self.job.start(self._round(deque(goals)))

    def _plenty(self, logs: int, backlog: int) -> bool:
        """Whether several logs have enough between them to share objects."""
        sizes = self._context.sizes
        enough = min(max(sizes.object_bytes, sizes.extent_bytes * logs), sizes.round_bytes)
        return logs > 1 and backlog >= enough

    def _pressed(self) -> bool:
        """Whether the backlog can wait no longer for objects to fill."""
        context = self._context
        waited = context.clock.now() + context.sizes.tick_ms - min(self.waiting.values())
        return context.urgent or waited >= context.settings.object_store_flush_ms

    def _may_be_due(self) -> bool:
        """Spares thousands of quiet logs a look at each tick."""
        backlogs = self._ledger.backlogs
        return (
            self._plenty(len(backlogs), self._ledger.backlog)
            or max(backlogs.values(), default=0) >= self._context.sizes.object_bytes
            or self._pressed()
        )

    async def _round(self, goals: deque[Goal]) -> None:
        """Raises the error of any log that could not be read, once the others have moved."""
        failures: list[StoreError] = []
        while goals:
            await Future[None](partial(self._context.acquire_upload, self._ledger))
            self._ship(await self._fill(goals, failures))
        if self.intents:
            await Future[None](partial(setattr, self, "_drained"))
        if failures:
            raise failures[-1]

    async def _fill(self, goals: deque[Goal], failures: list[StoreError]) -> Upload:
        """Gather an object from the first goals, and put back those that need another."""
        upload, taken, unmet = Upload(), list[Run](), list[Goal]()
        while goals and not unmet and upload.size < self._context.sizes.object_bytes:
            runs = self._next_runs(goals, upload.size)
            await self._gather(runs, upload.size, failures)
            for each in runs:
                goal = each.goal
                goal.runs -= 1
                if each.entries:
                    taken.append(each)
                    upload.size += each.size
                if goal.offset < goal.stop and goal.runs > 0:
                    unmet.append(goal)
                elif goal.offset >= goal.stop and goal.state in self.waiting:
                    self.waiting[goal.state] = self.began
        goals.extendleft(reversed(unmet))
        taken.sort(key=lambda each: each.goal.state.id)
        upload.goals = [each.goal for each in taken]
        upload.runs = [(each.goal.state.id, each.entries) for each in taken]
        return upload

    def _next_runs(self, goals: deque[Goal], size: int) -> list[Run]:
        """Take the goals that are to be read together, for an object that has this much."""
        runs: list[Run] = []
        limit = self._context.sizes.object_bytes
        while goals and len(runs) < LOGS_AT_ONCE and size < OVERFILL * limit:
            runs.append(Run(goals.popleft(), limit))
            size += min(runs[-1].goal.expected, limit)
        return runs

    async def _gather(self, runs: list[Run], size: int, failures: list[StoreError]) -> None:
        """Read for an object that has this much. It stops early at far more than was expected."""
        most = (OVERFILL + 1) * self._context.sizes.object_bytes
        page_bytes = min(BULK_BYTES, self._context.sizes.object_bytes)
        while (room := most - size - sum([each.size for each in runs])) > 0:
            await self._ledger.pause()
            reading = [each for each in runs if each.open][: ceil(room / page_bytes)]
            if not reading:
                return
            pages = await self._pages(reading, page_bytes, max(page_bytes, room // len(reading)))
            for each, page in zip(reading, pages, strict=True):
                if isinstance(page, StoreError):
                    failures.append(page)
                    each.open, each.goal.runs = False, 0
                else:
                    each.take(page)

    async def _pages(self, runs: list[Run], size: int, share: int) -> list[Entries | StoreError]:
        """The next entries of each run: from memory, or else from the base store.

        A view brings nothing that is not wanted, so it may take up to the run's `share`.
        """
        pages: dict[Run, Entries | StoreError] = {}
        for each in runs:
            recent = each.goal.state.recent
            if recent is not None and (page := recent(each.goal.offset, size)):
                pages[each] = page

        def read_rest(done: Callable[[None], None]) -> None:
            def answered(asker: Run, page: Entries | StoreError) -> None:
                pages[asker] = page
                if len(pages) == len(runs):
                    done(None)

            for each in [each for each in runs if each not in pages]:
                goal, log, answer = each.goal, each.goal.state.id, partial(answered, each)
                if self._viewable is None:
                    self._ledger.base.read(log, goal.offset, size, answer)
                else:
                    self._viewable.view(log, goal.offset, goal.stop, share, each.room, answer)

        if len(pages) < len(runs):
            await Future(read_rest)
        return [pages[each] for each in runs]

    def _ship(self, upload: Upload) -> None:
        if upload.runs:
            self._uploads.append(upload)
            run(self._store(upload), lambda _: None)
        else:
            self._context.release_upload(self._ledger)

    async def _store(self, upload: Upload) -> None:
        ledger = self._ledger
        upload.name, claim = self._ownership.new_name()
        intent = records.garbage(upload.name, ledger.clock.now(), doubtful=True)
        upload.intent = intent.key
        self.intents[intent.key] = None
        await ledger.commit([*claim, intent], Wait.PATIENTLY)
        size, upload.doubtful = await ledger.insist(PUT, upload.put)
        self._context.requests.uploaded_bytes += size
        self._context.release_upload(ledger)
        upload.stored = True
        while self._uploads and self._uploads[0].stored:  # a log's pointers go in order
            done = self._uploads.popleft()
            ledger.write(self._pointers(done), partial(self._pointed, done), Wait.PATIENTLY)

    def _pointers(self, upload: Upload) -> list[Change]:
        changes: list[Change] = []
        for goal, extent in zip(upload.goals, upload.extents, strict=True):
            state, record = goal.state, goal.state.record
            if state.edits == goal.edits and extent.end > record.start:
                pointer = replace(extent, before=record.total).pointer()
                changes.append(Append(state.id | POINTERS, pointer))
                settled = record.settled and extent.base >= record.start
                total = record.total + extent.size
                self._ledger.update(state, uploaded=extent.end, total=total, settled=settled)
        if changes:  # otherwise the intent stands, and the object is deleted
            upload.used, used = True, records.ObjectRecord(len(changes), upload.doubtful)
            changes += records.put(records.object_key(upload.name), used), Put(upload.intent, None)
        return changes

    def _pointed(self, upload: Upload, error: StoreError | None) -> None:
        if error is not None:
            return
        del self.intents[upload.intent]
        self._ownership.in_use()
        if not upload.used:
            self._ownership.queued(records.read_garbage(upload.intent)[0])
        for goal in upload.goals:
            self.on_pointers(goal.state)
        if not self.intents and self._drained is not None:
            drained, self._drained = self._drained, None
            drained(None)
