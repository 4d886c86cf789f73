"""An outpost's dealings with the home shard: it reports its traffic, hears how the quotas stand,
and lists or closes its connections for an operator."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final

from broker.access import CONSUME_QUOTA, PUBLISH_QUOTA, Caller, QuotaRate
from broker.errors import ClosedByOperator
from broker.messages import KAFKA
from broker.routing import Router
from broker.spread.calls import (
    Activity,
    Answer,
    Call,
    CloseConnections,
    Connections,
    ListedConnection,
    QuotaState,
)
from broker.spread.network import Peer, Reply
from broker.spread.tracing import OutpostTracer
from broker.time import Timer

# How often the home shard is called: while there is a quota or a refusal to keep to, and otherwise.
LIMITED_MS: Final = 250
UNLIMITED_MS: Final = 1000
TRACED_MS: Final = 20


def outpost_name(home: str) -> str:
    """What calls to a namespace's outpost are addressed to, at any node."""
    return f"{home}-outpost"


class Outpost:
    """It runs until the shard's journal closes. A failed report is not repeated or counted."""

    def __init__(
        self,
        node: int,
        router: Router,
        home: Peer,
        clients: Mapping[int, Caller],
        allow: Callable[[QuotaState], None],
    ) -> None:
        self.journal = router.shard.journal
        self._node = node
        self._shard = shard = router.shard
        self._tracer = OutpostTracer(router)
        self._home = home
        self._clients = clients
        self._allow = allow
        self._told = (0, 0, 0, 0)
        self._timer = Timer(shard.clock, self._report)
        self._report()

    def answer(self, call: Call, reply: Reply) -> None:
        if isinstance(call, CloseConnections):
            for client in map(self._clients.get, call.ids):
                if client is not None and client.drop is not None:
                    client.drop(ClosedByOperator("an operator closed this connection"))
            reply(Connections([]))
        else:
            reply(Connections([_listed(each) for each in self._clients.values()]))

    def _report(self) -> None:
        it, before = self._shard.traffic[KAFKA], self._told
        now = self._told = it.published, it.published_bytes, it.delivered, it.delivered_bytes
        traffic = now[0] - before[0], now[1] - before[1], now[2] - before[2], now[3] - before[3]
        connections = Counter(each.user.name for each in self._clients.values())
        rates = self._byte_rates()
        use = [(each.sharers, each.take_unreported()) for each in rates]
        activity = Activity(self._node, connections, traffic, use, *self._tracer.take())
        self._home.ask(activity, partial(self._heard, rates))

    def _byte_rates(self) -> list[QuotaRate]:
        """The meters of its clients' quotas on bytes. The other quotas guard one node's loop."""
        allowances = filter(None, (each.allowance for each in self._clients.values()))
        rates = (it.rates.get(name) for it in allowances for name in (PUBLISH_QUOTA, CONSUME_QUOTA))
        return list(dict.fromkeys(filter(None, rates)))

    def _heard(self, rates: list[QuotaRate], answer: Answer) -> None:
        if isinstance(answer, QuotaState):
            self._allow(answer)
            for rate, wait_ms in zip(rates, answer.owed_ms, strict=True):
                rate.owe(wait_ms)
        traced = isinstance(answer, QuotaState) and answer.traced
        self._tracer.switch(traced)
        limits = self._shard.quotas.limits
        shared = limits.max_publish_rate, limits.max_storage_bytes, limits.max_connections
        limited = rates or self._shard.refusal or any(each is not None for each in shared)
        wait_ms = TRACED_MS if traced else LIMITED_MS if limited else UNLIMITED_MS
        self._timer.at(self._shard.clock.now() + wait_ms)


def _listed(it: Caller) -> ListedConnection:
    counts = it.published, it.delivered
    return ListedConnection(it.id, it.user.key, it.name, it.peer, it.connected_at, *counts)
