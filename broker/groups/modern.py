"""What consumer and share groups (Kafka's "modern" groups) share: heartbeats and epochs.

The group's epoch rises whenever its members or their topics change. Each member then gets a new
target, and its own epoch catches up once it has revoked the partitions outside that target.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.groups.context import GroupContext
from broker.groups.errors import FencedMemberEpoch, IllegalGeneration, StaleMemberEpoch
from broker.groups.membership import MemberIdentity, Membership, State
from broker.groups.records import Epoch, ModernMember, TopicIdPartition

# What a heartbeat may give in place of the member's epoch.
JOINING: Final = 0
LEAVING: Final = -1
STATIC_LEAVING: Final = -2  # a static member leaves for now, and keeps its partitions


class Heartbeat(NamedTuple):
    """A heartbeat request. A field that is None has not changed since the last one."""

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
    """The response to a heartbeat. `partitions` is None if the member knows its assignment."""

    member_id: str
    epoch: int
    partitions: frozenset[TopicIdPartition] | None = None


# The fields that a member takes over from its heartbeats.
_UPDATED_FIELDS: Final = (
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
        self._add_member(member)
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
        """Reassign if a subscribed topic has been created, deleted or given more partitions."""
        if any(topic in member.topics for member in self.members.values()):
            self._bump_epoch()

    def rebalance(self) -> None:
        self._bump_epoch()

    def check_commit(self, sender: MemberIdentity, *, transactional: bool) -> None:
        if (sender.generation < 0 and not self.members) or (sender.non_member and transactional):
            return
        member = self.member(sender.member_id)
        if sender.generation != member.epoch:
            text = f"the member's epoch is {member.epoch}, not {sender.generation}"
            classic = transactional or member.classic_timeout  # these know only generations
            raise IllegalGeneration(text) if classic else StaleMemberEpoch(text)

    def heartbeat(self, client: Caller, request: Heartbeat) -> HeartbeatResult:
        if request.epoch < JOINING:
            self._leave(self.member(request.member_id, request.instance_id), request.epoch)
            return HeartbeatResult(request.member_id, request.epoch)
        self._check_subscription(client, request)
        newcomer = request.member_id not in self.members
        joining = request.epoch == JOINING
        member = self._admit(request) if joining else self._check_epoch(request)
        before = replace(member)
        for field in _UPDATED_FIELDS:
            if getattr(request, field) is not None:
                setattr(member, field, getattr(request, field))
        member.topics = self._resolve(client, member)
        fresh = newcomer and member.epoch == JOINING
        if fresh or (member.topics, member.assignor) != (before.topics, before.assignor):
            self._bump_epoch()
        self._reconcile(member, request.owned)
        if newcomer or member != before:
            self._group_store.save(member)
        self.touch(member)
        # A member that repeats its subscription has had an error, and may have missed a response.
        unsure = request.epoch != before.epoch or joining or request.names is not None
        news = unsure or member.assigned != before.assigned
        return HeartbeatResult(member.id, member.epoch, member.assigned if news else None)

    def touch(self, member: ModernMember) -> None:
        """Start a member's session timeout afresh."""
        self._sessions.set(member.id, member.classic_timeout or self._config("session.timeout.ms"))

    @abstractmethod
    def _assign(
        self, members: list[ModernMember], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> Iterable[Iterable[TopicIdPartition]]:
        """Each member's target, given the id and the partition count of the topics that exist."""

    @abstractmethod
    def _reconcile(self, member: ModernMember, owned: frozenset[TopicIdPartition] | None) -> None:
        """Move a member as far towards its target as it can go now."""

    def _resolve(self, client: Caller, member: ModernMember) -> frozenset[str]:
        return member.names

    def _check_subscription(self, client: Caller, request: Heartbeat) -> None:
        """Check read rights at every heartbeat, so that a member who loses them times out."""
        for name in self._names(request):
            client.require(Right.READ, "topic", name)

    def _names(self, request: Heartbeat) -> frozenset[str]:
        if request.names is None and request.member_id in self.members:
            return self.members[request.member_id].names
        return request.names or frozenset()

    def _admit(self, request: Heartbeat) -> ModernMember:
        if request.member_id not in self.members:
            self._check_room()
            self._add_member(ModernMember(id=request.member_id, instance_id=request.instance_id))
        return self.members[request.member_id]

    def _check_epoch(self, request: Heartbeat) -> ModernMember:
        member = self.member(request.member_id, request.instance_id)
        if request.epoch != member.epoch and not self._missed_response(member, request):
            text = f"the member's epoch is {member.epoch}, not {request.epoch}; it must join again"
            raise FencedMemberEpoch(text)
        return member

    def _missed_response(self, member: ModernMember, request: Heartbeat) -> bool:
        return request.epoch == member.previous_epoch

    def _leave(self, member: ModernMember, epoch: int) -> None:
        self._remove_and_rebalance(member.id)

    def _remove_and_rebalance(self, member_id: str) -> None:
        self._remove_member(self.members[member_id])
        self._bump_epoch()

    def _remove_member(self, member: ModernMember) -> None:
        super()._remove_member(member)
        self._group_store.delete(member)

    def _update_member_epoch(self, member: ModernMember) -> None:
        if member.epoch != self.epoch:
            member.previous_epoch, member.epoch = member.epoch, self.epoch

    def _bump_epoch(self) -> None:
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
        for member, partitions in zip(members, self._assign(members, ids, sizes), strict=True):
            target = frozenset(partitions)
            if target != member.target:
                member.target = target
                self._group_store.save(member)

    def _config(self, name: str) -> int:
        return int(self.context.configs.value(self.name, f"{self.kind}.{name}"))
