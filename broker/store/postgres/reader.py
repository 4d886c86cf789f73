"""Reads a shard's entries and keys in bounded statements, on the database's thread."""

import asyncio
import sys
from bisect import bisect_right
from collections.abc import Iterable
from typing import Final, NamedTuple

import asyncpg

from broker.store.changes import Change, DeleteLog, Entry, Replace, Trim
from broker.store.interface import Pairs, Seek, StoreError
from broker.store.postgres.bodies import Bodies
from broker.store.postgres.database import Database

PAGE_ENTRIES: Final = 1000
PAGE_KEYS: Final = 5000
PAGE_BYTES: Final = 4 * 1024 * 1024

READ: Final = f"""
SELECT base, stop - base, encoding, flags, arrival, produced, producer, inline, body, body_size
FROM (
    SELECT *, row_number() OVER w AS place, sum(coalesce(body_size, length(inline))) OVER w AS total
    FROM triwire.entries WHERE shard = $1 AND log = $2
    AND stop > greatest($3, (SELECT start FROM triwire.logs WHERE shard = $1 AND log = $2))
    WINDOW w AS (ORDER BY stop ROWS UNBOUNDED PRECEDING) ORDER BY stop LIMIT {PAGE_ENTRIES}
) page WHERE place = 1 OR total <= $4::bigint ORDER BY stop
"""
FIND: Final = "SELECT * FROM triwire.find($1, $2, $3, $4, $5, $6, $7, $8)"
# The page ends with the key that takes it past its bytes.
SCAN: Final = f"""
SELECT key, total, inline, body, body_size FROM (
    SELECT *, sum(bytes) OVER (ORDER BY head, key ROWS UNBOUNDED PRECEDING) AS total FROM (
        SELECT *, length(key) + coalesce(body_size, length(inline)) AS bytes FROM triwire.keys
        WHERE shard = $1 AND head BETWEEN triwire.head($2) AND triwire.head($3)
        AND key >= $2 AND key < $3 ORDER BY head, key LIMIT $4
    ) sized
) page WHERE total - bytes < {PAGE_BYTES} ORDER BY head, key
"""
# The first key of each group that shares its first $4 bytes, with one probe of the index for each.
_FIRST: Final = """
SELECT key, inline, body, body_size FROM triwire.keys
WHERE shard = $1 AND head >= {} AND head < $3 ORDER BY head LIMIT 1
"""
_NEXT_GROUP: Final = r"greatest(substring(firsts.key FOR $4) || '\xff', firsts.key || '\x00')"
SKIP_SCAN: Final = f"""
WITH RECURSIVE firsts AS (
    ({_FIRST.format("$2")})
    UNION ALL SELECT next.* FROM firsts, LATERAL ({_FIRST.format(_NEXT_GROUP)}) next
)
SELECT key, CASE WHEN length(key) = $4 THEN inline END, body, body_size FROM firsts
LIMIT {PAGE_KEYS}
"""
LOST_BODY: Final = "the database has lost a body that is still in use; restore it from a backup"


class Stretch(NamedTuple):
    """The latest times of the entries that end after `past` and by `stop`."""

    past: int
    stop: int
    arrival: int
    produced: int


