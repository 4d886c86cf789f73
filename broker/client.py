"""A user at work in a namespace: what every call into the core is made on behalf of."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from broker.access.user import Right, User
from broker.errors import BrokerError, Denied
from broker.patterns import swap

if TYPE_CHECKING:
    from broker.delivery.consumer import Consumer
    from broker.namespace import Namespace
    from broker.queues.queue import Queue


class Traffic:
    """One protocol's totals in one namespace, since the node started."""

    def __init__(self) -> None:
        self.published = 0
        self.published_bytes = 0
        self.delivered = 0
        self.delivered_bytes = 0


class Client:
    """`Node.connect` makes one for a connection; `Namespace.caller` for work that has none."""

    def __init__(self, space: Namespace, protocol: str, user: User) -> None:
        self.space = space
        self.protocol = protocol
        self.user = user
        self.id = 0  # of its connection, if it has one
        self.name = ""  # what it calls itself
        self.peer: tuple[str, int] = ("", 0)
        self.connected_at: int = space.clock.now()
        self.published = 0
        self.delivered = 0
        self.consumers: dict[Consumer, None] = {}
        self.queues: list[Queue] = []  # those that end with it
        self.drop: Callable[[BrokerError], None] | None = None  # ends its connection
        self.on_refusal: Callable[[], None] | None = None  # `space.refusal` has changed
        self._traffic = space.traffic[protocol]

    @property
    def operator(self) -> bool:
        """With no connection of its own, it is not shut out of other connections' queues."""
        return self.id == 0

    def count_publish(self, messages: int, size: int) -> None:
        self.published += messages
        self._traffic.published += messages
        self._traffic.published_bytes += size

    def count_delivery(self, messages: int, size: int) -> None:
        self.delivered += messages
        self._traffic.delivered += messages
        self._traffic.delivered_bytes += size

    def may(self, right: Right, name: str) -> bool:
        """For the name of a queue, topic, exchange or the like, which is dotted."""
        return self.user.admin or self.user.may(right, swap(name))

    def require(self, right: Right, kind: str, name: str) -> None:
        if not self.user.admin:
            self.user.require(right, kind, name, swap(name))

    def sees(self, name: str) -> bool:
        return self.may(self.some_right(name), name)

    def some_right(self, name: str) -> Right:
        """A right that it has to a name, if it has any."""
        for right in (Right.WRITE, Right.MANAGE):
            if self.may(right, name):
                return right
        return Right.READ

    @property
    def holder(self) -> str:
        """Whose a group is that it sets up. An admin does that for others, so it is nobody's."""
        return "" if self.user.admin else self.user.name

    def may_use(self, owner: str, name: str) -> bool:
        """A group, session or transactional id is its maker's, and theirs who manage its name."""
        return owner in ("", self.user.name) or self.may(Right.MANAGE, name)

    def check_use(self, owner: str, kind: str, name: str) -> None:
        if not self.may_use(owner, name):
            text = (
                f"{kind} {name!r} belongs to another user, and {self.user.name!r} may not manage it"
            )
            raise Denied(text, kind, name)

    def recheck(self) -> None:
        """Cancel the consumers that it has lost the right to."""
        for consumer in list(self.consumers):
            try:
                if consumer.source is not None:
                    consumer.source.check_reader(self)
            except Denied as error:
                consumer.dismiss(error)

    def close(self) -> None:
        self.space.clients.pop(self.id, None)
        self.drop = self.on_refusal = None
        for consumer in list(self.consumers):
            consumer.close()
        for queue in list(self.queues):
            self.space.queues.remove(queue)
