"""The keys of a shard that loading its namespace will ask for, fetched ahead in a few pages."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain
from typing import Final

from broker.store.cluster import Bulk
from broker.store.interface import Pairs
from broker.store.postgres.reader import Reader
from broker.store.tier import END_OF_KEYS

LAST_KEY: Final = END_OF_KEYS


class Preload:
    def __init__(self, pairs: Pairs, bulk: Sequence[Bulk]) -> None:
        self._pairs = pairs
        self._bulk = bulk

    def get(self, start: bytes, stop: bytes) -> Pairs | None:
        """The keys in `[start, stop)`, or None if some may not have been fetched."""
        one_key = stop == start + b"\0"
        if stop > LAST_KEY or any(
            start < each.stop and each.start < stop and not (one_key and len(start) == each.summary)
            for each in self._bulk
        ):
            return None
        return between(self._pairs, start, stop)


def between(pairs: Pairs, start: bytes, stop: bytes) -> Pairs:
    return pairs[bisect_left(pairs, (start, b"")) : bisect_left(pairs, (stop, b""))]


async def preload(reader: Reader, bulk: Sequence[Bulk]) -> Preload:
    loads, start = [], b""
    for each in sorted(bulk):
        loads.append(reader.load(start, each.start))
        if each.summary is not None:
            loads.append(reader.load_prefixes(each.start, each.stop, each.summary))
        start = each.stop
    loads.append(reader.load(start, LAST_KEY))
    return Preload(list(chain.from_iterable(await asyncio.gather(*loads))), bulk)
