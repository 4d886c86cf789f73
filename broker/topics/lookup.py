"""Finds a partition's records by their timestamps, exactly."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, NamedTuple

from broker.log import Log
from broker.store.interface import Seek
from broker.topics.config import LONG_MAX
from broker.topics.errands import Answer, Pace, find, page, pause, run
from broker.topics.layouts import layouts

if TYPE_CHECKING:
    from broker.topics.partition import Partition

# So many of a namespace's searches may each hold a decompressed batch.
SEARCHES: Final = 4


class Stamp(NamedTuple):
    offset: int
    timestamp: int


async def first_since(partition: Partition, time: int, stop: int) -> Stamp | None:
    """The first record below `stop` whose timestamp is at or after a time."""
    if partition.log.start >= stop:
        return None
    searches = partition.topic.space.topics.searches

    # This is an errand of its own, so that it gives up its slot even if the caller is dropped.
    async def attempt() -> Stamp | Exception | None:
        try:
            return await _search(partition.log, time, stop)
        except Exception as error:
            return error

    found = await Answer[Stamp | Exception | None](
        lambda done: searches.acquire(lambda: run(attempt(), searches.releasing(done)))
    )
    if isinstance(found, Exception):
        raise found
    return found


async def _search(log: Log, time: int, stop: int) -> Stamp | None:
    pace = Pace()
    offset = log.start
    while offset < stop:
        base = await find(log, Seek.PRODUCED, max(time, 0), offset)
        entries = await page(log, base, 1) if 0 <= base < stop else []
        if not entries or entries[0].base >= stop:
            break
        entry = entries[0]
        for record in layouts[entry.encoding].records(entry) if entry.produced >= 0 else ():
            if record.timestamp >= time and record.offset >= log.start:
                return Stamp(record.offset, record.timestamp)
            if pace.due():
                await pause(log.journal)
        offset = entry.end
    return None


async def newest(partition: Partition, stop: int) -> Stamp | None:
    """The first of the records below `stop` that have the greatest timestamp."""
    best = None
    low, high = 0, LONG_MAX
    while low <= high:
        middle = (low + high) // 2
        found = await first_since(partition, middle, stop)
        if found is None:
            high = middle - 1
        else:
            best, low = found, found.timestamp + 1
    return best
