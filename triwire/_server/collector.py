"""Looks for garbage in cycles in place of Python, which stops everyone for as long as it takes.

Objects that last are frozen, so that a look covers only the few since. What commonly ends after a
long life (a connection, a queue, a session) is freed at once, having let go of its own parts.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import Final

from broker.memory import OVERHEAD_BYTES
from broker.node import Node
from broker.settings import MINUTE, SECOND
from broker.time import Clock

# Python's count of new objects is net of those freed, so it can miss 100,000. They are listed.
TICK_MS: Final = 100
# A look is due with so many new objects, or after so long. It takes about 0.3 ms a thousand.
NEW_OBJECTS: Final = 10_000
LOOK_MS: Final = 10 * SECOND
# With so many survivors, they are frozen. A burst of more than this is frozen unseen.
SURVIVORS: Final = 10_000
BURST_OBJECTS: Final = 25_000
# The frozen are looked through too, if the allocations that nothing accounts for have doubled.
THAW_MS: Final = 10 * MINUTE
LEAST_BLOCKS: Final = 300_000  # the code, with every protocol loaded
# A little more than each is measured to take.
BLOCKS_A_THING: Final = 150
CACHED_BYTES_A_BLOCK: Final = 50


def blocks_in_use(node: Node) -> int:
    """Roughly, the allocations that connections, queues, partitions and messages account for."""
    namespaces = node.namespaces.values()
    things = node.sockets + sum(len(s.queues.by_id) + len(s.topics.by_log) for s in namespaces)
    places = node.memory.unsettled.count * OVERHEAD_BYTES
    cached = node.memory.ready_bytes + node.cache.tail_bytes + places
    return things * BLOCKS_A_THING + cached // CACHED_BYTES_A_BLOCK


def _count(generation: int | None) -> int:
    """In one call, so that no other thread runs while the list holds its objects.

    Otherwise this thread may be left to free a SQLite statement, which waits for a checkpoint.
    """
    return sum(map(len, map(gc.get_objects, [generation])))


class Collector:
    def __init__(self, clock: Clock, in_use: Callable[[], int]) -> None:
        gc.disable()
        gc.freeze()
        self._clock = clock
        self._in_use = in_use
        self._looked_at = clock.now()
        self._base = self._unexplained()
        clock.after(TICK_MS, self._tick)
        clock.after(THAW_MS, self._thaw)

    def _tick(self) -> None:
        self._clock.after(TICK_MS, self._tick)
        new, now = _count(0), self._clock.now()
        if new > BURST_OBJECTS:
            gc.freeze()
        elif new >= NEW_OBJECTS or now - self._looked_at >= LOOK_MS:
            self._looked_at = now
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
