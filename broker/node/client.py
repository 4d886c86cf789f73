"""The client object that the protocol adapters hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol

from broker.access import MONITORING, Caller, Right, User
from broker.messages import AMQP, HTTP, KAFKA, MQTT
from broker.queues import Queue
from broker.routing import Binding, Exchange
from broker.topics import Topic

if TYPE_CHECKING:
    from broker.node.namespace import Namespace


class Socket(Protocol):
    """What the test kit may do to a client's connection, whatever its protocol."""

    def delay(self, ms: int) -> None:
        """Hold back for so long what is sent from now on."""

    def mute(self) -> None:
        """Send nothing more."""

    def abort(self) -> None:
        """Cut it off, with no word of the protocol's."""


class Client(Caller):
    """A caller with a reference to its namespace."""

    def __init__(self, namespace: Namespace, protocol: str, user: User) -> None:
        super().__init__(namespace.shard, protocol, user)
        self.namespace = namespace
        self.ingress = namespace.ingress
        self.journal = namespace.shard.journal
        self.on_refusal: Callable[[], None] | None = None  # `shard.refusal` has changed
        self.connection: Socket | None = None  # the adapters' side of it
        self.elsewhere = 0  # if it only stands for a connection at another node, that node's id

    def queue_or_stream(self, name: str, right: Right | None) -> Queue | Topic:
        """What AMQP calls a queue."""
        if name in self.namespace.streams:
            return self.namespace.topics.open(self, name, right)
        return self.namespace.queues.get(self, name, right)

    def sees_connections_of(self, name: str) -> bool:
        """Admins and monitors see all of the namespace's connections, and others their own."""
        return self.user.admin or MONITORING in self.user.tags or name == self.user.name

    def visible_connections(self) -> list[Client]:
        """Those at this node."""
        clients = self.namespace.clients.values()
        return [it for it in clients if not it.forwarded and self.sees_connections_of(it.user.name)]

    def count_connections(self) -> Counter[str]:
        """How many it may see, by protocol, at all nodes."""
        counts = Counter([each.protocol for each in self.visible_connections()])
        if self.namespace.home is not None:
            by_user = self.namespace.home.outposts.connections().items()
            counts[KAFKA] += sum([n for name, n in by_user if self.sees_connections_of(name)])
        return counts

    def visible_bindings(self, exchanges: list[Exchange]) -> list[Binding]:
        bindings = (each for exchange in exchanges for each in exchange.outgoing.values())
        return [each for each in bindings if each.target.seen_by(self)]

    def backlogs(self) -> Iterator[tuple[str, int]]:
        """Each backlog that it may see, under the protocol of its usual readers.

        The caller may pause between items.
        """
        namespace = self.namespace
        for queue in list(namespace.queues.by_id.values()):
            seen = queue.seen_by(self)
            yield MQTT if queue.private else AMQP, queue.held if seen else 0
        for shared in namespace.shared_groups.visible(self):
            yield HTTP, shared.backlog or 0
        for group in namespace.groups.visible(self):
            yield from ((KAFKA, each.lag) for each in namespace.groups.lags(self, group))

    def become(self, user: User) -> None:
        """Go on with the rights of a renewed login."""
        self.user = user
        self.act_with(user.permissions(self.shard.name, self.name, self.peer[0]))
        self.namespace.node.user_quotas.apply(self)
        self.namespace.sessions.renew(self)
        self.namespace.router.changed()
        for consumer in list(self.consumers):
            consumer.recheck()

    def close(self) -> None:
        """Close its consumers, and delete its exclusive queues."""
        self.namespace.clients.pop(self.id, None)
        self.namespace.forwarded.discard(self.id)
        self.drop = self.on_refusal = self.on_throttle = self.connection = None
        if self.allowance is not None:
            self.namespace.node.user_quotas.release(self)
        for consumer in list(self.consumers):
            consumer.close()
        self.namespace.queues.remove_owned(self)
