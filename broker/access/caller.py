"""The caller of a request to the core: a user in a namespace, with its permission checks."""

from collections.abc import Callable
from typing import Protocol

from broker.access.permissions import Right, User
from broker.errors import BrokerError, Denied
from broker.messages import dots_to_slashes
from broker.shard import Shard


class OwnedConsumer(Protocol):
    """A consumer, as far as the caller that owns it needs to know."""

    @property
    def dispatcher(self) -> object: ...

    def recheck(self) -> None: ...

    def close(self) -> None: ...


class Caller:
    """A connection, or work that has none, such as a REST request or a will."""

    def __init__(self, shard: Shard, protocol: str, user: User) -> None:
        self.shard = shard
        self.protocol = protocol
        self.user = user
        self.id = 0  # of its connection, if it has one
        self.name = ""  # the client id or connection name that the client gave
        self.peer: tuple[str, int] = ("", 0)
        self.connected_at: int = shard.clock.now()
        self.published = 0
        self.delivered = 0
        self.consumers: dict[OwnedConsumer, None] = {}
        self.drop: Callable[[BrokerError], None] | None = None  # ends its connection
        self._traffic = shard.traffic[protocol]

    @property
    def operator(self) -> bool:
        """Whether it has no connection, and so may use the exclusive queues of connections."""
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
        """Check the permission for the dotted name of a queue, topic, exchange or the like."""
        return self.user.admin or self.user.may(right, dots_to_slashes(name))

    def require(self, right: Right, kind: str, name: str) -> None:
        if not self.user.admin:
            self.user.require(right, kind, name, dots_to_slashes(name))

    def sees(self, name: str) -> bool:
        return self.may(self.some_right(name), name)

    def sees_offsets(self, topic: str) -> bool:
        """Whether it may see how far groups have read in a topic."""
        return self.may(Right.READ, topic)

    def some_right(self, name: str) -> Right:
        """A right that it has to a name, if it has any."""
        for right in (Right.WRITE, Right.MANAGE):
            if self.may(right, name):
                return right
        return Right.READ

    @property
    def owner_name(self) -> str:
        """The owner recorded for a group that this caller creates. An admin's have none."""
        return "" if self.user.admin else self.user.name

    def may_use(self, owner: str, name: str) -> bool:
        """Whether it owns a group, session or transactional id, or may manage that name."""
        return owner in ("", self.user.name) or self.may(Right.MANAGE, name)

    def check_use(self, owner: str, kind: str, name: str) -> None:
        if not self.may_use(owner, name):
            text = f"{kind} {name!r} belongs to another user"
            raise Denied(f"{text}, and {self.user.name!r} may not manage it", kind, name)
