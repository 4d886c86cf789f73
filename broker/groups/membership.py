"""What the three kinds of group membership have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, StrEnum
from typing import Generic, NamedTuple, TypeVar

from broker.errors import Occupied
from broker.groups.context import GroupContext
from broker.groups.errors import FencedInstanceId, GroupError, NonEmptyGroup, UnknownMemberId
from broker.groups.records import GroupMember, GroupStore
from broker.time import Clock, TimerHandle

M = TypeVar("M", bound=GroupMember)


class Kind(StrEnum):
    CLASSIC = "classic"  # a leader among the members assigns, while all of them wait
    CONSUMER = "consumer"  # the broker assigns, and partitions move one by one (KIP-848)
    SHARE = "share"  # members read the same partitions and acquire single records (KIP-932)


class State(Enum):
    EMPTY = "Empty"
    PREPARING = "PreparingRebalance"
    COMPLETING = "CompletingRebalance"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class MemberIdentity(NamedTuple):
    """The member that a request claims to come from. The default is a non-member."""

    member_id: str = ""
    generation: int = -1  # or the member's epoch
    instance_id: str | None = None

    @property
    def non_member(self) -> bool:
        return self.generation < 0 and not self.member_id and self.instance_id is None


class Timeouts:
    """At most one running timer for each name."""

    def __init__(self, clock: Clock, on_timeout: Callable[[str], None]) -> None:
        self._clock = clock
        self._on_timeout = on_timeout
        self._timers: dict[str, TimerHandle] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._timers

    def __len__(self) -> int:
        return len(self._timers)

    def set(self, name: str, delay_ms: int) -> None:
        def expire() -> None:
            del self._timers[name]
            self._on_timeout(name)

        self.cancel(name)
        self._timers[name] = self._clock.after(delay_ms, expire)

    def cancel(self, name: str) -> None:
        if name in self._timers:
            self._timers.pop(name).cancel()

    def clear(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()


class Membership(ABC, Generic[M]):
    """The members of one group, and the protocol by which they come and go."""

    kind: Kind
    protocol_type: str

    def __init__(self, context: GroupContext, name: str) -> None:
        self.name = name
        self.members: dict[str, M] = {}
        self.changed_at = context.shard.clock.now()
        self.context = context
        self._group_store = GroupStore(context.shard.journal, name)
        self._instances: dict[str, M] = {}
        self._sessions = Timeouts(context.shard.clock, self._remove_and_rebalance)

    @property
    @abstractmethod
    def state(self) -> State: ...

    @property
    def vacant(self) -> bool:
        """Whether the group has neither members nor pending ones."""
        return not self.members

    @abstractmethod
    def save(self) -> None:
        """Store the group's kind and state."""

    @abstractmethod
    def topics(self) -> frozenset[str] | None:
        """The subscribed topics, or None if the members' protocol does not tell."""

    @abstractmethod
    def check_commit(self, sender: MemberIdentity, *, transactional: bool) -> None:
        """Refuse offsets from someone who may no longer have their partitions."""

    @abstractmethod
    def rebalance(self) -> None:
        """Assign the partitions afresh, although nothing has changed."""

    def check_empty(self) -> None:
        if self.members:
            text = f"group {self.name!r} has {len(self.members)} live member(s); stop them first"
            raise NonEmptyGroup(text, "group", self.name)

    def close(self) -> None:
        self._sessions.clear()

    @abstractmethod
    def _remove_and_rebalance(self, member_id: str) -> None:
        """Remove a member and reassign its partitions."""

    def member(self, member_id: str, instance_id: str | None = None) -> M:
        """Find the member that a request names. Refuses one that is unknown or fenced."""
        found = self.members.get(member_id)
        if instance_id is not None:
            found = self._instances.get(instance_id)
        if found is None:
            who = member_id if instance_id is None else instance_id
            raise UnknownMemberId(f"group {self.name!r} has no member {who!r}")
        if found.id != member_id:
            raise self._fenced(found)
        return found

    def leaving_member(self, member_id: str, instance_id: str | None) -> M:
        """As `member`, but an operator may name a static member by its instance id alone."""
        if not member_id and instance_id in self._instances:
            return self._instances[instance_id]
        return self.member(member_id, instance_id)

    def _fenced(self, member: M) -> GroupError:
        text = f"another consumer has joined with the instance id {member.instance_id!r}"
        return FencedInstanceId(text)

    def _check_room(self, arriving: int = 0) -> None:
        limit = self.context.shard.settings.group_max_size
        if len(self.members) + arriving >= limit:
            text = f"group {self.name!r} has its limit of {limit} members (group_max_size)"
            raise Occupied(text)

    def _add_member(self, member: M) -> None:
        self.members[member.id] = member
        if member.instance_id is not None:
            self._instances[member.instance_id] = member

    def _remove_member(self, member: M) -> None:
        del self.members[member.id]
        if member.instance_id is not None:
            del self._instances[member.instance_id]
        self._sessions.cancel(member.id)
