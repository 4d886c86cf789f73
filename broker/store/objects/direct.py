"""Diskless logs: a commit's entries go to one object first, and only its pointers are committed.

While the object store fails or is slow, the entries are committed as those of any other log, so
that their shard goes on. The mover uploads those, and then the log is written directly again.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Final

from msgspec.structs import replace

from broker.settings import KB, MB, SECOND
from broker.store.changes import Append, Change, Entry, Put, Trim
from broker.store.objects import records
from broker.store.objects.bucket import BucketError
from broker.store.objects.ledger import Ledger, LogState
from broker.store.objects.mover import Mover, Upload
from broker.store.objects.ownership import Ownership
from broker.store.objects.requests import PUT
from broker.store.tier import POINTERS
from broker.time import Future, run

logger = logging.getLogger("triwire.objects")

# A commit waits so long for its upload, and then goes on without it. An object store that is
# merely busy should slow producers down, and not send their bytes through the database.
UPLOAD_MS: Final = 5 * SECOND
# It waits as long for the mover to upload a backlog of up to this size, and looks this often.
BACKLOG_BYTES: Final = 32 * MB
LOOK_MS: Final = 20
# Each PUT is paid for, so a shard makes one for each `diskless_linger_ms` that passes, and one for
# each `WORTHWHILE_BYTES` that it writes. It can save up this many, so a short burst does not wait.
WORTHWHILE_BYTES: Final = 256 * KB
SAVED_UPLOADS: Final = 16

Runs = dict[LogState, list[Entry]]
# Commits the core's changes, after the tier's own that the function given works out.
Finish = Callable[[list[Change], Callable[[], list[Change]]], None]


class DirectWriter:
    def __init__(self, ledger: Ledger, ownership: Ownership, mover: Mover) -> None:
        self.logs: dict[int, LogState] = {}  # those that are diskless
        self.intents: dict[bytes, None] = {}  # of the uploads that may yet be pointed to, or land
        self._ledger = ledger
        self._ownership = ownership
        self._mover = mover
        self._overdue = 0  # uploads that a commit has stopped waiting for, and that have not ended
        self._linger_ms = ledger.context.settings.diskless_linger_ms
        self._paid_until = 0  # when the uploads so far will have been earned

    def linger_ms(self, size: int) -> int:
        """As `Tier.linger_ms`. The commit may grow meanwhile, and so be worth its upload sooner."""
        if not self.logs:
            return 0
        due = self._paid_until + self._cost_ms(size)
        return max(0, min(LOOK_MS, due - self._ledger.clock.now()))

    def write(self, changes: list[Change], finish: Finish) -> None:
        runs: Runs = {}
        for change in changes:
            if isinstance(change, Append) and change.log in self.logs:
                runs.setdefault(self.logs[change.log], []).append(change.entry)
        run(self._write(changes, runs, finish), lambda _: None)

    async def _write(self, changes: list[Change], runs: Runs, finish: Finish) -> None:
        if runs and self._healthy():
            await self._await_mover([state for state in runs if not _is_level(state)])
        level = {state: entries for state, entries in runs.items() if _is_level(state)}
        upload = await self._upload(level) if level and self._healthy() else None
        for state in runs:
            if upload is None or state not in level:
                self._mover.waiting[state] = 0  # it is due at once
        if upload is None:
            finish(changes, list)
        else:
            ids = {state.id for state in level}
            rest = [each for each in changes if not (isinstance(each, Append) and each.log in ids)]
            finish(rest, partial(self._pointers, upload, list(level)))

    def _cost_ms(self, size: int) -> int:
        """It is negative for a large upload, which earns small ones."""
        return self._linger_ms * (WORTHWHILE_BYTES - size) // WORTHWHILE_BYTES

    def _charge(self, size: int) -> None:
        now = self._ledger.clock.now()
        paid_until = max(self._paid_until, now - SAVED_UPLOADS * self._linger_ms)
        self._paid_until = min(now, paid_until + self._cost_ms(size))

    def _healthy(self) -> bool:
        return not self._overdue and not self._ledger.context.requests.trouble(PUT)

    async def _await_mover(self, behind: list[LogState]) -> None:
        """Under steady writing, the mover would otherwise never catch up."""
        clock = self._ledger.clock
        until = clock.now() + UPLOAD_MS
        if sum(state.backlog for state in behind) <= BACKLOG_BYTES:
            while not all(map(_is_level, behind)) and self._healthy() and clock.now() < until:
                self._mover.waiting.update(dict.fromkeys(behind, 0))
                self._mover.review()
                await self._ledger.sleep(LOOK_MS)

    async def _upload(self, runs: Runs) -> Upload | None:
        """None if it fails or takes too long. Its intent then stands, and the object is deleted."""
        ledger, upload = self._ledger, Upload()
        upload.runs = [(state.id, entries) for state, entries in runs.items()]
        self._charge(sum(len(entry.data) for entries in runs.values() for entry in entries))
        upload.name, claim = self._ownership.new_name()
        intent = records.garbage(upload.name, ledger.clock.now(), doubtful=True)
        upload.intent = intent.key
        self.intents[intent.key] = None
        await ledger.commit([*claim, intent])
        return upload if await Future[bool](partial(self._put, upload)) else None

    def _put(self, upload: Upload, done: Callable[[bool], None]) -> None:
        ledger, late = self._ledger, False

        def overdue() -> None:
            nonlocal late
            late = True
            self._overdue += 1
            text = "an upload has taken %d s, so diskless records go to the store until it ends"
            logger.warning(text, UPLOAD_MS // SECOND)
            done(False)

        def ended(size: int | BucketError) -> None:
            timer.cancel()
            self._overdue -= late
            if not isinstance(size, BucketError):
                ledger.context.requests.uploaded_bytes += size
            if late or isinstance(size, BucketError):
                del self.intents[upload.intent]
                self._ownership.queued(records.read_garbage(upload.intent)[0])
            if not late and not ledger.closed:
                done(not isinstance(size, BucketError))

        timer = ledger.clock.after(UPLOAD_MS, ledger.guarded(overdue))
        ledger.context.requests.submit(PUT, upload.put, ended)

    def _pointers(self, upload: Upload, states: list[LogState]) -> list[Change]:
        """The trim of each local log raises its end, and removes any copies that it still has."""
        changes: list[Change] = []
        for state, extent in zip(states, upload.extents, strict=True):
            record, end, total = state.record, extent.end, state.record.total + extent.size
            pointer = replace(extent, before=record.total).pointer()
            changes += Append(state.id | POINTERS, pointer), Trim(state.id, end)
            state.appended = end
            self._ledger.update(state, uploaded=end, released=end, total=total, freed=total)
        used = records.ObjectRecord(len(states), doubtful=False)
        changes += records.put(records.object_key(upload.name), used), Put(upload.intent, None)
        self._ledger.write((), partial(self._pointed, upload))
        return changes

    def _pointed(self, upload: Upload, error: Exception | None) -> None:
        if error is None:
            del self.intents[upload.intent]
            self._ownership.in_use()


def _is_level(state: LogState) -> bool:
    """Whether all that the log holds is in objects, so that a new pointer follows on."""
    return state.next_upload >= state.appended and state.record.uploaded == state.durable.uploaded
