"""The caller of a request to the core: a user in a namespace, with its permission checks."""

from collections.abc import Callable
from typing import Protocol

from broker.access.allowance import CONSUME_QUOTA, PUBLISH_QUOTA, Allowance
from broker.access.permissions import Permissions
from broker.access.rights import CLUSTER, NAMED_RIGHTS, SUBJECT, TOPIC, Right, verb
from broker.access.user import User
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
        # It carries some requests of a connection at another node, which counts and lists that.
        self.forwarded = False
        self.name = ""  # the client id or connection name that the client gave
        self.peer: tuple[str, int] = ("", 0)
        self.connected_at: int = shard.clock.now()
        self.channels = 0  # that its AMQP connection has open
        self.published = 0
        self.delivered = 0
        self.consumers: dict[OwnedConsumer, None] = {}
        self.drop: Callable[[BrokerError], None] | None = None  # ends its connection
        self.allowance: Allowance | None = None  # if it has a quota
        self.on_throttle: Callable[[], None] | None = None  # it is to be sent nothing for a while
        self._traffic = shard.traffic[protocol]
        self._permissions: Permissions | None = None

    @property
    def operator(self) -> bool:
        """Whether it has no connection, and so may use the exclusive queues of connections."""
        return self.id == 0

    def count_publish(self, messages: int, size: int) -> None:
        self.published += messages
        self._traffic.published += messages
        self._traffic.published_bytes += size
        if self.allowance is not None:
            self.allowance.charge(PUBLISH_QUOTA, size)

    def count_delivery(self, messages: int, size: int) -> None:
        self.delivered += messages
        self._traffic.delivered += messages
        self._traffic.delivered_bytes += size
        if self.allowance is not None:
            self.charge(CONSUME_QUOTA, size)

    def charge(self, quota: str, amount: int) -> None:
        """Count against a quota that stops the client's output while it is overdrawn."""
        allowance = self.allowance
        if allowance is not None and allowance.charge(quota, amount) and self.on_throttle:
            self.on_throttle()

    @property
    def permissions(self) -> Permissions:
        permissions = self._permissions
        if permissions is None or not permissions.revision.current:
            permissions = self.user.permissions(self.shard.name, self.name, self.peer[0])
            self._permissions = permissions
        return permissions

    @property
    def key(self) -> str:
        """What a subscription, a will or the like stores, to act with this caller's rights."""
        return self.user.key_for(self.name, self.peer[0])

    def act_with(self, permissions: Permissions) -> None:
        """Do one turn's work for whoever has these permissions."""
        self._permissions = permissions

    def may(self, right: Right, kind: str, name: str) -> bool:
        return self.permissions.may(right, kind, name)

    def require(self, right: Right, kind: str, name: str) -> None:
        if not self.permissions.may(right, kind, name):
            raise self.lacks(right, kind, name)

    def sees(self, kind: str, name: str) -> bool:
        """Whether listings and metrics show it this name."""
        return self.permissions.may(Right.DESCRIBE, kind, name)

    def sees_offsets(self, topic: str) -> bool:
        """Whether it may see how far groups have read in a topic."""
        return self.permissions.may(Right.SEE_OFFSETS, TOPIC, topic)

    def rights(self, kind: str, name: str) -> list[str]:
        return [each.name.lower() for each in NAMED_RIGHTS if self.may(each, kind, name)]

    @property
    def owner_name(self) -> str:
        """The owner recorded for a group that this caller creates. An admin's have none."""
        return "" if self.user.admin else self.user.name

    def may_use(self, right: Right, kind: str, name: str, owner: str) -> bool:
        """Check a right to a group, session or transactional id. A rule beats its ownership."""
        permissions = self.permissions
        if permissions.may(right, kind, name):
            return True
        if owner not in ("", permissions.name) or permissions.denied_by_acl(right, kind, name):
            return False
        return permissions.may(Right.OWN if owner else Right.CLAIM, kind, name)

    def check_use(self, right: Right, kind: str, name: str, owner: str) -> None:
        if not self.may_use(right, kind, name, owner):
            if owner in ("", self.user.name) or self.permissions.denied_by_acl(right, kind, name):
                raise self.lacks(right, kind, name)
            text = f"{kind} {name!r} belongs to another user, and no rule opens it to"
            raise self.denied(f"{text} {self.user.name!r}", kind, name, right)

    def lacks(self, right: Right, kind: str, name: str) -> Denied:
        """Audit the lack of a right, and return the error to raise."""
        permissions = self.permissions
        about = "the cluster" if kind == CLUSTER else f"{kind} {name!r}"
        if permissions.denied_by_acl(right, kind, name):
            why = "an ACL denies it"
        elif kind == CLUSTER:
            why = "that takes an admin, or an ACL on the cluster"
        else:
            why = f"its rules do not cover {name if kind == SUBJECT else dots_to_slashes(name)!r}"
        text = f"user {permissions.name!r} may not {verb(right)} {about}: {why}"
        return self.denied(text, kind, name, right)

    def denied(self, text: str, kind: str, name: str, right: Right | None = None) -> Denied:
        """Audit a refusal, and return the error to raise."""
        self.user.authorizer.denials.record(
            self.permissions.name,
            "use" if right is None else verb(right),
            kind,
            name,
            at=self.shard.name,
            protocol=self.protocol,
            host=self.peer[0],
        )
        return Denied(text, kind, name)
