"""Group members that take one protocol step at a time, each on a bare connection of its own."""

import uuid

from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.codec import encode
from protocols.kafka.codes import Code
from protocols.kafka.schemas import commits, consumer_groups, group_admin, groups


class Caller(Wire):
    """Speaks about one group, by default from outside it."""

    def __init__(self, address, group):
        super().__init__(address)
        self.group = group
        self.id, self.generation, self.instance = "", -1, None

    def commit(self, topic, offset, partition=0, version=None, **fields):
        part = commits.OffsetCommitPartition(
            partition_index=partition, committed_offset=offset, **fields
        )
        request = commits.OffsetCommitRequest(
            group_id=self.group,
            generation_id_or_member_epoch=self.generation,
            member_id=self.id,
            group_instance_id=self.instance,
            topics=[commits.OffsetCommitTopic(name=topic, partitions=[part])],
        )
        return self.call(commits.OFFSET_COMMIT, request, version).topics[0].partitions[0].error_code

    def fetch(self, topic, version=7, stable=False):
        """The first partition's offset."""
        topics = [commits.WantedTopic(name=topic, partition_indexes=[0])]
        request = commits.OffsetFetchRequest(
            group_id=self.group,
            topics=topics,
            groups=[commits.WantedGroup(group_id=self.group, topics=topics)],
            require_stable=stable,
        )
        response = self.call(commits.OFFSET_FETCH, request, version)
        return (response.groups[0] if version >= 8 else response).topics[0].partitions[0]

    def describe(self, version=None):
        request = group_admin.DescribeGroupsRequest(groups=[self.group])
        return self.call(group_admin.DESCRIBE_GROUPS, request, version).groups[0]

    def listed(self, **filters):
        response = self.call(group_admin.LIST_GROUPS, group_admin.ListGroupsRequest(**filters))
        return next((each for each in response.groups if each.group_id == self.group), None)

    def delete(self):
        request = group_admin.DeleteGroupsRequest(groups_names=[self.group])
        return self.call(group_admin.DELETE_GROUPS, request).results[0].error_code

    def await_coordinator(self):
        """Apache Kafka makes its offsets topic when a group is first looked for."""
        request = groups.FindCoordinatorRequest(key=self.group)
        eventually(lambda: not self.call(groups.FIND_COORDINATOR, request, 0).error_code)
        eventually(lambda: not self.describe(version=0).error_code)


class Classic(Caller):
    def __init__(self, address, group, instance=None, topics=(), protocols=("range",), **fields):
        super().__init__(address, group)
        self.instance = instance
        subscription = encode(groups.ConsumerProtocolSubscription(topics=list(topics)), 0)
        self.metadata = b"\0\0" + subscription  # after its version
        self.protocols = protocols
        self.fields = {"session_timeout_ms": 60_000, "rebalance_timeout_ms": 60_000} | fields

    def ask_to_join(self, version=3):
        """Version 3 is the last in which a new member joins with one request."""
        protocols = [
            groups.JoinGroupRequestProtocol(name=name, metadata=self.metadata)
            for name in self.protocols
        ]
        request = groups.JoinGroupRequest(
            group_id=self.group,
            member_id=self.id,
            group_instance_id=self.instance,
            protocol_type="consumer",
            protocols=protocols,
            **self.fields,
        )
        self.send(groups.JOIN_GROUP, request, max(version, 5) if self.instance else version)

    def joined(self):
        response = self.receive()
        self.id, self.generation = response.member_id, response.generation_id
        return response

    def join(self, version=3):
        self.ask_to_join(version)
        return self.joined()

    def ask_to_sync(self, assignments=None, version=None):
        shares = [
            groups.SyncGroupRequestAssignment(member_id=member, assignment=share)
            for member, share in (assignments or {}).items()
        ]
        request = groups.SyncGroupRequest(assignments=shares, **self._claim())
        self.send(groups.SYNC_GROUP, request, 4 if version is None else version)

    def sync(self, assignments=None, version=None):
        self.ask_to_sync(assignments, version)
        return self.receive()

    def settle(self, assignment=b""):
        """Join and sync as the only member."""
        assert self.join().error_code == Code.NONE
        assert self.sync({self.id: assignment}).error_code == Code.NONE
        return self

    def heartbeat(self):
        return self.call(groups.HEARTBEAT, groups.HeartbeatRequest(**self._claim())).error_code

    def await_rebalance(self):
        eventually(lambda: self.heartbeat() == Code.REBALANCE_IN_PROGRESS)

    def leave(self):
        me = groups.MemberIdentity(member_id=self.id, group_instance_id=self.instance)
        request = groups.LeaveGroupRequest(group_id=self.group, members=[me])
        return self.call(groups.LEAVE_GROUP, request).members[0].error_code

    def _claim(self):
        return {
            "group_id": self.group,
            "generation_id": self.generation,
            "member_id": self.id,
            "group_instance_id": self.instance,
        }


class Subscriber(Caller):
    """A member of a consumer group. `generation` is its epoch."""

    def __init__(self, address, group, instance=None):
        super().__init__(address, group)
        self.id, self.generation, self.instance = str(uuid.uuid4()), 0, instance
        self.assigned = []

    @property
    def partitions(self):
        return sorted(index for topic in self.assigned for index in topic.partitions)

    def join(self, *topics, **fields):
        self.generation = 0
        fields = {"rebalance_timeout_ms": 60_000, "topic_partitions": []} | fields
        return self.beat(subscribed_topic_names=list(topics), **fields)

    def beat(self, **fields):
        response = self.call(*self.heartbeat(**{"member_epoch": self.generation} | fields))
        if not response.error_code:
            self.generation = response.member_epoch
            if response.assignment is not None:
                self.assigned = response.assignment.topic_partitions
        return response

    def heartbeat(self, **fields):
        return consumer_groups.CONSUMER_GROUP_HEARTBEAT, (
            consumer_groups.ConsumerGroupHeartbeatRequest(
                group_id=self.group, member_id=self.id, instance_id=self.instance, **fields
            )
        )

    def confirm(self):
        """Tell the broker that it holds just what it was last assigned."""
        return self.beat(topic_partitions=self.assigned)

    def await_partitions(self, count):
        """Apache Kafka works some assignments out after it has answered."""
        eventually(lambda: len(self.partitions) == count or self.beat() is None)
        return self

    def details(self):
        request = consumer_groups.ConsumerGroupDescribeRequest(group_ids=[self.group])
        return self.call(consumer_groups.CONSUMER_GROUP_DESCRIBE, request).groups[0]
