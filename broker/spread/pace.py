"""Spaces out what the home shard does for partitions that nothing there follows."""

from typing import Final

from broker.time import Clock

# It hears of them, and stores what it has heard, once in this time. After a quiet spell it does so
# a few times at once, so that light traffic shows without delay.
PERIOD_MS: Final = 500
BURST: Final = 8


class Pace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._rested_at = 0  # when all the turns so far will have been a period apart

    def take_turn(self) -> int:
        """The ms to wait before the next time."""
        now = self._clock.now()
        self._rested_at = max(self._rested_at, now) + PERIOD_MS
        return max(0, self._rested_at - now - BURST * PERIOD_MS)
