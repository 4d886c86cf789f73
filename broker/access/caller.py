"""A user at work in a namespace: what every call into the core is made on behalf of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from broker.access.permissions import Right, User
from broker.errors import BrokerError, Denied
from broker.messages import dots_to_slashes
from broker.shard import Shard


class Reader(Protocol):
    """A consumer, as far as the caller that owns it needs to know."""

    @property
    def dispatcher(self) -> object: ...

    def recheck(self) -> None: ...

    def close(self) -> None: ...


class Caller:
    """A connection is one, and so is work that has none, such as a REST request or a will."""

    def __init__(self, shard: Shard, protocol: str, user: User) -> None:
        self.shard = shard
        self.protocol = protocol
        self.user = user
        self.id = 0  # of its connection, if it has one
        self.name = ""  # what it calls itself
        self.peer: tuple[str, int] = ("", 0)
        self.connected_at: int = shard.clock.now()
        self.published = 0
        self.delivered = 0
        self.consumers: dict[Reader, None] = {}
        self.drop: Callable[[BrokerError], None] | None = None  # ends its connection
        self._traffic = shard.traffic[protocol]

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
        return self.user.admin or self.user.may(right, dots_to_slashes(name))

    def require(self, right: Right, kind: str, name: str) -> None:
        if not self.user.admin:
            self.user.require(right, kind, name, dots_to_slashes(name))

    def sees(self, name: str) -> bool:
        return self.may(self.some_right(name), name)

    def some_right(self, name: str) -> Right:
        """A right that it has to a name, if it has any."""
        for right in (Right.WRITE, Right.MANAGE):
            if self.may(right, name):
                return right
        return Right.READ

    @property
    def owner_name(self) -> str:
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
