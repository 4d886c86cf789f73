"""One request being served: who sent it, and the ways to answer it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Final, Generic, NamedTuple, ParamSpec, TypeVar

from broker.errors import BrokerError
from broker.node import Client
from broker.shard import Future, pause, run
from broker.time import TurnBudget
from broker.topics import Topic
from protocols.kafka.codec import Struct

if TYPE_CHECKING:
    from protocols.kafka.handler import KafkaHandler
    from protocols.kafka.registry import ApiHandler
    from protocols.kafka.settings import KafkaSettings

Response = TypeVar("Response", bound=Struct)
P = ParamSpec("P")
T = TypeVar("T")

NO_LEADER: Final = -1


class Leader(NamedTuple):
    id: int
    epoch: int
    replicas: list[int]


class Call(Generic[Response]):
    """As in Apache Kafka, a connection's next request starts once this one has been answered.

    Only the first answer counts, and none does after the connection has gone.
    """

    def __init__(
        self,
        handler: KafkaHandler,
        api_handler: ApiHandler,
        version: int,
        correlation: bytes,
        client_id: str,
        request: Any,
    ) -> None:
        self.handler = handler
        self.api_handler = api_handler
        self.version = version
        self.correlation = correlation
        self.client_id = client_id
        self.request = request
        self.answered = False
        # Set by a handler that waits. It runs if the connection goes before the answer.
        self.on_abandon: Callable[[], None] | None = None

    @property
    def client(self) -> Client:
        return self.handler.client

    @property
    def settings(self) -> KafkaSettings:
        return self.handler.settings

    @property
    def client_host(self) -> str:
        return self.handler.connection.peer[0]

    @property
    def address(self) -> tuple[str, int]:
        """The host and port at which this client is told to reach the node."""
        return self.handler.connection.advertised()

    @property
    def node_id(self) -> int:
        """This node. Unless it is an outpost, it coordinates everything in the namespace."""
        return self.handler.connection.node.id

    @property
    def brokers(self) -> dict[int, tuple[str, int]]:
        """The address of every live node, by id."""
        connection = self.handler.connection
        cluster = connection.node.cluster
        others = {} if cluster is None else cluster.kafka_brokers(connection.listener.name)
        return {self.node_id: self.address, **others}

    @property
    def leader_epoch(self) -> int:
        """Of the home shard: in a cluster it rises when a node takes up the namespace."""
        return self.client.journal.store.epoch

    @property
    def controller_id(self) -> int:
        """The node that serves the home shard, or else this one, which passes requests on."""
        namespace = self.client.namespace
        owner = namespace.node.owner(namespace.name) if namespace.outpost else None
        return owner.id if owner is not None and owner.id in self.brokers else self.node_id

    def leaders(self, topic: Topic) -> list[Leader]:
        """The leader of each of a topic's partitions."""
        spread = self.client.namespace.spread
        if spread is None or not topic.shards:
            return [Leader(self.node_id, self.leader_epoch, [self.node_id])] * len(topic.partitions)
        brokers, by_shard = self.brokers, {}
        for number in set(topic.shards):
            owner, epoch, _ = spread.assignment(number)
            replicas = [owner] if owner is not None and owner in brokers else []
            by_shard[number] = Leader(replicas[0] if replicas else NO_LEADER, epoch, replicas)
        return [by_shard[number] for number in topic.shards]

    def reply(self, response: Response) -> None:
        """Answer once everything changed so far is durable."""
        self.handler.answer(self, response, durable=True)

    def reply_now(self, response: Response) -> None:
        """Answer with something that depends on no open commit."""
        self.handler.answer(self, response, durable=False)

    def reply_in_slices(
        self, work: Iterable[T], weight: int, respond: Callable[[list[T]], Response]
    ) -> None:
        """Collect results as `each` does, then reply."""

        async def draw() -> Response:
            return respond(await self.each(work, weight))

        run(draw(), self.reply, self.guarded)

    async def each(self, work: Iterable[T], weight: int = 1) -> list[T]:
        """Collect results that each cost `weight` records, serving others between turns."""
        results: list[T] = []
        budget = self.handler.kept(TurnBudget)
        for result in work:
            results.append(result)
            if budget.spend(weight):
                await pause(self.client.journal)
        return results

    async def pace(self, weight: int = 1) -> None:
        """Count work, and let others be served if the connection has had a turn's worth."""
        if self.handler.kept(TurnBudget).spend(weight):
            await pause(self.client.journal)

    async def catalogue_durable(self) -> None:
        """Wait until the changes to users, ACLs and quotas are durable, and known to every node."""
        if error := await Future[BrokerError | None](self.handler.connection.node.after_catalogue):
            raise error

    def no_reply(self) -> None:
        self.handler.answer(self, None, durable=False)

    def fail(self, error: Exception) -> None:
        """Answer with the API's error response, just as if it had raised the error."""
        self.handler.fail(self, error)

    def hang_up(self, why: str) -> None:
        """Close the connection after the earlier answers, and log why."""
        self.handler.hang_up(why)

    def mark_answered(self) -> None:
        """No later answer counts. `on_abandon` goes too, as it would keep this in a cycle."""
        self.answered, self.on_abandon = True, None

    def guarded(self, step: Callable[P, None]) -> Callable[P, None]:
        """Wrap a callback: it is skipped once answered, and what it raises fails the call."""

        def guarded_step(*args: P.args, **kwargs: P.kwargs) -> None:
            if not self.answered:
                try:
                    step(*args, **kwargs)
                except Exception as error:
                    self.fail(error)

        return guarded_step
