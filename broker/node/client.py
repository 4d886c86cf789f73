"""The client object that the protocol adapters hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from broker.access import Caller, User

if TYPE_CHECKING:
    from broker.node.namespace import Namespace


class Client(Caller):
    """A caller with a reference to its namespace."""

    def __init__(self, namespace: Namespace, protocol: str, user: User) -> None:
        super().__init__(namespace.shard, protocol, user)
        self.namespace = namespace
        self.journal = namespace.shard.journal
        self.on_refusal: Callable[[], None] | None = None  # `shard.refusal` has changed

    def close(self) -> None:
        """Close its consumers, and delete its exclusive queues."""
        self.namespace.clients.pop(self.id, None)
        self.drop = self.on_refusal = None
        for consumer in list(self.consumers):
            consumer.close()
        self.namespace.queues.remove_owned(self)
