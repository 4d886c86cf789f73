"""A namespace's quotas."""

from __future__ import annotations

import msgspec

from broker.errors import Invalid, LimitReached


class Limits(msgspec.Struct, frozen=True, omit_defaults=True):
    """A namespace's quotas, stored under these names. None is no limit."""

    max_queues: int | None = None
    max_topics: int | None = None
    max_groups_per_topic: int | None = None
    max_connections: int | None = None
    max_storage_bytes: int | None = None
    max_publish_rate: int | None = None  # messages a second

    def check(self) -> None:
        for field, value in msgspec.structs.asdict(self).items():
            least = 1 if field == "max_publish_rate" else 0
            if value is not None and not least <= value < 2**62:
                raise Invalid(f"{field} is {value}; it must be {least} or more", "setting", field)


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
