"""One opening of a shard in PostgreSQL. A later opening, on any node, makes its commits fail."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any, Final, TypeVar

from broker.store.changes import Change, Entry, Put
from broker.store.cluster import Bulk
from broker.store.interface import Pairs, Seek, Span, StoreError
from broker.store.postgres.bodies import Bodies, BodyCache
from broker.store.postgres.database import Database
from broker.store.postgres.preload import LAST_KEY, Preload, between, preload
from broker.store.postgres.reader import Reader
from broker.store.postgres.writer import NO_LOG, Writer

T = TypeVar("T")

LOAD_SECONDS: Final = 10
VERSION: Final = "SELECT version FROM triwire.shards WHERE id = $1"
# Once any write is replicated, so is everything that was committed before it.
BARRIER: Final = "UPDATE triwire.format SET version = version"


class PostgresShard:
    """Made on the database's thread. After `prepare` it is used on the core's."""

    def __init__(self, database: Database, cache: BodyCache, id: int, epoch: int) -> None:
        self.epoch = epoch  # 0 for the catalogue, to which other nodes commit too
        self.closed = False
        self.under_way: Future[Any] | None = None
        self.total_size = 0
        self._database = database
        self._id = id
        bodies = Bodies(database, cache, id, epoch)
        self._writer = Writer(database, bodies, id, epoch)
        self._reader = Reader(database, bodies, id, self._writer.lock)
        self._logs: dict[int, Span] = {}
        self._preload: Preload | None = None
        self._seen: dict[bytes, bytes | None] = {}  # of the catalogue: as last loaded or written
        self._version = -1  # of the catalogue, as it was last fetched
        self._records: Pairs = []

    async def prepare(self, bulk: Sequence[Bulk] | None) -> None:
        """Read the logs. Given the ranges to leave out, fetch every other key for `load`."""
        if bulk is not None:
            self._preload = await preload(self._reader, bulk)
        await self._writer.load()
        self._logs = dict(self._writer.logs)
        self.total_size = sum(span.size for span in self._logs.values())

    @property
    def finished(self) -> bool:
        return self.closed and (self.under_way is None or self.under_way.done())

    def logs(self) -> dict[int, Span]:
        return dict(self._logs)

    def size(self, log: int) -> int:
        return self._logs.get(log, NO_LOG).size

    def load(self, start: bytes, stop: bytes) -> Pairs:
        if not self.epoch:
            return self._load_catalogue(start, stop)
        found = None if self._preload is None else self._preload.get(start, stop)
        return self._database.wait(self._reader.load(start, stop)) if found is None else found

    def commit(self, changes: list[Change], done: Callable[[StoreError | None], None]) -> None:
        self._preload = None
        seen = None if self.epoch else dict(self._seen)

        async def send() -> dict[int, Span | None]:
            changed = await self._writer.commit(changes, seen)
            self._reader.committed(changes)
            return changed

        def committed(outcome: dict[int, Span | None] | StoreError) -> None:
            if isinstance(outcome, StoreError):
                done(outcome)
                return
            for log, span in outcome.items():
                self.total_size += (span or NO_LOG).size - self._logs.pop(log, NO_LOG).size
                if span is not None:
                    self._logs[log] = span
            if not self.epoch:
                self._seen.update((put.key, put.value) for put in changes if isinstance(put, Put))
            done(None)

        self.under_way = self._ask(send(), committed)

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        self._ask(self._reader.read(log, offset, max_bytes), done)

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        self._ask(self._reader.find(log, seek, value, start), done)

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        self._ask(self._reader.scan(start, stop, limit), done)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.under_way = self._database.start(self._finish())

    async def _finish(self) -> None:
        """Ends after the commit under way, if there is one."""
        async with self._writer.lock:
            self._writer.close()

    def _load_catalogue(self, start: bytes, stop: bytes) -> Pairs:
        async def refresh() -> None:
            ((version,),) = await self._database.read(VERSION, self._id)
            if version != self._version:
                records = await self._reader.load(b"", LAST_KEY)
                # Another node's commit shows once its wait is cancelled, replicated or not.
                await self._database.write(BARRIER)
                self._version, self._records = version, records

        self._database.wait(refresh(), LOAD_SECONDS)
        pairs = between(self._records, start, stop)
        self._seen = {key: value for key, value in self._seen.items() if not start <= key < stop}
        self._seen.update(pairs)
        return pairs

    def _ask(
        self, work: Coroutine[Any, Any, T], done: Callable[[T | StoreError], None]
    ) -> Future[T | StoreError]:
        def answer() -> None:
            if not self.closed:
                done(future.result())

        future = self._database.start(work)
        future.add_done_callback(lambda _: self.closed or self._database.post(answer))
        return future
