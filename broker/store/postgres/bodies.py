"""Bodies: bytes that are stored apart from the entries and keys that use them, and only once.

Everything here runs on the database's thread.
"""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from broker.store.postgres.database import Database

# Bytes of this size are a body if several changes of a commit have the same object.
SHARED_BYTES: Final = 256
# Bytes over this size always are, since a body can cross the wire a chunk at a time.
CHUNK_BYTES: Final = 1024 * 1024
FETCH_BYTES: Final = 4 * CHUNK_BYTES
CACHE_BYTES: Final = 32 * 1024 * 1024
CACHED_OVERHEAD: Final = 400  # what a cached body costs beyond its bytes

CHUNKS: Final = """
SELECT wanted.body, data FROM unnest($2::bigint[], $3::int[]) wanted (body, number), LATERAL (
    SELECT data FROM triwire.chunks WHERE shard = $1 AND body = wanted.body
    AND number = wanted.number
    AND (SELECT users FROM triwire.bodies WHERE shard = $1 AND id = wanted.body) > 0 LIMIT 1
) chunk
"""


class BodyCache:
    """The order in which a node's shards last used their cached bodies."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[tuple[Bodies, int], int] = OrderedDict()
        self._total = 0

    def use(self, owner: Bodies, body: int, size: int) -> None:
        """Note a use and evict the least recently used. The newest stays, whatever its size."""
        self.remove(owner, body)
        self._sizes[owner, body] = size + CACHED_OVERHEAD
        self._total += size + CACHED_OVERHEAD
        while self._total > CACHE_BYTES and len(self._sizes) > 1:
            oldest_owner, oldest = next(iter(self._sizes))
            oldest_owner.evict(oldest)

    def remove(self, owner: Bodies, body: int) -> None:
        self._total -= self._sizes.pop((owner, body), 0)


class Bodies:
    """The bodies that one opening of a shard has lately written or read, and that are in use."""

    def __init__(self, database: Database, cache: BodyCache, shard: int, epoch: int) -> None:
        self._database = database
        self._cache = cache
        self._shard = shard
        self._last_id = epoch << 36  # no other opening has this epoch
        self._data: dict[int, bytes] = {}
        self._by_object: dict[int, int] = {}
        self._fetching: dict[int, asyncio.Task[dict[int, bytes]]] = {}

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def id_of(self, data: bytes) -> int | None:
        """The body that this very object is stored as, if that is still known."""
        return self._by_object.get(id(data))

    def keep(self, body: int, data: bytes) -> None:
        data = self._data.setdefault(body, data)
        self._by_object[id(data)] = body
        self._cache.use(self, body, len(data))

    def evict(self, body: int) -> None:
        self._cache.remove(self, body)
        if body in self._data:
            self._by_object.pop(id(self._data.pop(body)), None)

    def forget(self, bodies: Iterable[int]) -> None:
        """Forget bodies that have lost their last user: no commit may refer to them again."""
        for body in bodies:
            self.evict(body)
            self._fetching.pop(body, None)

    def forget_all(self) -> None:
        self.forget([*self._data, *self._fetching])

    async def get(self, sizes: Mapping[int, int]) -> dict[int, bytes] | None:
        """The bodies with these ids and sizes; None if one has lost its last user meanwhile."""
        found = {body: self._data[body] for body in sizes if body in self._data}
        for body, data in found.items():
            self.keep(body, data)
        missing = [body for body in sizes if body not in found]
        if wanted := {body: sizes[body] for body in missing if body not in self._fetching}:
            self._fetching.update(dict.fromkeys(wanted, asyncio.create_task(self._fetch(wanted))))
        for fetched in await asyncio.gather(*{self._fetching[body] for body in missing}):
            found.update(fetched)
        return found if all(body in found for body in sizes) else None

    async def _fetch(self, sizes: dict[int, int]) -> dict[int, bytes]:
        chunks: dict[int, list[bytes]] = {body: [] for body in sizes}
        try:
            for batch in _batches(sizes):
                rows = await self._database.read(CHUNKS, self._shard, *zip(*batch, strict=True))
                for body, data in rows:
                    chunks[body].append(data)
            joined = {body: b"".join(chunks.pop(body)) for body in sizes}
            whole = {body: data for body, data in joined.items() if len(data) == sizes[body]}
            for body, data in whole.items():
                if body in self._fetching:
                    self.keep(body, data)
            return whole
        finally:
            for body in sizes:
                self._fetching.pop(body, None)


def split(body: int, data: bytes) -> list[tuple[int, int, memoryview]]:
    """A body as rows of the table `chunks`."""
    view, starts = memoryview(data), range(0, len(data), CHUNK_BYTES)
    return [(body, number, view[at : at + CHUNK_BYTES]) for number, at in enumerate(starts)]


def _batches(sizes: Mapping[int, int]) -> Iterator[list[tuple[int, int]]]:
    """The body and number of every chunk, in lists that one statement may fetch."""
    batch: list[tuple[int, int]] = []
    total = 0
    for body, size in sizes.items():
        for number, at in enumerate(range(0, size, CHUNK_BYTES)):
            if total >= FETCH_BYTES:
                yield batch
                batch, total = [], 0
            batch.append((body, number))
            total += min(CHUNK_BYTES, size - at)
    yield batch
