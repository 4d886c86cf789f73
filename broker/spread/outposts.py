"""A namespace's outposts as its home shard sees them: their traffic, quotas and connections."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final

from broker.access import Caller, UserQuotas
from broker.messages import KAFKA
from broker.publishing import Ingress
from broker.settings import SECOND
from broker.shard import Action
from broker.spread.calls import (
    Activity,
    Answer,
    Call,
    CloseConnections,
    Connections,
    ListConnections,
    ListedConnection,
    QuotaState,
    Request,
)
from broker.spread.network import Link, Network
from broker.spread.outpost import outpost_name
from broker.spread.tracing import replay
from broker.spread.waiting import when_all
from broker.store import Member
from broker.topics import Topics

# A node that has not reported for this long is taken to have no connections.
SILENT_MS: Final = 3 * SECOND
# A question about connections waits so long for the other nodes.
ANSWER_MS: Final = 2 * SECOND

# Gets the connections of each node that has answered, by its id, and whether all of them have.
Answered = Callable[[tuple[dict[int, list[ListedConnection]], bool]], None]


class Outposts:
    def __init__(
        self,
        name: str,
        network: Network,
        topics: Topics,
        ingress: Ingress,
        quotas: UserQuotas,
        caller: Callable[[str], Caller],
        connections: Callable[[], int],
    ) -> None:
        """`caller` gives a Kafka client for a user's key; `connections` counts all nodes'."""
        self.caller = caller
        self._name = outpost_name(name)
        self._network = network
        self._shard = topics.shard
        self._topics = topics
        self._ingress = ingress
        self._quotas = quotas
        self._connections = connections
        self._reported: dict[int, tuple[int, dict[str, int]]] = {}  # by node: when, and by user

    def connections(self) -> Counter[str]:
        """How many each user has at the outposts, as last reported."""
        since, counts = self._shard.clock.now() - SILENT_MS, Counter[str]()
        for at, by_user in self._reported.values():
            if at > since:
                counts.update(by_user)
        return counts

    def heard(self, report: Activity) -> QuotaState:
        totals = self._shard.traffic[KAFKA]
        published, published_bytes, delivered, delivered_bytes = report.traffic
        totals.published += published
        totals.published_bytes += published_bytes
        totals.delivered += delivered
        totals.delivered_bytes += delivered_bytes
        self._reported[report.node] = self._shard.clock.now(), report.connections
        others = self._connections() - sum(report.connections.values())
        owed = [self._quotas.charge_reported(*each) for each in report.use]
        wait_ms = self._ingress.charge_rate(published)
        return QuotaState(self._shard.refusal, wait_ms, others, owed, self._trace(report))

    def list_connections(self, done: Answered) -> None:
        others = self._network.directory.others()
        self._ask({member.id: ListConnections() for member, _ in others}, done)

    def close(self, ids: Mapping[int, list[int]], done: Answered) -> None:
        """Close the connections that have these ids, which are given by node."""
        self._ask({node: CloseConnections(each) for node, each in ids.items()}, done)

    def _ask(self, calls: Mapping[int, Call], done: Answered) -> None:
        found: dict[int, list[ListedConnection]] = {}

        def ask(to: tuple[Member, Link], ended: Action) -> None:
            def answered(answer: Answer) -> None:
                if isinstance(answer, Connections):
                    found[to[0].id] = answer.listed
                ended()

            self._network.send(Request(self._name, 0, calls[to[0].id]), answered, to)

        def finish(_: bool) -> None:
            done((dict(found), len(found) == len(calls)))

        waits = [partial(ask, to) for to in self._network.directory.others() if to[0].id in calls]
        when_all(self._shard.clock, waits, ANSWER_MS, (), finish)

    def _trace(self, report: Activity) -> bool:
        tracer = self._ingress.router.tracer
        if tracer is None:
            return False
        for batch in report.batches:
            if partition := self._topics.by_log.get(batch.log):
                replay(tracer, batch, self.caller(batch.user), partition)
        if report.missed:
            tracer.missed(report.missed)
        return True
