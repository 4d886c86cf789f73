"""A namespace's quotas, and the meter for any quota on a rate."""

from __future__ import annotations

import msgspec

from broker.errors import Invalid, LimitReached
from broker.settings import HOUR, SECOND
from broker.time import Clock


class Limits(msgspec.Struct, frozen=True, omit_defaults=True):
    """A namespace's quotas, stored under these names. None is no limit."""

    max_queues: int | None = None
    max_topics: int | None = None
    max_groups_per_topic: int | None = None
    max_connections: int | None = None
    max_storage_bytes: int | None = None
    max_publish_rate: int | None = None  # messages a second
    partition_shards: int | None = None  # as asked for; None follows the setting

    def check(self) -> None:
        for field, value in msgspec.structs.asdict(self).items():
            least = 1 if field == "max_publish_rate" else 0
            if value is not None and not least <= value < 2**62:
                raise Invalid(f"{field} is {value}; it must be {least} or more", "setting", field)


class Rate:
    """Use against a limit for each second. One second's worth may come at once."""

    def __init__(self, per_second: float, clock: Clock) -> None:
        self.per_second = per_second
        self._paid_until = 0.0  # when all that was used so far will have been within the limit
        self._clock = clock

    @property
    def rested(self) -> bool:
        return self._paid_until <= self._clock.now() - SECOND

    def owe(self, wait_ms: int) -> None:
        """Count use that was made elsewhere, as far as it makes this long a wait."""
        if wait_ms:
            self._paid_until = max(self._paid_until, self._clock.now() + wait_ms)

    def within(self, ms: int) -> int:
        """How much may be used now with no longer a wait than this."""
        unused_ms = min(SECOND, self._clock.now() - self._paid_until)
        return max(0, int((unused_ms + ms) * self.per_second / SECOND))

    def charge(self, amount: float) -> int:
        """Count an amount, and return the ms until the rate has caught up, or at most an hour."""
        now = self._clock.now()
        self._paid_until = max(self._paid_until, now - SECOND) + amount * SECOND / self.per_second
        return int(min(max(0, self._paid_until - now), HOUR))


class Quotas:
    def __init__(self, namespace: str, limits: Limits) -> None:
        self.limits = limits
        self._namespace = namespace

    def check(self, quota: str, used: int) -> None:
        """Raise if `used` has already reached the quota."""
        limit = getattr(self.limits, quota)
        if limit is not None and used >= limit:
            text = f"namespace {self._namespace!r} has reached its quota {quota} of {limit}"
            raise LimitReached(text, "quota", quota)
