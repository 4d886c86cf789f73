"""Tells the home shard of an outpost's traffic, and hears from it how the quotas stand."""

from collections.abc import Callable
from typing import Final

from broker.messages import KAFKA
from broker.shard import Shard
from broker.spread.calls import Activity, Answer, QuotaState
from broker.spread.network import Peer
from broker.time import Timer

# How often the home shard is called: while there is a quota or a refusal to keep to, and otherwise.
LIMITED_MS: Final = 250
UNLIMITED_MS: Final = 1000


class ActivityReporter:
    """It runs until the shard's journal closes. A failed call is not repeated or counted."""

    def __init__(
        self,
        node: int,
        shard: Shard,
        home: Peer,
        connections: Callable[[], int],
        allow: Callable[[QuotaState], None],
    ) -> None:
        self._node = node
        self._shard = shard
        self._home = home
        self._connections = connections
        self._allow = allow
        self._told = (0, 0, 0, 0)
        self._timer = Timer(shard.clock, self._call_home)
        self._call_home()

    def _call_home(self) -> None:
        it, before = self._shard.traffic[KAFKA], self._told
        now = self._told = it.published, it.published_bytes, it.delivered, it.delivered_bytes
        traffic = now[0] - before[0], now[1] - before[1], now[2] - before[2], now[3] - before[3]
        self._home.ask(Activity(self._node, self._connections(), traffic), self._heard)

    def _heard(self, answer: Answer) -> None:
        if isinstance(answer, QuotaState):
            self._allow(answer)
        limits = self._shard.quotas.limits
        shared = limits.max_publish_rate, limits.max_storage_bytes, limits.max_connections
        limited = self._shard.refusal or any(each is not None for each in shared)
        self._timer.at(self._shard.clock.now() + (LIMITED_MS if limited else UNLIMITED_MS))
