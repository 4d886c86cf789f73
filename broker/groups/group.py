"""One group: its owner, its members and its offsets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from broker.errors import NotFound
from broker.groups.classic import ClassicMembership
from broker.groups.consumer import ConsumerMembership
from broker.groups.errors import GroupSubscribedToTopic
from broker.groups.membership import Kind, Membership, State
from broker.groups.modern import ModernMembership
from broker.groups.offsets import Offsets
from broker.groups.records import (
    Commit,
    Epoch,
    Generation,
    GroupStore,
    Head,
    Member,
    ModernMember,
    TopicPartition,
)
from broker.groups.share import ShareMembership

if TYPE_CHECKING:
    from broker.groups.context import GroupContext

_SUBSCRIBERS: Final[dict[str, type[ModernMembership]]] = {
    Kind.CONSUMER: ConsumerMembership,
    Kind.SHARE: ShareMembership,
}


class Lag(NamedTuple):
    topic: str
    partition: int
    committed: int
    end: int
    lag: int


class Group:
    """A group that only keeps offsets is a classic one that nobody has joined."""

    def __init__(self, context: GroupContext, head: Head) -> None:
        self.name = head.name
        self.owner = head.owner
        self.store = GroupStore(context.shard.journal, head.name)
        self.offsets = Offsets(self.store)
        self.membership: Membership[Any] = ClassicMembership(context, head.name)
        self.membership.changed_at = 0
        self.context = context

    @property
    def kind(self) -> Kind:
        return self.membership.kind

    @property
    def state(self) -> State:
        return self.membership.state

    @property
    def members(self) -> dict[str, Member]:
        return self.membership.members

    def restore(self, record: Generation | Epoch | ModernMember | Commit) -> None:
        match record, self.membership:
            case Commit(), _:
                self.offsets.restore(record)
            case Generation(), ClassicMembership():
                self.membership.restore(record)
            case Epoch(), _:
                self.membership = _SUBSCRIBERS[record.kind](self.context, self.name)
                self.membership.restore(record)
            case ModernMember(), ModernMembership():
                self.membership.restore_member(record)

    def pass_to(self, user: str) -> None:
        """A group that an admin set up, or that was made while open, goes to its first user."""
        if user and not self.owner:
            self.owner = user
            self.store.save(Head(self.name, user))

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
        """What the members read. Refuses if they do not say, since it could be anything."""
        topics = self.membership.topics()
        if topics is None:
            self.membership.check_empty()
        return topics or frozenset()

    def lag(self, place: TopicPartition) -> Lag:
        """What retention has already taken does not count."""
        committed = self.offsets.committed[place].offset
        log = self.context.topics.find(place[0]).partitions[place[1]].log
        return Lag(
            *place,
            committed,
            log.high_watermark,
            max(0, log.high_watermark - max(committed, log.start)),
        )

    def expire_offsets(self, before: int) -> None:
        """Drop the offsets that nobody has committed, or been reading by, since a time."""
        in_use = self.membership.topics()
        if in_use is None or (not self.members and self.membership.changed_at > before):
            return
        for place, commit in list(self.offsets.committed.items()):
            wanted = commit.topic in in_use or self.offsets.unstable(place)
            if commit.at <= before and not wanted:
                self.offsets.delete(place)
