"""Uploads logs' entries: records the intent, makes the object, and then commits the pointers.

The intent is a place in the queue of garbage, which the pointers' commit takes back. So whatever
happens in between, an object is either pointed to or going to be deleted.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from msgspec.structs import replace

from broker.store.changes import Append, Change, Entry, Put
from broker.store.interface import BULK_BYTES, StoreError
from broker.store.objects import layout, records
from broker.store.objects.bucket import Bucket
from broker.store.objects.layout import Extent
from broker.store.objects.ledger import Job, Ledger, LogState
from broker.store.objects.ownership import Ownership
from broker.store.objects.requests import PUT
from broker.store.tier import POINTERS
from broker.time import Future, run

# A round takes no more than so many objects of one log, so that the others do not wait for it.
OBJECTS_A_LOG: Final = 16


class Goal(NamedTuple):
    """What a round is to upload of a log: up to an offset, in no more than so many runs."""

    state: LogState
    stop: int
    runs: int
    edits: int


class Upload:
    def __init__(self) -> None:
        self.goals: list[Goal] = []
        self.runs: list[tuple[int, list[Entry]]] = []
        self.size = 0
        self.name = ""
        self.intent = b""
        self.extents: list[Extent] = []
        self.stored = self.doubtful = self.used = False
        self._pieces: list[bytes] = []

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
        self._looked_at = 0  # the backlog when every log was last looked at
        self._uploads: deque[Upload] = deque()
        self._drained: Callable[[None], None] | None = None

    def review(self) -> None:
        """Start a round of uploads if one is due."""
        if not self.waiting or not self.job.free or not self._may_be_due():
            return
        self._looked_at = self._ledger.backlog
        context, sizes = self._context, self._context.sizes
        self.waiting = {
            state: since
            for state, since in self.waiting.items()
            if state.retention is not None and state.next_upload < state.appended
        }
        backlogs = {state: state.backlog for state in self.waiting if state.next_upload < state.end}
        if not backlogs:
            return
        enough = min(max(sizes.object_bytes, sizes.extent_bytes * len(backlogs)), sizes.round_bytes)
        plenty = len(backlogs) > 1 and sum(backlogs.values()) >= enough
        if plenty or self._pressed():
            runs = dict.fromkeys(backlogs, OBJECTS_A_LOG)
        else:
            runs = {state: size // sizes.object_bytes for state, size in backlogs.items()}
        goals = [
            Goal(state, state.end, min(runs[state], OBJECTS_A_LOG), state.edits)
            for state in sorted(runs, key=lambda state: state.id)
            if runs[state]
        ]
        if goals:
            self.began, self._looked_at = context.clock.now(), 0
            self.job.start(self._round(goals))

    def _pressed(self) -> bool:
        """Whether the backlog can wait no longer for objects to fill."""
        context = self._context
        waited = context.clock.now() + context.sizes.tick_ms - min(self.waiting.values())
        return context.urgent or waited >= context.settings.object_store_flush_ms

    def _may_be_due(self) -> bool:
        """Spares thousands of quiet logs a look at each tick."""
        backlog, object_bytes = self._ledger.backlog, self._context.sizes.object_bytes
        grown = backlog >= object_bytes and 8 * abs(backlog - self._looked_at) >= object_bytes
        return grown or self._pressed()

    async def _round(self, goals: list[Goal]) -> None:
        """Raises the error of any log that could not be read, once the others have moved."""
        failure: StoreError | None = None
        upload = await self._begin()
        for goal in goals:
            state, offset = goal.state, goal.state.next_upload
            for _ in range(goal.runs):
                try:
                    offset = await self._gather(upload, goal, offset)
                except StoreError as error:
                    failure = error
                    break
                if upload.size >= self._context.sizes.object_bytes:
                    self._ship(upload)
                    upload = await self._begin()
                if offset >= goal.stop:
                    if state in self.waiting:
                        self.waiting[state] = self.began
                    break
        self._ship(upload)
        if self.intents:
            await Future[None](partial(setattr, self, "_drained"))
        if failure is not None:
            raise failure

    async def _begin(self) -> Upload:
        await Future[None](partial(self._context.acquire_upload, self._ledger))
        return Upload()

    async def _gather(self, upload: Upload, goal: Goal, offset: int) -> int:
        """Add a run of a log's entries to an upload, and return the offset to go on from."""
        state, entries, size = goal.state, list[Entry](), 0
        limit, full = self._context.sizes.object_bytes, False
        while offset < goal.stop and not full:
            page = [each for each in await self._read(state, offset) if each.base < goal.stop]
            if not page:
                if not entries and offset == state.next_upload:
                    state.examined = goal.stop  # the rest has been dropped
                offset = goal.stop
            for entry in page:
                full = bool(entries) and entry.end - entries[0].base > layout.MOST_OFFSETS
                if not full:
                    entries.append(entry)
                    offset, size = entry.end, size + len(entry.data) + layout.ROW.size
                if full := full or size >= limit:
                    break
        if entries:
            upload.goals.append(goal)
            upload.runs.append((state.id, entries))
            upload.size += size
        return offset

    async def _read(self, state: LogState, offset: int) -> list[Entry]:
        size = min(BULK_BYTES, self._context.sizes.object_bytes)
        await self._ledger.pause()
        recent = None if state.recent is None else state.recent(offset, size)
        return recent or await self._ledger.read(state.id, offset, size)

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
        await ledger.commit([*claim, intent])
        size, upload.doubtful = await ledger.insist(PUT, upload.put)
        self._context.requests.uploaded_bytes += size
        self._context.release_upload(ledger)
        upload.stored = True
        while self._uploads and self._uploads[0].stored:  # a log's pointers go in order
            done = self._uploads.popleft()
            ledger.write(self._pointers(done), partial(self._pointed, done))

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
