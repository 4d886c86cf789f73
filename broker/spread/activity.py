"""Tells the home shard of an outpost's traffic, and hears from it how the quotas stand."""

from collections.abc import Callable
from typing import Final

from broker.messages import KAFKA
from broker.routing import Router
from broker.spread.calls import Activity, Answer, QuotaState
from broker.spread.network import Peer
from broker.spread.tracing import OutpostTracer
from broker.time import Timer

# How often the home shard is called: while there is a quota or a refusal to keep to, and otherwise.
LIMITED_MS: Final = 250
UNLIMITED_MS: Final = 1000
TRACED_MS: Final = 20


class ActivityReporter:
    """It runs until the shard's journal closes. A failed call is not repeated or counted."""

    def __init__(
        self,
        node: int,
        router: Router,
        home: Peer,
        connections: Callable[[], int],
        allow: Callable[[QuotaState], None],
    ) -> None:
        self._node = node
        self._shard = shard = router.shard
        self._tracer = OutpostTracer(router)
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
        activity = Activity(self._node, self._connections(), traffic, *self._tracer.take())
        self._home.ask(activity, self._heard)

    def _heard(self, answer: Answer) -> None:
        if isinstance(answer, QuotaState):
            self._allow(answer)
        traced = isinstance(answer, QuotaState) and answer.traced
        self._tracer.switch(traced)
        limits = self._shard.quotas.limits
        shared = limits.max_publish_rate, limits.max_storage_bytes, limits.max_connections
        limited = self._shard.refusal or any(each is not None for each in shared)
        wait_ms = TRACED_MS if traced else LIMITED_MS if limited else UNLIMITED_MS
        self._timer.at(self._shard.clock.now() + wait_ms)