class Reader:
    """A read of several statements holds `lock`, so that it never sees part of a commit."""

    def __init__(self, database: Database, bodies: Bodies, shard: int, lock: asyncio.Lock) -> None:
        self._database = database
        self._bodies = bodies
        self._shard = shard
        self._lock = lock
        self._stretches: dict[int, list[Stretch]] = {}  # by log, in order: what finds have walked
        self._replaced = 0

    async def read(self, log: int, offset: int, max_bytes: int) -> list[Entry]:
        entries = await self._read(log, offset, max_bytes)
        if entries is None:
            async with self._lock:
                entries = await self._read(log, offset, max_bytes)
        if entries is None:
            raise StoreError(LOST_BODY)
        return entries

    async def find(self, log: int, seek: Seek, value: int, start: int) -> int:
        if seek is Seek.SIZE:
            return await self._find_by_size(log, value, start)
        bounds = (value, None) if seek is Seek.ARRIVAL else (None, value)
        while True:
            past = _skip(self._stretches.get(log, []), start, seek, value)
            replaced = self._replaced
            ((hit, reached, _, arrival, produced),) = await self._database.read(
                FIND, self._shard, log, past, past, 0, *bounds, None
            )
            if reached is None:
                return -1 if hit is None else int(hit)
            if replaced == self._replaced:
                stretches = self._stretches.setdefault(log, [])
                if not stretches or stretches[-1].stop < reached:
                    stretches.append(Stretch(past, reached, arrival, produced))
            start = reached

    def committed(self, changes: list[Change]) -> None:
        """Forget the times of entries that a commit has removed or replaced."""
        for change in changes:
            if isinstance(change, Replace | DeleteLog):
                self._replaced += 1
                self._stretches.pop(change.log, None)
            elif isinstance(change, Trim) and (stretches := self._stretches.get(change.log)):
                del stretches[: bisect_right(stretches, change.start, key=lambda each: each.stop)]

    async def scan(self, start: bytes, stop: bytes, limit: int) -> Pairs:
        pairs, more = await self._page(start, stop, limit)
        if pairs is not None and not more:
            return pairs
        async with self._lock:
            return await self.load(start, stop, limit)

    async def load(self, start: bytes, stop: bytes, limit: int = sys.maxsize) -> Pairs:
        """As `scan`, while no commit is under way."""
        found: Pairs = []
        while True:
            pairs, more = await self._page(start, stop, limit - len(found))
            if pairs is None:
                raise StoreError(LOST_BODY)
            found += pairs
            if not more:
                return found
            start = found[-1][0] + b"\0"

    async def load_prefixes(self, start: bytes, stop: bytes, length: int) -> Pairs:
        """The keys of just this length, without visiting the longer ones that begin with them."""
        found: Pairs = []
        while True:
            rows = await self._database.read(SKIP_SCAN, self._shard, start, stop, length)
            pairs = await self._pairs([row for row in rows if len(row[0]) == length])
            if pairs is None:
                raise StoreError(LOST_BODY)
            found += pairs
            if len(rows) < PAGE_KEYS:
                return found
            start = rows[-1][0] + b"\0"

    async def _read(self, log: int, offset: int, max_bytes: int) -> list[Entry] | None:
        """None if an entry was removed before its body could be fetched."""
        rows = await self._database.read(READ, self._shard, log, offset, min(max_bytes, PAGE_BYTES))
        bodies = await self._bodies_of(rows)
        if bodies is None:
            return None
        return [
            Entry(*head, inline if body is None else bodies[body])  # type: ignore[call-arg]
            for *head, inline, body, _ in rows
        ]

    async def _find_by_size(self, log: int, size: int, start: int) -> int:
        """Walks from the log's start, so it visits only the entries that are over the size."""

        async def walk(past: int, passed: int) -> asyncpg.Record:
            arguments = (self._shard, log, past, start, passed, None, None, size)
            return (await self._database.read(FIND, *arguments))[0]

        page = await walk(0, 0)
        if page["reached"] is not None:
            async with self._lock:
                page = await walk(0, 0)
                while page["reached"] is not None:
                    if page["passed"] is None:
                        raise StoreError("a commit that trimmed the log has failed")
                    page = await walk(page["reached"], page["passed"])
        return -1 if page["hit"] is None else int(page["hit"])

    async def _page(self, start: bytes, stop: bytes, limit: int) -> tuple[Pairs | None, bool]:
        """The first keys, unless one was removed meanwhile, and whether to ask for more."""
        rows = await self._database.read(SCAN, self._shard, start, stop, min(limit, PAGE_KEYS))
        cut_short = len(rows) == PAGE_KEYS or (bool(rows) and rows[-1]["total"] >= PAGE_BYTES)
        return await self._pairs(rows), cut_short and len(rows) < limit

    async def _pairs(self, rows: list[asyncpg.Record]) -> Pairs | None:
        bodies = await self._bodies_of(rows)
        if bodies is None:
            return None
        return [(row[0], row[-3] if row[-2] is None else bodies[row[-2]]) for row in rows]

    async def _bodies_of(self, rows: Iterable[asyncpg.Record]) -> dict[int, bytes] | None:
        """Each row ends with the columns `inline`, `body` and `body_size`."""
        sizes = {row[-2]: row[-1] for row in rows if row[-2] is not None}
        return await self._bodies.get(sizes) if sizes else {}


def _skip(stretches: list[Stretch], past: int, seek: Seek, value: int) -> int:
    """The offset up to which, from `past`, every entry is known to be too early."""
    for each in stretches:
        if each.past <= past < each.stop and not seek.accepts(
            value, each.arrival, each.produced, 0
        ):
            past = each.stop
    return past
