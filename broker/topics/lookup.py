"""Finds a partition's records by their timestamps, exactly."""

from __future__ import annotations

from typing import NamedTuple

from broker.log import Log
from broker.store.interface import Seek
from broker.topics.config import LONG_MAX
from broker.topics.errands import Pace, find, page, pause
from broker.topics.layouts import layouts


class Stamp(NamedTuple):
    offset: int
    timestamp: int


async def first_since(log: Log, time: int, stop: int) -> Stamp | None:
    """The first record below `stop` whose timestamp is at or after a time."""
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


async def newest(log: Log, stop: int) -> Stamp | None:
    """The first of the records below `stop` that have the greatest timestamp."""
    best = None
    low, high = 0, LONG_MAX
    while low <= high:
        middle = (low + high) // 2
        found = await first_since(log, middle, stop)
        if found is None:
            high = middle - 1
        else:
            best, low = found, found.timestamp + 1
    return best
