"""Slows a node's cold reads while it has publishers, so that a replay does not delay them.

Unpaced, a replay of 100 partitions raised a live consumer's p99 from 3 ms to 13.
"""

from typing import Final

from broker.settings import MB, SECOND
from broker.time import Clock

# While records are appended, cold reads get this much a second...
PACED_RATE: Final = 96 * MB
# ...and this many times what is appended, so that a reader that is behind always catches up.
CATCH_UP: Final = 2
LIVE_MS: Final = 100  # after an append


class ReplayPacer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._live_until = 0
        self._credit = 0  # bytes that appends have earned for cold reads
        self._paid_until = 0.0  # when the bytes read so far will have been earned

    @property
    def live(self) -> bool:
        """Whether records have just been appended."""
        return self._clock.now() < self._live_until

    @property
    def pacing(self) -> bool:
        """Whether cold reads have just taken more than appends had earned for them."""
        return self.live and self._clock.now() < self._paid_until + LIVE_MS

    def appended(self, size: int) -> None:
        self._live_until = self._clock.now() + LIVE_MS
        self._credit = min(self._credit + CATCH_UP * size, PACED_RATE)

    def delay_ms(self, size: int) -> int:
        """Count the bytes of a cold read, and return how long its reader must wait for them."""
        now = self._clock.now()
        if now >= self._live_until:
            return 0
        size, self._credit = max(0, size - self._credit), max(0, self._credit - size)
        if size:
            self._paid_until = max(self._paid_until, now) + size * SECOND / PACED_RATE
        return max(0, int(self._paid_until) - now)
