"""Groups in which the broker assigns: members say what they read, and learn by heartbeats.

The group's epoch rises whenever its members or their topics change. Each member then gets a new
target, and its own epoch catches up once it has given back what is no longer in that.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.groups.errors import FencedMemberEpoch, IllegalGeneration, StaleMemberEpoch
from broker.groups.membership import MemberIdentity, Membership, State
from broker.groups.records import Epoch, ModernMember, TopicIdPartition

if TYPE_CHECKING:
    from broker.groups.context import GroupContext

# What a heartbeat may give in place of the member's epoch.
JOINING: Final = 0
LEAVING: Final = -1
STATIC_LEAVING: Final = -2  # a static member leaves for now, and its partitions wait for it


class Heartbeat(NamedTuple):
    """A heartbeat. What is None has not changed since the last one."""

    member_id: str
    epoch: int
    client_id: str = ""
    host: str = ""
    instance_id: str | None = None
    rack: str | None = None
    rebalance_timeout: int | None = None
    names: frozenset[str] | None = None
    regex: str | None = None
    assignor: str | None = None
    owned: frozenset[TopicIdPartition] | None = None
    classic_timeout: int = 0


class HeartbeatResult(NamedTuple):
    """The answer to a heartbeat. The partitions are None if the member knows them."""

    member_id: str
    epoch: int
    partitions: frozenset[TopicIdPartition] | None = None


# The fields that a member takes over from its heartbeats.
_STATED: Final = (
    "client_id",
    "host",
    "rack",
    "rebalance_timeout",
    "classic_timeout",
    "names",
    "regex",
    "assignor",
)


class ModernMembership(Membership[ModernMember]):
    def __init__(self, context: GroupContext, name: str) -> None:
        super().__init__(context, name)
        self.epoch = 0

    def restore(self, record: Epoch) -> None:
        self.epoch, self.changed_at = record.number, record.at

    def save(self) -> None:
        self._group_store.save(Epoch(self.kind.value, self.epoch, self.changed_at))

    def restore_member(self, member: ModernMember) -> None:
        self._enrol(member)
        self.touch(member)

    @property
    def state(self) -> State:
        return State.STABLE if self.members else State.EMPTY

    @property
    def heartbeat_interval(self) -> int:
        return self._config("heartbeat.interval.ms")

    @property
    @abstractmethod
    def assignor(self) -> str: ...

    def topics(self) -> frozenset[str]:
        return frozenset().union(*(member.topics for member in self.members.values()))

    def topic_changed(self, topic: str) -> None:
        """A topic has come or gone, or has more partitions."""
        if any(topic in member.topics for member in self.members.values()):
            self._advance()

    def check_commit(self, claim: MemberIdentity, *, transactional: bool) -> None:
        if (claim.generation < 0 and not self.members) or (claim.non_member and transactional):
            return
        member = self.member(claim.member_id)
        if claim.generation != member.epoch:
            text = f"the member's epoch is {member.epoch}, not {claim.generation}"
            classic = transactional or member.classic_timeout  # these know only generations
            raise IllegalGeneration(text) if classic else StaleMemberEpoch(text)

    def heartbeat(self, client: Caller, beat: Heartbeat) -> HeartbeatResult:
        if beat.epoch < JOINING:
            self._leave(self.member(beat.member_id, beat.instance_id), beat.epoch)
            return HeartbeatResult(beat.member_id, beat.epoch)
        self._check_subscription(client, beat)
        newcomer = beat.member_id not in self.members
        member = self._admit(beat) if beat.epoch == JOINING else self._recognise(beat)
        before = replace(member)
        for field in _STATED:
            if getattr(beat, field) is not None:
                setattr(member, field, getattr(beat, field))
        member.topics = self._resolve(client, member)
        fresh = newcomer and member.epoch == JOINING
        if fresh or (member.topics, member.assignor) != (before.topics, before.assignor):
            self._advance()
        self._reconcile(member, beat.owned)
        if newcomer or member != before:
            self._group_store.save(member)
        self.touch(member)
        # A member that repeats its subscription has had an error, and may have missed an answer.
        unsure = beat.epoch != before.epoch or beat.epoch == JOINING or beat.names is not None
        news = unsure or member.assigned != before.assigned
        return HeartbeatResult(member.id, member.epoch, member.assigned if news else None)

    def touch(self, member: ModernMember) -> None:
        """Start a member's session timeout afresh."""
        self._sessions.set(member.id, member.classic_timeout or self._config("session.timeout.ms"))

    @abstractmethod
    def _divide(
        self, members: list[ModernMember], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> Iterable[Iterable[TopicIdPartition]]:
        """Each member's target, given the id and the partition count of the topics that exist."""

    @abstractmethod
    def _reconcile(self, member: ModernMember, owned: frozenset[TopicIdPartition] | None) -> None:
        """Move a member as far towards its target as it can go now."""

    def _resolve(self, client: Caller, member: ModernMember) -> frozenset[str]:
        return member.names

    def _check_subscription(self, client: Caller, beat: Heartbeat) -> None:
        """Done at every heartbeat, so that a member whose rights are revoked times out."""
        for name in self._names(beat):
            client.require(Right.READ, "topic", name)

    def _names(self, beat: Heartbeat) -> frozenset[str]:
        if beat.names is None and beat.member_id in self.members:
            return self.members[beat.member_id].names
        return beat.names or frozenset()

    def _admit(self, beat: Heartbeat) -> ModernMember:
        if beat.member_id not in self.members:
            self._check_room()
            self._enrol(ModernMember(id=beat.member_id, instance_id=beat.instance_id))
        return self.members[beat.member_id]

    def _recognise(self, beat: Heartbeat) -> ModernMember:
        member = self.member(beat.member_id, beat.instance_id)
        if beat.epoch != member.epoch and not self._missed_an_answer(member, beat):
            text = f"the member's epoch is {member.epoch}, not {beat.epoch}; it must join again"
            raise FencedMemberEpoch(text)
        return member

    def _missed_an_answer(self, member: ModernMember, beat: Heartbeat) -> bool:
        return beat.epoch == member.previous_epoch

    def _leave(self, member: ModernMember, epoch: int) -> None:
        self._expel(member.id)

    def _expel(self, member_id: str) -> None:
        self._strike(self.members[member_id])
        self._advance()

    def _strike(self, member: ModernMember) -> None:
        super()._strike(member)
        self._group_store.delete(member)

    def _catch_up(self, member: ModernMember) -> None:
        if member.epoch != self.epoch:
            member.previous_epoch, member.epoch = member.epoch, self.epoch

    def _advance(self) -> None:
        """Begin an epoch, with a new target for every member."""
        self.epoch += 1
        self.changed_at = self.context.shard.clock.now()
        self.save()
        topics = [topic for topic in map(self.context.topics.get, self.topics()) if topic]
        ids = {topic.name: topic.uuid for topic in topics}
        sizes = {topic.uuid: len(topic.partitions) for topic in topics}
        # Static members come first, as in Kafka, and keep their order across restarts.
        members = sorted(
            self.members.values(), key=lambda it: (not it.instance_id, it.instance_id or it.id)
        )
        for member, slots in zip(members, self._divide(members, ids, sizes), strict=True):
            target = frozenset(slots)
            if target != member.target:
                member.target = target
                self._group_store.save(member)

    def _config(self, name: str) -> int:
        return int(self.context.configs.value(self.name, f"{self.kind}.{name}"))
