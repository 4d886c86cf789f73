"""Gives up what a log no longer needs: local copies of uploaded entries, and trimmed extents."""

from collections import Counter
from typing import Final

from broker.settings import MINUTE
from broker.store.changes import Change, DeleteLog, Put, Trim
from broker.store.objects import records
from broker.store.objects.layout import Extent
from broker.store.objects.ledger import Job, Ledger, LogState
from broker.store.objects.ownership import Ownership
from broker.store.objects.reader import Reader
from broker.store.tier import POINTERS, RemoteError
from broker.time import age_of, latest_aged

LOGS_A_COMMIT: Final = 200
LONGEST_WAIT_MS: Final = 10 * MINUTE  # a step of the system clock may age records meanwhile


class Releaser:
    """Removes uploaded entries from the base store, a whole extent at a time."""

    def __init__(self, ledger: Ledger) -> None:
        self.job = Job(ledger, "remove local copies")
        self._ledger = ledger
        self._copies: dict[LogState, int] = {}  # the logs that have any, and when to look again

    def note(self, state: LogState) -> None:
        """More of a log has been uploaded, or its storage class has been set."""
        if state.has_copies:
            self._copies[state] = state.release_at = 0

    def review(self) -> None:
        if self._copies and self.job.free:
            now, excess = self._ledger.clock.now(), self._ledger.context.excess
            due = [state for state, at in self._copies.items() if excess or at <= now]
            if due := [state for state in due if self._needs_look(state, now, excess)]:
                self.job.start(self._release(due, excess))

    def _needs_look(self, state: LogState, now: int, excess: float) -> bool:
        if state.retention is None or not state.has_copies:
            del self._copies[state]
            return False
        # One that is limited in size is due at each tick, as it may have grown.
        return bool(excess) or now >= state.release_at or 0 <= state.retention.size < state.local

    def _must_go(self, state: LogState, arrival: int, local: int, excess: float) -> bool:
        """Whether the oldest extent must go, given when it ended and the log's local bytes."""
        if state.retention is None:
            return False
        ms, size, _ = state.retention
        if 0 <= size < local or (excess and local >= state.local * (1 - excess)):
            return True
        return ms >= 0 and arrival <= latest_aged(ms, self._ledger.clock.now())

    async def _release(self, due: list[LogState], excess: float) -> None:
        ledger = self._ledger
        for first in range(0, len(due), LOGS_A_COMMIT):
            chosen = [
                (each, await self._last_to_go(each, excess)) for each in due[first:][:LOGS_A_COMMIT]
            ]
            changes: list[Change] = []
            for state, extent in chosen:
                gone = max(state.record.start, state.record.released)
                if extent is not None and extent.end > gone:
                    ledger.update(state, released=extent.end, freed=extent.before + extent.size)
                    changes.append(Trim(state.id, extent.end))
            if changes:
                await ledger.commit(changes)
        if excess:
            ledger.context.origin.reclaim()

    def _wait(self, state: LogState, arrival: int) -> None:
        """A log's oldest local copy, which ended at this time, stays for now."""
        if state.retention is not None:
            ms, now = state.retention.ms, self._ledger.clock.now()
            left = LONGEST_WAIT_MS if ms < 0 else min(ms - age_of(arrival, now), LONGEST_WAIT_MS)
            state.release_at = now + left
            self._copies[state] = state.release_at if state.retention.size < 0 else 0

    async def _last_to_go(self, state: LogState, excess: float) -> Extent | None:
        local, uploaded, last = state.local, state.durable.uploaded, None
        at = max(state.record.released, state.record.start)
        for extent in await self._ledger.extents(state.id, at):
            if extent.end > uploaded:
                break
            if not self._must_go(state, extent.arrival, local, excess):
                self._wait(state, extent.arrival)
                break
            local, last = local - extent.size, extent
        return last


class Settler:
    """Removes the pointers that trims have passed, and queues the objects left with none."""

    def __init__(self, ledger: Ledger, reader: Reader, ownership: Ownership) -> None:
        self.job = Job(ledger, "give up deleted records")
        self._ledger = ledger
        self._reader = reader
        self._ownership = ownership
        self._retry_at: dict[LogState, int] = {}

    def review(self) -> None:
        if self._ledger.unsettled and self.job.free:
            now = self._ledger.clock.now()
            self._retry_at = {state: at for state, at in self._retry_at.items() if at > now}
            if due := [state for state in self._ledger.unsettled if state not in self._retry_at]:
                self.job.start(self._settle_all(due))

    async def _settle_all(self, due: list[LogState]) -> None:
        ledger = self._ledger
        await ledger.commit()  # so that reads see every pointer that has been queued
        for state in due:
            try:
                await self._settle(state)
            except RemoteError:  # only the log's size waits for that object
                self._retry_at[state] = ledger.clock.now() + ledger.context.sizes.longest_backoff_ms

    async def _settle(self, state: LogState) -> None:
        ledger = self._ledger
        start, uploaded, deleted = state.record.start, state.durable.uploaded, state.record.deleted
        while extents := await ledger.extents(state.id, 0):
            dead = [extent for extent in extents if extent.end <= start]
            if not dead:
                break
            await self._remove(state, dead)
        trimmed = extents[0].before if extents else state.durable.total
        if extents and extents[0].base < start:
            trimmed += next((await self._reader.rows(state, extents[0])).rows(start)).position
        record = state.record
        settled = (record.start, record.uploaded, record.deleted) == (start, uploaded, deleted)
        if record.uploaded == uploaded or extents:
            ledger.update(state, trimmed=max(trimmed, record.trimmed), settled=settled)
        if settled:
            del ledger.unsettled[state]
        last = [DeleteLog(state.id | POINTERS)] if settled and deleted else []
        ledger.write(last, lambda _: None)

    async def _remove(self, state: LogState, dead: list[Extent]) -> None:
        """Nothing else changes an object's record once it is made, so it can be read first."""
        ledger = self._ledger
        changes: list[Change] = [Trim(state.id | POINTERS, dead[-1].end)]
        unused: list[tuple[str, bool]] = []
        for name, count in Counter(extent.name for extent in dead).items():
            key = records.object_key(name)
            for found, value in await ledger.scan(key, 1):
                record = records.decode(value, records.ObjectRecord)
                if found == key and record.pointers > count:
                    changes.append(
                        records.put(
                            key, records.ObjectRecord(record.pointers - count, record.doubtful)
                        )
                    )
                elif found == key:
                    changes.append(Put(key, None))
                    unused.append((name, record.doubtful))
        now = ledger.clock.now()
        if unused:
            changes += [records.garbage(name, now, doubtful) for name, doubtful in unused]
            self._ownership.queued(now)
        ledger.update(state, trimmed=max(state.record.trimmed, dead[-1].before + dead[-1].size))
        await ledger.commit(changes)
