"""Shows the messages before an offset, across the gaps that compaction and transactions leave."""

from typing import Final

from broker.messages import Item
from broker.shard import PAGE_LIMIT_BYTES
from broker.topics.browse import browse_partition
from broker.topics.partition import Partition

MOST_WINDOWS: Final = 256


async def browse_before(partition: Partition, stop: int, limit: int) -> tuple[list[Item], bool]:
    """Return the last messages below an offset, in order, and whether there may be older ones.

    A log is only read forwards. So this reads windows that end where the last one began: twice as
    wide after one that fitted a page, and half as wide after one that did not.
    """
    found: list[Item] = []  # the newest first
    stop, room, width = min(stop, partition.last_stable_offset), PAGE_LIMIT_BYTES, limit + 1
    for _ in range(MOST_WINDOWS):
        start = max(partition.log.start, stop - width)
        if start >= stop:
            return found[::-1], False
        items, onward = await browse_partition(partition, start, limit + 1)
        if onward < stop:
            width = max(1, (stop - start) // 2)
            continue
        for item in reversed([each for each in items if each.offset < stop]):
            if len(found) >= limit or room <= 0:
                return found[::-1], True
            found.append(item)
            room -= item.envelope.size
        stop, width = start, 2 * width
    return found[::-1], True
