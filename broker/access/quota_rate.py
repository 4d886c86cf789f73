"""The meter of one quota, whose use an outpost reports so that the quota covers all nodes."""

from typing import Final

from broker.settings import SECOND
from broker.shard import Rate
from broker.time import Clock

# A quota's name and limit, and the fields of the `Entity` whose clients use it together.
Sharers = tuple[str, int | float, tuple[str | None, str | None, str | None]]
# Use that was paid for longer ago than this is not reported.
REPORTED_MS: Final = 3 * SECOND


class QuotaRate(Rate):
    def __init__(self, sharers: Sharers, clock: Clock) -> None:
        super().__init__(sharers[1], clock)
        self.sharers = sharers
        self._unreported = 0.0

    def charge(self, amount: float) -> int:
        self._unreported += amount
        return super().charge(amount)

    def charge_reported(self, amount: float) -> int:
        """As `charge`, for use at another node, which is not reported again."""
        return super().charge(amount)

    def take_unreported(self) -> float:
        """What has lately been used at this node, since the last call."""
        used, self._unreported = self._unreported, 0.0
        return min(used, (self.charge(0) + REPORTED_MS) * self.per_second / SECOND)
