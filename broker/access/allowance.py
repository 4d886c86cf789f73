"""What one client may use of the rates that it shares with the other clients of its quotas."""

from typing import Final

from broker.access.quota_rate import QuotaRate
from broker.errors import Throttled

PUBLISH_QUOTA: Final = "publish_bytes_per_second"
CONSUME_QUOTA: Final = "consume_bytes_per_second"
REQUEST_TIME: Final = "request_percentage"  # of the loop's time
MUTATIONS: Final = "controller_mutation_rate"  # partitions made or deleted, a second
CLIENT_RATES: Final = (PUBLISH_QUOTA, CONSUME_QUOTA, REQUEST_TIME, MUTATIONS)
MS_PER_PERCENT: Final = 10  # of each second
# A response is filled until its client must wait this long, so that it is not asked for in crumbs.
OVERDRAFT_MS: Final = 100


class Allowance:
    """Only a client that has a quota has one. What it uses is never refused, but is waited for."""

    def __init__(self, user: str, rates: dict[str, QuotaRate], basis: object) -> None:
        self.user = user
        self.basis = basis  # the quotas that it was worked out from
        self.rates = rates  # by quota

    def charge(self, quota: str, amount: float) -> int:
        """Count an amount, and return the ms for which the client must now wait."""
        rate = self.rates.get(quota)
        return 0 if rate is None else rate.charge(amount)

    def wait_ms(self, quotas: tuple[str, ...]) -> int:
        return max(self.charge(quota, 0) for quota in quotas)

    def most_at_once(self, quota: str, wanted: int) -> int:
        rate = self.rates.get(quota)
        return wanted if rate is None else min(wanted, rate.within(OVERDRAFT_MS))

    def check(self, quota: str) -> None:
        """Refuse a request that has no connection to wait on, while the quota is overdrawn."""
        if wait_ms := self.charge(quota, 0):
            limit = self.rates[quota].per_second
            raise Throttled(f"user {self.user!r} is over its quota {quota} of {limit}", wait_ms)
