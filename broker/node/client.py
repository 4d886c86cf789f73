"""The client object that the protocol adapters hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from broker.access import Caller, User
from broker.messages import AMQP, HTTP, KAFKA, MQTT
from broker.routing import Binding, Exchange

if TYPE_CHECKING:
    from broker.node.namespace import Namespace


class Client(Caller):
    """A caller with a reference to its namespace."""

    def __init__(self, namespace: Namespace, protocol: str, user: User) -> None:
        super().__init__(namespace.shard, protocol, user)
        self.namespace = namespace
        self.ingress = namespace.ingress
        self.journal = namespace.shard.journal
        self.on_refusal: Callable[[], None] | None = None  # `shard.refusal` has changed
        self.connection: object = None  # the adapters' side of it, opaque here

    def visible_connections(self) -> list[Client]:
        """An admin sees all of the namespace's connections, and any other user their own."""
        user, clients = self.user, self.namespace.clients.values()
        return [each for each in clients if user.admin or each.user is user]

    def visible_bindings(self, exchanges: list[Exchange]) -> list[Binding]:
        bindings = (each for exchange in exchanges for each in exchange.outgoing.values())
        return [each for each in bindings if self.sees(each.target.name)]

    def backlogs(self) -> Iterator[tuple[str, int]]:
        """Each backlog that it may see, under the protocol of its usual readers.

        The caller may pause between items.
        """
        namespace = self.namespace
        for queue in list(namespace.queues.by_id.values()):
            yield MQTT if queue.private else AMQP, queue.held if self.sees(queue.name) else 0
        for shared in namespace.shared_groups.visible(self):
            yield HTTP, shared.backlog or 0
        for group in namespace.groups.visible(self):
            yield from ((KAFKA, each.lag) for each in namespace.groups.lags(self, group))

    def close(self) -> None:
        """Close its consumers, and delete its exclusive queues."""
        self.namespace.clients.pop(self.id, None)
        self.drop = self.on_refusal = self.connection = None
        for consumer in list(self.consumers):
            consumer.close()
        self.namespace.queues.remove_owned(self)
