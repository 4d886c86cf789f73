"""How much work one turn of the event loop may do before other clients are served."""

from typing import Final

from broker.time.clock import Clock

NS_PER_MS: Final = 1_000_000
TURN_MS: Final = 5
# Decoding, requeueing or expiring this many records takes a few milliseconds, even uncompiled.
TURN_RECORDS: Final = 1000
# So do this many lighter steps, such as copying, delivering or validating a small message.
TURN_STEPS: Final = 4096
# A hot loop reads the clock only once in this many iterations.
STRIDE: Final = 64
# Decompressing this many bytes takes about as long as decoding one record.
RECORD_BYTES: Final = 1024


class TurnBudget:
    """Ends a turn after `limit` units of work.

    With a clock, the turn must also have lasted `TURN_MS`, so `limit` is the work between readings.
    """

    def __init__(self, limit: int = TURN_RECORDS, clock: Clock | None = None) -> None:
        self._limit = self._due = limit
        self._clock = clock
        self._work = self._began = 0

    def begin(self, now: int = 0, work: int = 0) -> None:
        """Start a turn at a time, with a running total of work from earlier turns."""
        self._began, self._work, self._due = now, work, work + self._limit

    def spend(self, work: int = 1, size: int = 0) -> bool:
        """Count work and decompressed bytes, and say whether to yield to other clients."""
        self._work += work + size // RECORD_BYTES
        return self.reach(self._work)

    def reach(self, total: int) -> bool:
        """As `spend`, for a caller that already has a running total."""
        if total < self._due:
            return False
        self._due = total + self._limit
        return self._clock is None or self._clock.now() - self._began >= TURN_MS
