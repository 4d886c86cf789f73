"""Decides when Python looks for garbage in cycles, since nobody is served while it does.

Messages make no cycles, but a connection, a queue or a session that has ended leaves some, and
they may hold messages.
"""

from __future__ import annotations

import gc
import sys
from typing import Final

from broker.clock import Clock
from broker.setting import MINUTE, SECOND

# Python's own collections look at 40,000 new objects at most, and never at the old ones.
THRESHOLDS: Final = (20_000, 0, 2**31 - 1)
LOOK_MS: Final = 10 * SECOND
REST_MS: Final = 10 * MINUTE
# A heap of so many allocations takes some 30 ms to look through. That is done after a rest, or
# sooner if it has gained a few.
SMALL_BLOCKS: Final = 250_000
FEW_BLOCKS: Final = 10_000
# A larger one is left alone for the rest, and then until it has grown by so much.
GROWTH: Final = 1.25


class Collector:
    """What exists when this is made is taken to be permanent."""

    def __init__(self, clock: Clock) -> None:
        gc.freeze()
        gc.set_threshold(*THRESHOLDS)
        gc.enable()
        self._clock = clock
        self._permanent = self._survivors = sys.getallocatedblocks()
        self._collected_at = clock.now()
        clock.after(LOOK_MS, self._look)

    def _look(self) -> None:
        self._clock.after(LOOK_MS, self._look)
        blocks, now = sys.getallocatedblocks(), self._clock.now()
        rested = now - self._collected_at >= REST_MS
        self._survivors = min(self._survivors, blocks)
        if blocks - self._permanent <= SMALL_BLOCKS:
            due = rested or blocks >= self._survivors + FEW_BLOCKS
        else:
            due = rested and blocks >= GROWTH * self._survivors
        if due:
            gc.collect()
            self._survivors, self._collected_at = sys.getallocatedblocks(), now
