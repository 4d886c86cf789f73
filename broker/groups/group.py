"""One group: its owner, its members and its offsets."""

from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from broker.errors import Conflict, NotFound
from broker.groups.classic import ClassicMembership
from broker.groups.consumer import ConsumerMembership
from broker.groups.context import GroupContext
from broker.groups.errors import GroupSubscribedToTopic
from broker.groups.membership import Kind, Membership, State
from broker.groups.modern import ModernMembership
from broker.groups.offsets import Offsets
from broker.groups.records import (
    Commit,
    Epoch,
    Generation,
    GroupHeader,
    GroupMember,
    GroupStore,
    ModernMember,
    TopicPartition,
)
from broker.groups.share import ShareMembership
from broker.topics import NO_OFFSET

_MODERN_KINDS: Final[dict[str, type[ModernMembership]]] = {
    Kind.CONSUMER: ConsumerMembership,
    Kind.SHARE: ShareMembership,
}


class Lag(NamedTuple):
    """A group's lag in one partition. With no offset committed, it is all that is there."""

    topic: str
    partition: int
    committed: int  # or NO_OFFSET
    end: int
    lag: int


class Group:
    """A Kafka group. One that only stores offsets is a classic group with no members."""

    def __init__(self, context: GroupContext, header: GroupHeader) -> None:
        self.name = header.name
        self.owner = header.owner
        self.store = GroupStore(context.shard.journal, header.name)
        self.offsets = Offsets(self.store)
        self.membership: Membership[Any] = ClassicMembership(context, header.name)
        self.membership.changed_at = 0
        self.context = context

    @property
    def kind(self) -> Kind:
        return self.membership.kind

    @property
    def state(self) -> State:
        return self.membership.state

    @property
    def members(self) -> dict[str, GroupMember]:
        return self.membership.members

    def restore(self, record: Generation | Epoch | ModernMember | Commit) -> None:
        match record, self.membership:
            case Commit(), _:
                self.offsets.restore(record)
            case Generation(), ClassicMembership():
                self.membership.restore(record)
            case Epoch(), _:
                self.membership = _MODERN_KINDS[record.kind](self.context, self.name)
                self.membership.restore(record)
            case ModernMember(), ModernMembership():
                self.membership.restore_member(record)

    def set_first_owner(self, user: str) -> None:
        """Give a group that has no owner (an admin or an open broker made it) to this user."""
        if user and not self.owner:
            self.owner = user
            self.store.save(GroupHeader(self.name, user))

    def rebalance(self) -> None:
        """Have the members give up their partitions and be assigned afresh, with no change."""
        if not self.members:
            raise Conflict(f"group {self.name!r} has no members to rebalance", "group", self.name)
        self.membership.rebalance()

    def check_keeps_offsets(self) -> None:
        if self.kind is Kind.SHARE:
            text = f"group {self.name!r} is a share group, which commits no offsets"
            raise NotFound(text, "group", self.name)

    def delete_offsets(self, topic: str, partitions: Iterable[int]) -> None:
        if topic in self.topics_in_use():
            text = f"members of group {self.name!r} are reading topic {topic!r}"
            raise GroupSubscribedToTopic(text, "group", self.name)
        for partition in partitions:
            self.offsets.delete((topic, partition))

    def topics_in_use(self) -> frozenset[str]:
        """The subscribed topics. Refuses if there are members whose subscriptions are unknown."""
        topics = self.membership.topics()
        if topics is None:
            self.membership.check_empty()
        return topics or frozenset()

    def topics_read(self) -> set[str]:
        """The topics in which it has committed an offset, or to which a member subscribes."""
        subscribed = None if self.kind is Kind.SHARE else self.membership.topics()
        return {topic for topic, _ in self.offsets.committed}.union(subscribed or ())

    def lag(self, key: TopicPartition) -> Lag:
        """The lag behind the high watermark, without the records that retention has deleted."""
        commit = self.offsets.committed.get(key)
        committed = NO_OFFSET if commit is None else commit.offset
        log = self.context.topics.find(key[0]).partitions[key[1]].log
        end = log.high_watermark
        return Lag(*key, committed, end, max(0, end - max(committed, log.start)))

    def expire_offsets(self, before: int) -> None:
        """Drop the offsets that have been neither committed nor subscribed to since `before`."""
        in_use = self.membership.topics()
        if in_use is None or (not self.members and self.membership.changed_at > before):
            return
        for key, commit in list(self.offsets.committed.items()):
            wanted = commit.topic in in_use or self.offsets.unstable(key)
            if commit.at <= before and not wanted:
                self.offsets.delete(key)
