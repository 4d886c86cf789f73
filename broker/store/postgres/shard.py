"""One opening of a shard in PostgreSQL. A later opening, on any node, makes its commits fail."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Final, NamedTuple, TypeVar

from broker.store.changes import Change, Entry
from broker.store.interface import Pairs, Seek, Span, StoreError, overlap
from broker.store.postgres.database import Database
from broker.store.postgres.statement import QUERY, Statement

T = TypeVar("T")

# Loading asks for a few keys of each queue in turn, so each query reads on past what was asked.
READ_AHEAD_KEYS: Final = 1000
READ_AHEAD_VALUE: Final = 16 * 1024  # it stops at a value larger than this
WINDOWS: Final = 8

LOGS: Final = "SELECT log, start, stop, size FROM triwire.logs WHERE shard = $1"
READ: Final = """
SELECT base, stop - base, encoding, flags, arrival, produced, producer, data FROM (
    SELECT *, row_number() OVER w AS place, sum(length(data)) OVER w AS total
    FROM triwire.entries WHERE shard = $1 AND log = $2 AND stop > $3
    WINDOW w AS (ORDER BY stop ROWS UNBOUNDED PRECEDING) ORDER BY stop LIMIT 1000
) page WHERE place = 1 OR total <= $4::bigint ORDER BY stop
"""
_BY_TIME: Final = """
SELECT base FROM triwire.entries WHERE shard = $1 AND log = $2 AND stop > $3 AND {} >= $4
ORDER BY stop LIMIT 1
"""
FIND: Final = {
    Seek.ARRIVAL: _BY_TIME.format("arrival"),
    Seek.PRODUCED: _BY_TIME.format("produced"),
    Seek.SIZE: """
SELECT base FROM (
    SELECT base, stop,
        sum(length(data)) OVER (ORDER BY stop ROWS UNBOUNDED PRECEDING) - length(data) AS before
    FROM triwire.entries WHERE shard = $1 AND log = $2
) sized WHERE stop > $3
AND (SELECT size FROM triwire.logs WHERE shard = $1 AND log = $2) - before <= $4::bigint
ORDER BY stop LIMIT 1
""",
}
SCAN: Final = """
SELECT key, value FROM triwire.keys
WHERE shard = $1 AND head BETWEEN triwire.head($2) AND triwire.head($3) AND key >= $2 AND key < $3
ORDER BY head, key LIMIT $4
"""
SCAN_ON: Final = f"""
SELECT key, CASE WHEN length(value) <= {READ_AHEAD_VALUE} THEN value END FROM triwire.keys
WHERE shard = $1 AND head >= triwire.head($2) AND key >= $2
ORDER BY head, key LIMIT {READ_AHEAD_KEYS}
"""


class Window(NamedTuple):
    """Every key from `start` to `stop`, or with None to the last."""

    start: bytes
    stop: bytes | None
    pairs: Pairs


class PostgresShard:
    def __init__(self, database: Database, id: int, epoch: int) -> None:
        self.epoch = epoch  # 0 for the catalogue, to which other nodes commit too
        self.closed = False
        self.under_way: Future[Any] | None = None
        self._database = database
        self._id = id
        self._windows: deque[Window] = deque(maxlen=WINDOWS)
        self._seen: dict[bytes, bytes | None] = {}  # of the catalogue: as last loaded or written
        rows = database.wait(database.fetch(LOGS, id))
        self._logs = {row[0]: Span(*row[1:]) for row in rows}

    @property
    def finished(self) -> bool:
        return self.closed and (self.under_way is None or self.under_way.done())

    def logs(self) -> dict[int, Span]:
        return dict(self._logs)

    def size(self, log: int) -> int:
        return self._logs[log].size if log in self._logs else 0

    def total_size(self) -> int:
        return sum(span.size for span in self._logs.values())

    def load(self, start: bytes, stop: bytes) -> Pairs:
        if not self.epoch:
            return self._load_shared(start, stop)
        found = self._recall(start, stop)
        if found is None:
            self._windows.appendleft(self._database.wait(self._read_ahead(start)))
            found = self._recall(start, stop)
        return self._database.wait(self._scan(start, stop, None)) if found is None else found

    def commit(self, changes: list[Change], done: Callable[[StoreError | None], None]) -> None:
        self._windows.clear()
        refusal = overlap(changes, lambda log: self._logs.get(log, Span(0, 0, 0)).end)
        statement = Statement(changes, self._logs)
        seen = [] if self.epoch else [(key, self._seen.get(key)) for key in statement.puts]

        async def send() -> dict[int, Span]:
            if refusal is not None:
                raise refusal
            arguments = (self._id, self.epoch, *statement.arguments(), seen)
            rows = await self._database.fetch(QUERY, *arguments)
            return {row["log"]: Span(row["start"], row["stop"], row["size"]) for row in rows}

        def committed(outcome: dict[int, Span] | StoreError) -> None:
            self._windows.clear()
            if isinstance(outcome, StoreError):
                done(outcome)
                return
            self._logs.update(outcome)
            if not self.epoch:
                self._seen.update(statement.puts)
            for log in statement.deleted:
                self._logs.pop(log, None)
            done(None)

        self.under_way = self._ask(send(), committed)

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        async def page() -> list[Entry]:
            rows = await self._database.fetch(READ, self._id, log, offset, max_bytes)
            return [Entry(*row) for row in rows]

        self._ask(page(), done)

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        async def first() -> int:
            rows = await self._database.fetch(FIND[seek], self._id, log, start, value)
            return int(rows[0][0]) if rows else -1

        self._ask(first(), done)

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        self._ask(self._scan(start, stop, limit), done)

    def close(self) -> None:
        self.closed = True

    def _load_shared(self, start: bytes, stop: bytes) -> Pairs:
        pairs = self._database.wait(self._scan(start, stop, None))
        self._seen = {key: value for key, value in self._seen.items() if not start <= key < stop}
        self._seen.update(pairs)
        return pairs

    async def _scan(self, start: bytes, stop: bytes, limit: int | None) -> Pairs:
        rows = await self._database.fetch(SCAN, self._id, start, stop, limit)
        return [(row[0], row[1]) for row in rows]

    async def _read_ahead(self, start: bytes) -> Window:
        rows = await self._database.fetch(SCAN_ON, self._id, start)
        pairs: Pairs = []
        for key, value in rows:
            if value is None or len(pairs) == READ_AHEAD_KEYS - 1:
                return Window(start, key, pairs)
            pairs.append((key, value))
        return Window(start, None, pairs)

    def _recall(self, start: bytes, stop: bytes) -> Pairs | None:
        for window in self._windows:
            if window.start <= start and (window.stop is None or stop <= window.stop):
                pairs = window.pairs
                return pairs[bisect_left(pairs, (start, b"")) : bisect_left(pairs, (stop, b""))]
        return None

    def _ask(
        self, work: Coroutine[Any, Any, T], done: Callable[[T | StoreError], None]
    ) -> Future[T | StoreError]:
        def answer() -> None:
            if not self.closed:
                done(future.result())

        future = self._database.start(work)
        future.add_done_callback(lambda _: self.closed or self._database.post(answer))
        return future
