"""Finds a partition's records by their timestamps, exactly."""

from typing import NamedTuple

from broker.shard import Future, Log, find, page, pause, run
from broker.store import Seek
from broker.time import TurnBudget
from broker.topics.config import LONG_MAX
from broker.topics.layouts import LAYOUTS
from broker.topics.partition import Partition


class OffsetAndTimestamp(NamedTuple):
    offset: int
    timestamp: int


async def first_since(partition: Partition, time: int, stop: int) -> OffsetAndTimestamp | None:
    """The first record below `stop` whose timestamp is at or after a time."""
    if partition.log.start >= stop:
        return None
    searches = partition.topic.shard.searches

    # This is a task of its own, so that it releases the semaphore even if the caller is dropped.
    async def attempt() -> OffsetAndTimestamp | Exception | None:
        try:
            return await _search(partition.log, time, stop)
        except Exception as error:
            return error

    found = await Future[OffsetAndTimestamp | Exception | None](
        lambda done: searches.acquire(lambda: run(attempt(), searches.releasing(done)))
    )
    if isinstance(found, Exception):
        raise found
    return found


async def _search(log: Log, time: int, stop: int) -> OffsetAndTimestamp | None:
    budget = TurnBudget()
    offset = log.start
    while offset < stop:
        base = await find(log, Seek.PRODUCED, max(time, 0), offset)
        entries = await page(log, base, 1) if 0 <= base < stop else []
        if not entries or entries[0].base >= stop:
            break
        entry = entries[0]
        for record in LAYOUTS[entry.encoding].records(entry) if entry.produced >= 0 else ():
            if record.timestamp >= time and record.offset >= log.start:
                return OffsetAndTimestamp(record.offset, record.timestamp)
            if budget.spend():
                await pause(log.journal)
        offset = entry.end
    return None


async def newest(partition: Partition, stop: int) -> OffsetAndTimestamp | None:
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
