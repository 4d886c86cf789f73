"""Shows a partition's committed messages, and finds where a time falls in each partition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.envelope import Item
from broker.packing import unpack
from broker.queues.browse import PAGE_LIMIT_BYTES
from broker.store.changes import Entry
from broker.topics.errands import Answer
from broker.topics.lookup import first_since
from broker.topics.portions import Portions

if TYPE_CHECKING:
    from broker.topics.partition import Partition
    from broker.topics.topic import Topic

# A look at a long run of aborted records ends after so many reads, and says where to go on.
MAX_READS: Final = 256


async def browse(partition: Partition, offset: int, limit: int) -> tuple[list[Item], int]:
    """An errand: the messages from an offset, and the offset to go on from."""
    found: list[Item] = []
    room, stop = PAGE_LIMIT_BYTES, partition.stable
    portions = Portions(partition)
    for _ in range(MAX_READS):
        offset = max(offset, partition.log.start)
        if offset >= stop:
            return found, stop
        entries, end = await _portion(portions, offset)
        for entry in entries:
            if entry.base < stop and partition.visible(entry):
                for item in unpack(entry, partition.topic.address):
                    if item.offset >= offset:
                        found.append(item)
                        room -= item.envelope.size
                        if len(found) >= limit or room <= 0:
                            return found, item.offset + 1
        offset = min(end, stop)
    return found, offset


def _portion(portions: Portions, offset: int) -> Answer[tuple[list[Entry], int]]:
    return Answer(lambda done: portions.fetch(offset, lambda entries, end: done((entries, end))))


async def offset_at(partition: Partition, time: int) -> int:
    """An errand: the first message stamped at or after a time, or else the end."""
    stop = partition.stable
    stamp = await first_since(partition, time, stop)
    return stop if stamp is None else stamp.offset


async def offsets_at(topic: Topic, time: int) -> dict[int, int]:
    return {each.index: await offset_at(each, time) for each in list(topic.partitions)}
