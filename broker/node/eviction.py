"""`disk_full = "evict"`: gives up the node's oldest topic data while the disk is low.

Topics that are only compacted hold state rather than history, so they are spared, as queues are.
So is a partition with records in the object store, all of which would have to go first.
"""

from __future__ import annotations

import heapq
import logging
from typing import TYPE_CHECKING, Final

from broker.settings import MINUTE, SECOND
from broker.shard import committed, find, run
from broker.store import Seek, Usage, objects_of
from broker.topics import Partition, oldest_arrival

if TYPE_CHECKING:
    from broker.node.node import Node

logger: Final = logging.getLogger("triwire.topics")

# A round gives up this fraction of what the store holds, in steps of this fraction of that.
PARTS: Final = 16
# The store needs a moment to give space back. Rounds that did not wait for it would empty the node.
SETTLE_MS: Final = 2 * SECOND
# A round never ends if a namespace closes under it.
GIVE_UP_MS: Final = MINUTE
# A round is over in a moment, and an alarm has to last until monitoring looks.
ALARM_MS: Final = 5 * MINUTE


class Eviction:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._free_when_low: int | None = None
        self._next_round = 0
        self._alarm_until = 0

    @property
    def recent(self) -> bool:
        """Whether topic data has lately been deleted early."""
        return self._node.clock.now() < self._alarm_until

    def copes(self, usage: Usage) -> bool:
        """Evict if a round is due, and say whether publishing may go on despite the low disk."""
        if not usage.low or usage.stuck or self._node.settings.disk_full != "evict":
            self._free_when_low = None
            return False
        objects = objects_of(self._node.store)
        if objects is not None and objects.relieving:
            return False
        if self._free_when_low is None:
            self._free_when_low = usage.free
        spreading = self._node.spreading
        registries = [each.topics for each in self._node.namespaces.values()]
        registries += [each.topics for each in (spreading.shards() if spreading else ())]
        partitions = [
            partition
            for topics in registries
            for partition in topics.by_log.values()
            if partition.remote is None and _evictable(partition)
        ]
        if partitions and self._node.clock.now() >= self._next_round:
            if not self.recent:
                logger.warning("the disk is low: evicting the oldest topic data (disk_full)")
            self._alarm_until = self._node.clock.now() + ALARM_MS
            self._wait(GIVE_UP_MS)
            overrun = max(0, self._free_when_low - usage.free)
            size = usage.used // PARTS + overrun + 1
            run(_evict(partitions, size), lambda _: self._wait(SETTLE_MS))
        return bool(partitions) and not usage.dire and 2 * usage.free >= self._free_when_low

    def _wait(self, delay_ms: int) -> None:
        self._next_round = self._node.clock.now() + delay_ms


def _evictable(partition: Partition) -> bool:
    log = partition.log
    if log.is_cold(log.start):
        return False
    return partition.config.delete and log.start < partition.last_stable_offset and not log.deleted


async def _evict(partitions: list[Partition], size: int) -> None:
    by_age: list[tuple[int, int]] = []

    async def enqueue(index: int) -> None:
        arrival = await oldest_arrival(partitions[index]) if _evictable(partitions[index]) else None
        if arrival is not None:
            heapq.heappush(by_age, (arrival, index))

    for index in range(len(partitions)):
        await enqueue(index)
    step = size // PARTS + 1
    while size > 0 and by_age:
        index = heapq.heappop(by_age)[1]
        if _evictable(partitions[index]):
            size -= await _trim(partitions[index], step)
            await enqueue(index)


async def _trim(partition: Partition, size: int) -> int:
    """Trim at least `size` bytes, or all that can go, and return how many were trimmed."""
    log, stable = partition.log, partition.last_stable_offset
    start, before = log.start, log.size
    kept = await find(log, Seek.SIZE, max(0, before - size), start)
    partition.trim(stable if kept < 0 else min(max(kept, start + 1), stable))
    partition.topic.shard.discards["evicted"] += log.start - start
    await committed(log.journal)
    return min(before, max(size, before - log.size))  # it may have grown meanwhile
