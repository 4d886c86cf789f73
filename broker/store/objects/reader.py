"""Reads and searches a log whose older entries are only in objects."""

from collections.abc import Callable
from functools import partial
from typing import Final, TypeVar

from broker.settings import KB
from broker.store.changes import Entry
from broker.store.interface import Seek, StoreError
from broker.store.objects.cache import KEEP_MS, Block, Cache
from broker.store.objects.layout import Contents, Extent
from broker.store.objects.ledger import Ledger, LogState
from broker.store.objects.requests import Action
from broker.store.tier import POINTERS, RemoteError
from broker.time import Future, Task, run

T = TypeVar("T")

# A reader is fetched for so many extents ahead, or fewer once they come to two objects.
EXTENTS_AHEAD: Final = 4
OBJECTS_AHEAD: Final = 2
AHEAD_PAGE_BYTES: Final = 2 * KB  # of pointers
GIVE_WAY_BYTES: Final = 512 * KB
GIVE_WAY_MS: Final = 3


class Reader:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._base = ledger.base
        self._cache = ledger.context.extents
        self._served = 0  # cold bytes, since commits were last given way to
        self._looking_up: dict[tuple[LogState, int], dict[Action, None]] = {}

    def answer(self, task: Task[T], done: Callable[[T | StoreError], None]) -> None:
        """Give a task's result, or its error, to a store's callback in a later turn."""

        async def attempt() -> T | StoreError:
            try:
                return await task
            except RemoteError as error:
                return RemoteError(str(error), error.offset)
            except StoreError as error:
                return error

        ledger = self._ledger
        run(attempt(), lambda result: ledger.clock.soon(ledger.guarded(partial(done, result))))

    def ready(self, state: LogState, offset: int, wake: Action) -> bool:
        offset = max(offset, state.record.start)
        self._cache.passed(state, offset)
        if not state.is_cold(offset):
            return True
        block = self._cache.find(state, offset)
        if block is None:
            waiters = self._looking_up.setdefault((state, offset), {})
            first, waiters[wake] = not waiters, None
            if first:
                self.answer(self._block(state, offset), partial(self._looked_up, state, offset))
            return False
        if block.contents is None:
            self._want(state, block, wake)
            return False
        self._cache.use(block, KEEP_MS)
        if not block.followed:
            block.followed = True
            self.answer(self._read_ahead(state, block), lambda _: None)
        return True

    def fault(self, state: LogState, offset: int) -> RemoteError | None:
        block = self._cache.find(state, max(offset, state.record.start))
        return None if block is None else block.error

    async def read(self, state: LogState, offset: int, max_bytes: int) -> list[Entry]:
        while True:
            at = max(offset, state.record.start)
            if not state.is_cold(at):
                released = state.record.released
                entries = await self._ledger.read(state.id, at, max_bytes)
                # Entries that were released while this read waited would look like a gap.
                if released == state.record.released or (entries and entries[0].base <= at):
                    return entries
            elif block := await self._block(state, at):
                try:
                    await self._wait(self._cache, block)
                except RemoteError:
                    if state.needs(block.extent):
                        raise
                if block.contents is not None and at >= state.record.start:
                    entries = block.contents.read(at, max_bytes)
                    if block.kept_until and entries[-1].end == block.extent.end:
                        self._cache.finished(block, len(entries[0].data) <= max_bytes)
                    await self._give_way(entries)
                    return entries

    async def find(self, state: LogState, seek: Seek, value: int, start: int) -> int:
        while True:
            released, at = state.record.released, max(start, state.record.start)
            found = -1
            if at < released and seek is Seek.SIZE:
                record = state.durable
                passed = max(record.freed, record.trimmed) + state.local - value
                found = await self._find_by_size(state, passed, at, released)
            elif at < released:
                found = await self._find_by_time(state, seek, value, at, released)
            if found >= 0:
                return found
            local = partial(self._base.find, state.id, seek, value, max(at, released))
            found = await self._ledger.ask(local)
            if released == state.record.released:
                return found

    async def arrival(self, state: LogState, offset: int) -> int:
        for extent in await self._ledger.extents(state.id, offset, 1):
            if offset <= extent.base:
                return extent.first_arrival
            return next((await self.rows(state, extent)).rows(offset)).arrival
        return -1

    async def rows(self, state: LogState, extent: Extent) -> Contents:
        """An extent's rows, without its data unless that is at hand."""
        whole = self._cache.find(state, extent.base)
        if whole is not None and whole.contents is not None:
            return whole.contents
        cache = self._ledger.context.rows
        while True:
            block = cache.block(state, extent, extent.base)
            await self._wait(cache, block)
            if block.contents is not None:
                cache.use(block, 0)
                return block.contents

    async def _block(self, state: LogState, offset: int) -> Block | None:
        """The block for a cold offset, or None if the offset has ceased to be one."""
        block = self._cache.find(state, offset)
        if block is not None:
            return block
        # A diskless log's entries are released as their pointer joins the queue of commits.
        released = min(state.record.released, state.durable.uploaded)
        for extent in await self._ledger.extents(state.id, offset, 1):
            return (
                self._cache.block(state, extent, offset) if offset >= state.record.start else None
            )
        if state.record.start <= offset and released == state.record.released:
            self._ledger.update(state, released=offset)  # a repair has removed the last pointers
        return None

    def _looked_up(self, state: LogState, offset: int, block: Block | StoreError | None) -> None:
        waiters = self._looking_up.pop((state, offset))
        if isinstance(block, StoreError):
            self._ledger.on_failure(block)  # as any failed read of the base store does
            return
        for wake in waiters:
            if block is not None and block.contents is None and self._cache.find(state, offset):
                self._want(state, block, wake)
            else:
                wake()

    async def _give_way(self, entries: list[Entry]) -> None:
        """A busy loop keeps the GIL from the threads that commit, so a replay lets them finish."""
        size = sum([len(entry.data) for entry in entries])
        if delay_ms := self._ledger.context.pacer.delay_ms(size):
            await self._ledger.sleep(delay_ms)
        self._served += size
        if self._served >= GIVE_WAY_BYTES:
            self._served = 0
            await self._ledger.lull(GIVE_WAY_MS)

    def _want(self, state: LogState, block: Block, wake: Action) -> None:
        if not block.asked_at:
            self.answer(self._read_ahead(state, block), lambda _: None)
        self._cache.want(block, _WhileOpen(self._ledger, wake), streaming=True)

    async def _wait(self, cache: Cache, block: Block) -> None:
        """Wait for news of a block that is not held. Raises `RemoteError` if that is bad."""
        if block.contents is None and block.error is None:
            guarded = self._ledger.guarded
            await Future[None](lambda done: cache.want(block, guarded(partial(done, None)), False))
        if block.error is not None:
            raise RemoteError(str(block.error), block.error.offset)

    async def _read_ahead(self, state: LogState, block: Block) -> None:
        low, room = block.extent.end, OBJECTS_AHEAD * self._ledger.context.sizes.object_bytes
        for extent in (await self._ledger.extents(state.id, low, AHEAD_PAGE_BYTES))[:EXTENTS_AHEAD]:
            if (
                room <= 0
                or not state.is_cold(low)
                or not self._cache.read_ahead(state, extent, low)
            ):
                return
            low, room = extent.end, room - extent.length

    async def _find_by_time(
        self, state: LogState, seek: Seek, time: int, at: int, stop: int
    ) -> int:
        while at < stop:
            base = await self._ledger.ask(
                partial(self._base.find, state.id | POINTERS, seek, time, at)
            )
            extents = await self._ledger.extents(state.id, base, 1) if 0 <= base < stop else []
            if not extents:
                break
            extent = extents[0]
            if at <= extent.base and seek.accepts(
                time, extent.first_arrival, extent.first_produced, 0
            ):
                return extent.base
            for row in (await self.rows(state, extent)).rows(at):
                if seek.accepts(time, row.arrival, row.produced, 0):
                    return row.base
            at = extent.end
        return -1

    async def _find_by_size(self, state: LogState, passed: int, at: int, stop: int) -> int:
        """The first entry before which the log had uploaded at least `passed` bytes."""
        while at < stop and (extents := await self._ledger.extents(state.id, at)):
            for extent in extents:
                if extent.base >= stop:
                    return -1
                if at <= extent.base and passed <= extent.before:
                    return extent.base
                if passed <= extent.before + extent.size:
                    for row in (await self.rows(state, extent)).rows(at):
                        if passed <= extent.before + row.position:
                            return row.base
            at = extents[-1].end
        return -1


class _WhileOpen:
    """Calls back unless the shard has closed. A reader that asks twice is called once."""

    def __init__(self, ledger: Ledger, wake: Action) -> None:
        self._ledger = ledger
        self._wake = wake

    def __call__(self) -> None:
        if not self._ledger.closed:
            self._wake()

    def __hash__(self) -> int:
        return hash(self._wake)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _WhileOpen) and self._wake == other._wake
