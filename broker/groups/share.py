"""The members of a share group (KIP-932). On each topic it is one of the core's shared groups."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from broker.access import Caller, Right
from broker.delivery import Policy
from broker.errors import BrokerError, Invalid, Unavailable
from broker.groups.configs import SHARE_DELIVERIES, SHARE_START, lookback_ms
from broker.groups.context import GroupContext
from broker.groups.membership import Kind
from broker.groups.modern import JOINING, Heartbeat, ModernMembership
from broker.groups.records import ModernMember, TopicIdPartition
from broker.messages import check_name
from broker.shard import tasks
from broker.shared_groups import GroupDefinition, SharedGroup
from broker.time import date_of
from broker.topics import Partition, Topic, first_since


class ShareMembership(ModernMembership):
    """Every member is given every partition of its topics: one node serves them all anyway."""

    kind = Kind.SHARE
    protocol_type = "share"
    assignor = "simple"

    def __init__(self, context: GroupContext, name: str) -> None:
        super().__init__(context, check_name("group", name))
        self._seeking: set[Topic] = set()  # topics whose start offsets are being looked up

    def move(self, client: Caller, partition: Partition, offset: int) -> None:
        """Deliver from an offset on, as if for the first time."""
        self.check_empty()
        group = self._open(client, partition.topic)
        self.context.shared_groups.check_change(client, group, Right.READ)
        group.reset({partition.index: offset})

    def forget(self, client: Caller, topic: Topic) -> None:
        """Drop the progress on a topic, so that the group starts on it afresh."""
        self.check_empty()
        shared = self.context.shared_groups
        group = shared.find(client, topic, self.name, Right.DELETE)
        shared.check_change(client, group, Right.DELETE)
        shared.remove(group)

    def close(self) -> None:
        super().close()
        self._seeking.clear()

    def _check_subscription(self, client: Caller, request: Heartbeat) -> None:
        if request.epoch == JOINING and not request.names:
            raise Invalid("a member must name its topics when it joins")
        super()._check_subscription(client, request)
        for topic in map(self.context.topics.get, self._names(request)):
            if topic and not self.context.shared_groups.get(client, topic, self.name):
                self._start(client, topic)

    def _resolve(self, client: Caller, member: ModernMember) -> frozenset[str]:
        return member.names - {topic.name for topic in self._seeking}

    def _start(self, client: Caller, topic: Topic) -> None:
        lookback = lookback_ms(self.context.configs.value(self.name, SHARE_START))
        if lookback is None and not topic.shards:
            self._open(client, topic)
        elif topic not in self._seeking:
            self._seeking.add(topic)
            since = None if lookback is None else date_of(self.context.shard.clock.now()) - lookback
            start, placer = self._start_since(client, topic, since), self.context.topics.placer
            if topic.shards and placer is not None:  # first hear where its partitions end
                placer.refresh(topic, lambda _: tasks.run(start, lambda _: None))
            else:
                tasks.run(start, lambda _: None)

    async def _start_since(self, client: Caller, topic: Topic, time: int | None) -> None:
        offsets = {}
        for partition in list(topic.partitions) if time is not None else ():
            stop = partition.last_stable_offset
            try:
                found = await first_since(partition, time or 0, stop)
            except Unavailable:  # the object store is away, and the next heartbeat tries again
                self._seeking.discard(topic)
                return
            offsets[partition.index] = stop if found is None else found.offset
        if topic in self._seeking:
            self._seeking.remove(topic)
            with suppress(BrokerError):  # the next heartbeat tries again
                if self.context.topics.open(client, topic.name, Right.READ) is topic:
                    self._create(client, topic).reset(offsets)

    def _open(self, client: Caller, topic: Topic) -> SharedGroup:
        group = self.context.shared_groups.get(client, topic, self.name)
        return group or self._create(client, topic)

    def _create(self, client: Caller, topic: Topic) -> SharedGroup:
        configs = self.context.configs
        policy = Policy(max_redeliveries=int(configs.value(self.name, SHARE_DELIVERIES)) - 1)
        start = "earliest" if configs.value(self.name, SHARE_START) == "earliest" else "latest"
        definition = GroupDefinition(policy, start=start)
        return self.context.shared_groups.create(client, topic, self.name, definition)

    def _assign(
        self, members: list[ModernMember], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> list[frozenset[TopicIdPartition]]:
        @cache  # most members name the same topics
        def partitions(names: frozenset[str]) -> frozenset[TopicIdPartition]:
            existing = [ids[name] for name in names if name in ids]
            return frozenset((id, index) for id in existing for index in range(sizes[id]))

        return [partitions(member.topics) for member in members]

    def _reconcile(self, member: ModernMember, owned: frozenset[TopicIdPartition] | None) -> None:
        member.assigned = member.target
        self._update_member_epoch(member)
