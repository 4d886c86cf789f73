"""Schedules garbage collection, because Python's own full collections pause every client.

Long-lived objects are frozen, so that a collection scans only the newer ones. Connections, queues
and sessions break their own reference cycles when they end, so they are freed even if frozen.
"""

import gc
import sys
from collections.abc import Callable
from typing import Final

from broker.memory import OVERHEAD_BYTES
from broker.node import Node
from broker.settings import MINUTE, SECOND
from broker.time import Clock

# New objects are counted this often by listing them: gc.get_count is net of those freed.
TICK_MS: Final = 100
# A collection is due with this many new objects, or after this long. It takes 0.3 ms a thousand.
NEW_OBJECTS: Final = 10_000
COLLECT_MS: Final = 10 * SECOND
# Survivors are frozen once there are this many. A burst above BURST_OBJECTS is frozen unscanned.
SURVIVORS: Final = 10_000
BURST_OBJECTS: Final = 25_000
# This often, frozen objects are scanned too, if the unaccounted allocations have doubled.
THAW_MS: Final = 10 * MINUTE
LEAST_BLOCKS: Final = 300_000  # the code, with every protocol loaded
# Estimates for a connection, queue or partition and for cached data, a little above the measured.
BLOCKS_PER_ENTITY: Final = 150
CACHED_BYTES_PER_BLOCK: Final = 50


def blocks_in_use(node: Node) -> int:
    """Estimate the allocations that connections, queues, partitions and messages account for."""
    namespaces = node.namespaces.values()
    overhead = node.memory.unsettled.count * OVERHEAD_BYTES
    entities = node.sockets + sum(len(s.queues.by_id) + len(s.topics.by_log) for s in namespaces)
    cached = node.memory.ready_bytes + node.cache.tail_bytes + overhead
    return entities * BLOCKS_PER_ENTITY + cached // CACHED_BYTES_PER_BLOCK


def _count(generation: int | None) -> int:
    """Count tracked objects in one call, so that no other thread runs while a list holds them.

    Otherwise this thread may be left to free a SQLite statement, which waits for a checkpoint.
    """
    return sum(map(len, map(gc.get_objects, [generation])))


class Collector:
    def __init__(self, clock: Clock, in_use: Callable[[], int]) -> None:
        gc.disable()
        gc.freeze()
        self._clock = clock
        self._in_use = in_use
        self._collected_at = clock.now()
        self._base = self._unexplained()
        clock.after(TICK_MS, self._tick)
        clock.after(THAW_MS, self._thaw)

    def _tick(self) -> None:
        self._clock.after(TICK_MS, self._tick)
        new, now = _count(0), self._clock.now()
        if new > BURST_OBJECTS:
            gc.freeze()
        elif new >= NEW_OBJECTS or now - self._collected_at >= COLLECT_MS:
            self._collected_at = now
            gc.collect()
            if _count(None) >= SURVIVORS:
                gc.freeze()

    def _thaw(self) -> None:
        self._clock.after(THAW_MS, self._thaw)
        if self._unexplained() >= 2 * self._base:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._base = self._unexplained()

    def _unexplained(self) -> int:
        return max(LEAST_BLOCKS, sys.getallocatedblocks() - self._in_use())
