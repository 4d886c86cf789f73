"""Deletes the objects that have been unused for the grace period, and those never pointed to."""

from collections.abc import Collection, Container
from functools import partial
from typing import Final

from broker.store.changes import Change, Put
from broker.store.objects import records
from broker.store.objects.bucket import Bucket
from broker.store.objects.ledger import Job, Ledger
from broker.store.objects.ownership import NEVER, Ownership
from broker.store.objects.requests import DELETE

PAGE_KEYS: Final = 100


class Collector:
    def __init__(self, ledger: Ledger, ownership: Ownership, intents: Collection[bytes]) -> None:
        self.job = Job(ledger, "delete unused objects")
        self._ledger = ledger
        self._ownership = ownership
        self._intents = intents
        self._grace_ms = ledger.context.settings.object_store_delete_after_ms

    @property
    def due(self) -> int | None:
        """When the oldest garbage may be deleted, or None if there is none."""
        oldest = self._ownership.oldest_garbage
        return None if oldest == NEVER else oldest + self._grace_ms

    def review(self) -> None:
        now, due = self._ledger.clock.now(), self.due
        if self.job.free and (now >= self._ownership.mark_at or (due is not None and now >= due)):
            self.job.start(self._work())

    async def _work(self) -> None:
        ownership = self._ownership
        if self._ledger.clock.now() >= ownership.mark_at:
            if await self._has_objects():
                await ownership.mark()
            else:
                await self._unmark()
        # Garbage that is queued from now on lowers this again.
        oldest, ownership.oldest_garbage = ownership.oldest_garbage, NEVER
        try:
            deleted = [await self._collect(lineage) for lineage in ownership.lineages]
        except Exception:
            ownership.queued(oldest)
            raise
        if any(deleted) and not await self._has_objects():
            await self._unmark()

    async def _unmark(self) -> None:
        await self._ownership.verify()
        await self._ownership.unmark()
        if await self._has_objects():  # one has been uploaded meanwhile
            self._ownership.in_use()

    async def _has_objects(self) -> bool:
        """Whether any is in use, or in its grace period."""
        if await self._ledger.scan(records.OBJECTS, 1):
            return True
        for lineage in self._ownership.lineages:
            if await self._ledger.scan(records.garbage_of(lineage), 1):
                return True
        return False

    async def _collect(self, lineage: str) -> bool:
        """Delete a page of what is due, and say whether there was any."""
        ledger, ownership = self._ledger, self._ownership
        await ledger.commit(ownership.changes())  # so that the scan sees all that has been queued
        uploading, began = set(self._intents), ledger.clock.now()
        page = await ledger.scan(records.garbage_of(lineage), PAGE_KEYS)
        due = self._due(page, uploading, began)
        if len(page) == PAGE_KEYS:
            ownership.queued(records.read_garbage(page[-1][0])[0])
        if not due:
            return False
        # This fails if the shard has changed hands, when the page may list the new owner's uploads.
        await ledger.commit()
        if not await ownership.verify() or lineage not in ownership.lineages:
            return False
        changes: list[Change] = []
        for key, name, doubtful in due:
            await ledger.insist(DELETE, partial(_delete, name))
            changes.append(Put(key, None))
            if doubtful:  # it is deleted once more, after any upload of it could have landed
                again = ledger.clock.now() + ledger.context.sizes.linger_ms - self._grace_ms
                changes.append(records.garbage(name, again, doubtful=False))
                ownership.queued(max(0, again))
        await ledger.commit(changes)
        return True

    def _due(
        self, page: list[tuple[bytes, bytes]], uploading: Container[bytes], began: int
    ) -> list[tuple[bytes, str, bool]]:
        """An intent that was made since the scan began is dated no earlier, so it is not due."""
        due = []
        for key, value in page:
            since, name = records.read_garbage(key)
            if since + self._grace_ms < began and key not in uploading:
                due.append((key, name, records.decode(value, bool)))
            elif key not in self._intents:  # the mover says if it leaves one behind
                self._ownership.queued(since)
        return due


def _delete(name: str, bucket: Bucket) -> None:
    bucket.delete(name)
