"""The group coordinator: a namespace's Kafka groups, their owners, and offset commits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final, TypeVar

from msgspec.structs import replace

from broker.access import CLUSTER, GROUP, Caller, Right
from broker.errors import BrokerError, LimitReached, NotFound, missing
from broker.groups.classic import ClassicMembership
from broker.groups.classic_members import ConsumerProtocol, as_classic_members
from broker.groups.configs import GroupConfigs
from broker.groups.consumer import ConsumerMembership
from broker.groups.context import GroupContext
from broker.groups.errors import OffsetMetadataTooLarge
from broker.groups.group import Group, Lag
from broker.groups.ids import check_id, check_named
from broker.groups.membership import Kind, MemberIdentity, Membership
from broker.groups.modern import Heartbeat, ModernMembership
from broker.groups.records import NO_PRODUCER, Commit, GroupHeader, load_records
from broker.groups.share import ShareMembership
from broker.routing import TOPIC, GroupName
from broker.settings import MINUTE
from broker.shared_groups import SharedGroups
from broker.time import latest_aged
from broker.topics import Topic, Topics

M = TypeVar("M", bound=Membership[Any])

SWEEP_MS: Final = 10 * MINUTE
GROUP_RIGHTS: Final = (
    Right.READ,
    Right.DELETE,
    Right.DESCRIBE,
    Right.DESCRIBE_CONFIGS,
    Right.ALTER_CONFIGS,
)


class GroupCoordinator:
    def __init__(self, topics: Topics, shared_groups: SharedGroups) -> None:
        self.configs = GroupConfigs(shared_groups, self.get)
        self.shared_groups = shared_groups
        self._shard = topics.shard
        self._topics = topics
        self._context = GroupContext(topics.shard, topics, shared_groups, self.configs)
        self._groups: dict[str, Group] = {}
        self._transactions: dict[int, set[Group]] = {}  # groups with pending offsets, by producer
        self._sweeper = self._shard.timer(self._sweep)
        topics.on_change.append(self._topic_changed)
        topics.on_delete.append(self._forget_topic)
        shared_groups.holds_offsets = self.holds_offsets
        shared_groups.check_quota = self.check_quota

    def __contains__(self, name: str) -> bool:
        return name in self._groups

    def load(self) -> None:
        self.configs.load()
        for record in load_records(self._shard.journal):
            if isinstance(record, GroupHeader):
                group = self._groups[record.name] = Group(self._context, record)
                continue
            group.restore(record)
            if isinstance(record, Commit):
                self._note_transaction(group, record)
        self._sweep_later()

    def close(self) -> None:
        self._sweeper.close()
        for group in self._groups.values():
            group.membership.close()

    def holds_offsets(self, name: str) -> bool:
        """Whether the name is taken by a kind of group that a shared group cannot be."""
        return name in self._groups and self._groups[name].kind is not Kind.SHARE

    def check_quota(self, topic: Topic) -> None:
        """Refuse one more group on a topic. Shared groups and groups with offsets in it count."""
        shard = self._shard
        if shard.quotas.limits.max_groups_per_topic is not None:
            count = len(topic.partitions)
            kafka = sum(group.offsets.holds(topic.name, count) for group in self._groups.values())
            shared = len(self.shared_groups.of_topic(topic))
            shard.quotas.check("max_groups_per_topic", kafka + shared)

    def _topic_changed(self, topic: Topic) -> None:
        """Tell the groups that a topic has been created, deleted or given more partitions."""
        for group in self._groups.values():
            if isinstance(group.membership, ModernMembership):
                group.membership.topic_changed(topic.name)

    def _forget_topic(self, topic: Topic) -> None:
        """Drop the offsets of a deleted topic, which is already out of the namespace."""
        for group in self._groups.values():
            group.offsets.delete_topic(topic.name)
        self._topic_changed(topic)

    def visible(self, client: Caller, names_only: bool = False) -> list[Group]:
        """The groups that a client may describe. Describe on the cluster shows every name."""
        unjoined = [name for name in self.shared_groups.by_name if name not in self._groups]
        groups = [*self._groups.values(), *map(self._unjoined, unjoined)]
        if names_only and client.may(Right.LIST, CLUSTER, ""):
            return groups
        return [group for group in groups if self._open_to(client, group, Right.DESCRIBE)]

    def get(self, client: Caller, name: str, right: Right = Right.READ) -> Group | None:
        """As in Kafka, the right to READ a group is the right to join it and to commit."""
        group = self._groups.get(name)
        if group is not None:
            self._check_use(client, group, right)
        elif name not in self.shared_groups:
            client.check_use(right, GROUP, name, "")
        return group

    def find(self, client: Caller, name: str, right: Right = Right.READ) -> Group:
        group = self.get(client, name, right)
        if group is None:
            group = self._unjoined(name)
            self._check_use(client, group, right)
        return group

    def rights(self, client: Caller, name: str) -> list[Right]:
        """What a client may do with a group, whether by a rule or as its owner."""
        if name not in self._groups and name not in self.shared_groups:
            return [right for right in GROUP_RIGHTS if client.may_use(right, GROUP, name, "")]
        group = self._groups.get(name) or self._unjoined(name)
        return [right for right in GROUP_RIGHTS if self._open_to(client, group, right)]

    def membership(self, client: Caller, name: str, kind: type[M], right: Right = Right.READ) -> M:
        group = self.find(client, name, right)
        if not isinstance(group.membership, kind):
            raise _other_kind(name, group.kind, kind.kind)
        return group.membership

    @contextmanager
    def joining(self, client: Caller, name: str, kind: type[M]) -> Iterator[M]:
        """Yield a group to join, created if it is missing. An error in the block undoes that.

        While it has no members, a group changes between classic and consumer and keeps its offsets.
        """
        check_named(name)
        with self._opening(client, name, shared=kind.kind is Kind.SHARE) as (group, new):
            before = group.membership
            if not isinstance(before, kind):
                if not new and (not before.vacant or Kind.SHARE in (before.kind, kind.kind)):
                    raise _other_kind(name, before.kind, kind.kind)
                group.membership = kind(self._context, name)
            try:
                yield self.membership(client, name, kind)
            except BrokerError:
                group.membership = before
                raise
            if group.membership is not before and not group.members:
                group.membership.save()  # a member would have caused that
            if not group.membership.vacant:
                group.set_first_owner(client.user.name)

    def upgrade(
        self, client: Caller, name: str, request: Heartbeat, codec: ConsumerProtocol
    ) -> None:
        """Convert a live classic group to a consumer group, so that a new member can join."""
        group = self.get(client, name)
        if group is None or not isinstance(classic := group.membership, ClassicMembership):
            return
        if not classic.vacant:
            members = as_classic_members(classic, codec)
            successor = ConsumerMembership(self._context, name)
            successor.adopt(client, request, classic.generation, members)
            group.membership = successor
            classic.dissolve()

    def commit(
        self, client: Caller, name: str, sender: MemberIdentity, commits: list[Commit]
    ) -> list[BrokerError | None]:
        """Commit offsets, and return each one's error or None. Transactional ones are pending."""
        self.get(client, name)
        errors = self._commit_errors(client, name, commits)
        valid = [commit for commit, error in zip(commits, errors, strict=True) if error is None]
        if valid:
            self._store(client, name, sender, valid)
        return errors

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        """Apply or discard the offsets that wait for a producer's transaction."""
        for group in self._transactions.pop(producer_id, ()):
            if self._groups.get(group.name) is group:
                group.offsets.end_transaction(producer_id, committed)

    def lag(self, client: Caller, name: str, topic: str | None = None) -> list[Lag]:
        return list(self.lags(client, self.find(client, name, Right.DESCRIBE), topic))

    def lags(self, client: Caller, group: Group, topic: str | None = None) -> Iterator[Lag]:
        """Yield the lag in every partition of its readable topics. The caller may pause."""
        for name in sorted(each for each in group.topics_read() if topic in (None, each)):
            found = self._topics.get(name)
            for index in range(len(found.partitions) if found else 0):
                current = self._topics.get(name) is found and self._groups.get(group.name) is group
                if current and client.sees_offsets(name):
                    yield group.lag((name, index))

    def reset(self, client: Caller, name: str, topic: str, offsets: Mapping[int, int]) -> None:
        """Set the offsets of a group that has no members, and create it if it is missing."""
        commits = [Commit(topic, partition, offset) for partition, offset in offsets.items()]
        for error in self._commit_errors(client, name, commits):
            if error is not None:
                raise error
        if group := self.get(client, name):
            group.membership.check_empty()
        self._store(client, name, MemberIdentity(), commits)

    def delete_offsets(
        self, client: Caller, name: str, topic: str, partitions: list[int] | None = None
    ) -> None:
        """Delete a group's offsets in some partitions of a topic, by default in all."""
        group = self.find(client, name, Right.DELETE)
        found = self._topics.open(client, topic, Right.READ)
        chosen = found.partitions if partitions is None else map(found.partition, partitions)
        group.delete_offsets(topic, [partition.index for partition in chosen])

    def delete(self, client: Caller, name: str) -> None:
        """Delete an empty group with its offsets, or with its progress on every topic."""
        group, shared = self.find(client, name, Right.DELETE), self.shared_groups
        group.membership.check_empty()
        for each in shared.named(name):
            each.topic.require(client, Right.READ)
            shared.check_change(client, each, Right.DELETE)
        for each in shared.named(name):
            shared.remove(each)
        self._remove(group)

    @contextmanager
    def _opening(self, client: Caller, name: str, *, shared: bool) -> Iterator[tuple[Group, bool]]:
        """Yield a group and whether it is new. An error in the block removes a new one."""
        if group := self.get(client, name):
            yield group, False
            return
        check_id("group", name)
        self.configs.check_use(client, name, Right.READ)
        self._shard.check_room("groups", len(self._groups) + 1)
        header = GroupHeader(name, client.owner_name)
        if name in self.shared_groups:
            header.owner = self.find(client, name).owner
            if not shared:
                raise _other_kind(name, Kind.SHARE, Kind.CONSUMER)
        group = self._groups[name] = Group(self._context, header)
        group.store.save(header)
        try:
            yield group, True
        except BrokerError:
            self._remove(group)
            raise

    def _open_to(self, client: Caller, group: Group, right: Right) -> bool:
        """Without a rule for it, a group that has no owner needs read on all its topics."""
        if not client.may_use(right, GROUP, group.name, group.owner):
            return False
        if group.owner or client.may(right, GROUP, group.name):
            return True
        topics = group.offsets.topics()
        topics.update(each.topic.name for each in self.shared_groups.named(group.name))
        return all(client.may(Right.READ, TOPIC, topic) for topic in topics)

    def _check_use(self, client: Caller, group: Group, right: Right) -> None:
        if not self._open_to(client, group, right):
            client.check_use(right, GROUP, group.name, group.owner)
            text = f"user {client.user.name!r} may not read every topic of group {group.name!r}"
            raise client.denied(text, GROUP, group.name, right)

    def _unjoined(self, name: str) -> Group:
        """A shared group that was made over REST, seen as a share group with no members."""
        if name not in self.shared_groups:
            raise missing("group", name)
        group = Group(self._context, GroupHeader(name, self.shared_groups.named(name)[0].owner))
        group.membership = ShareMembership(self._context, name)
        return group

    def _remove(self, group: Group) -> None:
        self._groups.pop(group.name, None)
        group.membership.close()
        group.store.erase()

    def _commit_errors(
        self, client: Caller, name: str, commits: list[Commit]
    ) -> list[BrokerError | None]:
        errors = [self._commit_error(client, commit) for commit in commits]
        if self._shard.quotas.limits.max_groups_per_topic is None:
            return errors
        joined = self._groups[name].offsets.topics() if name in self._groups else set()
        pairs = list(zip(commits, errors, strict=True))
        full: dict[str, BrokerError] = {}
        for topic in {commit.topic for commit, error in pairs if error is None} - joined:
            try:
                self.check_quota(self._topics.find(topic))
            except LimitReached as error:
                full[topic] = error
        return [fault or full.get(commit.topic) for commit, fault in pairs]

    def _commit_error(self, client: Caller, commit: Commit) -> BrokerError | None:
        try:
            self._topics.open(client, commit.topic, Right.READ).partition(commit.partition)
        except BrokerError as error:
            return error
        size, limit = len(commit.metadata), self._shard.settings.max_offset_metadata
        if size > limit:
            text = f"the offset's metadata has {size} characters, over {limit}"
            return OffsetMetadataTooLarge(f"{text} (max_offset_metadata)")
        return None

    def _store(
        self, client: Caller, name: str, sender: MemberIdentity, commits: list[Commit]
    ) -> None:
        if sender.generation >= 0:
            self.find(client, name)
        transactional = any(commit.producer != NO_PRODUCER for commit in commits)
        with self._opening(client, name, shared=False) as (group, _):
            group.check_keeps_offsets()
            group.membership.check_commit(sender, transactional=transactional)
        if not group.owner and not client.may(Right.MANAGE, GROUP, name):
            group.set_first_owner(client.user.name)
        now = self._shard.clock.now()
        for commit in commits:
            self._trace_commit(client, group, commit)
            group.offsets.commit(replace(commit, at=now))
            self._note_transaction(group, commit)

    def _trace_commit(self, client: Caller, group: Group, commit: Commit) -> None:
        topic = group.context.topics.get(commit.topic)
        if topic is not None and (tracer := topic.router.tracer) is not None:
            last = group.offsets.committed.get(commit.topic_partition)
            start = 0 if last is None else last.offset
            named = GroupName(group.name, group.owner)
            tracer.committed(client, named, topic, commit.partition, start, commit.offset)

    def _note_transaction(self, group: Group, commit: Commit) -> None:
        if commit.producer != NO_PRODUCER:
            self._transactions.setdefault(commit.producer, set()).add(group)

    def _sweep_later(self) -> None:
        period = min(SWEEP_MS, self._shard.settings.offset_retention_ms)
        self._sweeper.at(self._shard.clock.now() + period)

    def _sweep(self) -> None:
        before = latest_aged(self._shard.settings.offset_retention_ms, self._shard.clock.now())
        for group in list(self._groups.values()):
            group.expire_offsets(before)
            in_use = group.offsets or group.name in self.shared_groups
            if group.membership.vacant and not in_use:
                self._remove(group)
        self._sweep_later()


def _other_kind(name: str, kind: Kind, wanted: Kind) -> NotFound:
    return NotFound(f"group {name!r} is a {kind} group, not a {wanted} group", "group", name)
