"""Shows a partition's committed messages, and finds where a time falls in each partition."""

from typing import Final

from broker.errors import Unavailable
from broker.messages import Item
from broker.shard import PAGE_LIMIT_BYTES, Future, obtained, unpack
from broker.store import Entry
from broker.topics.chunked_reader import ChunkedReader
from broker.topics.lookup import first_since
from broker.topics.partition import Partition
from broker.topics.topic import Topic

# Browsing a long run of aborted records stops after this many reads, and returns the next offset.
MAX_READS: Final = 256


async def browse_partition(partition: Partition, offset: int, limit: int) -> tuple[list[Item], int]:
    """Return the messages from an offset, and the offset to read next."""
    found: list[Item] = []
    room, stop = PAGE_LIMIT_BYTES, partition.last_stable_offset
    chunks = ChunkedReader(partition)
    for _ in range(MAX_READS):
        offset = max(offset, partition.log.start)
        if offset >= stop:
            return found, stop
        items, offset = await committed_chunk(partition, chunks, offset, stop)
        for item in items:
            found.append(item)
            room -= item.envelope.size
            if len(found) >= limit or room <= 0:
                return found, item.offset + 1
    return found, offset


async def committed_chunk(
    partition: Partition, chunks: ChunkedReader, offset: int, stop: int
) -> tuple[list[Item], int]:
    """Return the next chunk's committed messages below `stop`, and the offset to read next."""
    offset = max(offset, partition.log.start)
    if offset >= stop:
        return [], stop
    entries, end = await obtained(
        Future[tuple[list[Entry], int] | Unavailable](
            lambda done: chunks.fetch(offset, lambda entries, end: done((entries, end)), done)
        )
    )
    committed = (each for each in entries if each.base < stop and partition.is_committed(each))
    items = (item for each in committed for item in unpack(each, partition.topic.address))
    return [item for item in items if offset <= item.offset < stop], min(end, stop)


async def offset_at(partition: Partition, time: int) -> int:
    """Return the offset of the first message at or after a time, or else the end offset."""
    stop = partition.last_stable_offset
    stamp = await first_since(partition, time, stop)
    return stop if stamp is None else stamp.offset


async def offsets_at(topic: Topic, time: int) -> dict[int, int]:
    return {each.index: await offset_at(each, time) for each in list(topic.partitions)}
