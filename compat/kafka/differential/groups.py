"""Random conversations of two members of a classic group, and of two of a consumer group.

With more members, Apache Kafka's choice of a leader would depend on the ids that it makes up.
"""

from dataclasses import dataclass
from typing import ClassVar

from compat.kafka.differential.brokers import Connections
from compat.kafka.differential.conversation import Conversation
from compat.kafka.wire import NotUtf8
from protocols.kafka.codec import encode
from protocols.kafka.codes import Code
from protocols.kafka.schemas import commits, consumer_groups, group_admin, groups

LONG_MS = 600_000  # no timeout passes during a conversation
GONE = (Code.UNKNOWN_MEMBER_ID, Code.FENCED_INSTANCE_ID)
CLIENT_IDS = ["client", "", None, "é ☃", NotUtf8(b"c\xff")]


@dataclass
class Member:
    connections: Connections
    instance: str | None
    id: str = ""
    generation: int = -1  # in a consumer group, its epoch
    waiting: bool = False
    protocols: tuple[str, ...] = ("range",)
    assigned: tuple = ()


class GroupConversation(Conversation):
    """The steps that are the same for both kinds of group."""

    FIRST_COMMIT_VERSION: int

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        self.group = self.odd_name("group")
        self.members = [
            Member(brokers.connect(self.pick(*CLIENT_IDS)), self.pick(None, None, f"static {n}"))
            for n in range(2)
        ]
        self.create_topic(prefix, 3)

    def member(self):
        return self.pick(*(it for it in self.members if not it.waiting))

    def claim(self, member):
        """A member's id, generation and instance id, of which one may be wrong."""
        return (
            self.mostly(member.id, "", "stranger"),
            self.mostly(member.generation, -1, member.generation + 1),
            self.mostly(member.instance, None, "another instance"),
        )

    def commit(self):
        member_id, generation, instance = self.pick(
            *[self.claim(self.member())] * 4, ("", -1, None)
        )
        self.commit_one(
            self.group,
            self.version(commits.OFFSET_COMMIT, self.FIRST_COMMIT_VERSION),
            generation_id_or_member_epoch=generation,
            member_id=member_id,
            group_instance_id=instance,
        )

    def fetch_commits(self):
        member_id, epoch, _ = self.claim(self.member())
        member_id = None if epoch < 0 else member_id
        wanted = commits.WantedGroup(group_id=self.group, member_id=member_id, member_epoch=epoch)
        self.control.call(commits.OFFSET_FETCH, commits.OffsetFetchRequest(groups=[wanted]))

    def delete_commits(self):
        part = commits.OffsetDeletePartition(partition_index=0)
        topic = commits.OffsetDeleteTopic(name=self.prefix, partitions=[part])
        request = commits.OffsetDeleteRequest(group_id=self.group, topics=[topic])
        self.control.call(commits.OFFSET_DELETE, request)

    def describe(self):
        asked = {"include_authorized_operations": self.pick(True, False)}
        api = group_admin.DESCRIBE_GROUPS
        self.control.read(api, api.request(groups=[self.group], **asked), self.version(api))
        api = consumer_groups.CONSUMER_GROUP_DESCRIBE
        self.control.read(api, api.request(group_ids=[self.group], **asked), self.version(api))

    def list_groups(self):
        api = group_admin.LIST_GROUPS
        request = api.request(
            states_filter=self.pick([], [], ["stable"], [" Empty", "Reconciling"], ["none"]),
            types_filter=self.pick([], [], ["Classic"], ["consumer", "none"]),
        )
        version = self.version(api)
        answers = [self.control.call_one(side, api, request, version) for side in range(2)]
        for answer in answers:
            answer.groups = [it for it in answer.groups if it.group_id == self.group]
        self.control.check(*answers)

    def delete(self):
        api = group_admin.DELETE_GROUPS
        self.control.call(api, api.request(groups_names=[self.group]))


class ClassicGroup(GroupConversation):
    FIRST_COMMIT_VERSION = 2
    STEPS: ClassVar = {
        "join": 10,
        "sync": 8,
        "heartbeat": 4,
        "leave": 2,
        "commit": 4,
        "fetch_commits": 1,
        "delete_commits": 1,
        "describe": 2,
        "list_groups": 1,
        "delete": 1,
    }

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        self.protocol_type = self.pick("consumer", "consumer", "connect", NotUtf8(b"\xff"))
        subscription = groups.ConsumerProtocolSubscription(topics=[self.pick(prefix, "other")])
        self.metadata = b"\0\0" + encode(subscription, 0)
        self.rebalancing = False
        self.commit_one(self.group)

    def delete(self):
        """The group is made again, as Apache Kafka makes one even for some refused joins."""
        super().delete()
        self.heartbeat()
        self.commit_one(self.group)

    def step(self):
        super().step()
        for member in self.members:
            if member.waiting and member.connections.is_answered():
                self.take_answer(member)
        api = group_admin.DESCRIBE_GROUPS
        (group,) = self.control.read(api, api.request(groups=[self.group]), 5).groups
        self.rebalancing = group.group_state == "PreparingRebalance"

    def take_answer(self, member):
        answer, member.waiting = member.connections.receive(), False
        if isinstance(answer, groups.JoinGroupResponse):
            if answer.error_code in (Code.NONE, Code.MEMBER_ID_REQUIRED):
                member.id, member.generation = answer.member_id, answer.generation_id
            elif answer.error_code in GONE and answer.member_id != "stranger":
                member.id = ""

    def join(self):
        member = self.member()
        if member.instance and not self.rebalancing:
            member.id = self.mostly(member.id, "")  # as after a restart
        if not self.rebalancing:  # or the order in which the two joins arrive would matter
            member.protocols = self.mostly(member.protocols, ("range",), ("range", ""))
        request = groups.JoinGroupRequest(
            group_id=self.mostly(self.group, self.group, ""),
            session_timeout_ms=self.mostly(LONG_MS, LONG_MS, 5999, 1_800_001),
            rebalance_timeout_ms=LONG_MS,
            member_id=self.mostly(member.id, member.id, "stranger"),
            group_instance_id=member.instance,
            protocol_type=self.mostly(self.protocol_type, self.protocol_type, ""),
            protocols=[
                groups.JoinGroupRequestProtocol(name=name, metadata=self.metadata)
                for name in self.mostly(member.protocols, member.protocols, ())
            ],
        )
        version = self.version(groups.JOIN_GROUP, 5 if member.instance else 2)
        member.connections.send(groups.JOIN_GROUP, request, version)
        member.waiting = True

    def sync(self):
        member = self.member()
        member_id, generation, instance = self.claim(member)
        request = groups.SyncGroupRequest(
            group_id=self.mostly(self.group, self.group, ""),
            generation_id=generation,
            member_id=member_id,
            group_instance_id=instance,
            protocol_type=self.mostly(self.protocol_type, "another"),
            protocol_name=self.mostly("range", "another"),
            assignments=[
                groups.SyncGroupRequestAssignment(member_id=it.id, assignment=b"share %d" % n)
                for n, it in enumerate(self.members)
                if self.mostly(True, False)
            ],
        )
        member.connections.send(groups.SYNC_GROUP, request, self.version(groups.SYNC_GROUP))
        member.waiting = True

    def heartbeat(self):
        member_id, generation, instance = self.claim(self.member())
        request = groups.HeartbeatRequest(
            group_id=self.mostly(self.group, ""),
            generation_id=generation,
            member_id=member_id,
            group_instance_id=instance,
        )
        self.control.call(groups.HEARTBEAT, request, self.version(groups.HEARTBEAT))

    def leave(self):
        member = self.member()
        invited = [it for it in self.members if it.id and it.generation < 0]
        if member in invited or (invited and self.rebalancing):
            return  # Apache Kafka rebalances for, or waits for, one that has only been given an id
        member_id, _, instance = self.claim(member)
        leaver = groups.MemberIdentity(member_id=member_id, group_instance_id=instance)
        request = groups.LeaveGroupRequest(
            group_id=self.mostly(self.group, ""),
            member_id=member_id,
            members=self.mostly([leaver], [], [leaver, leaver]),
        )
        self.control.call(groups.LEAVE_GROUP, request, self.version(groups.LEAVE_GROUP))


class ConsumerGroup(GroupConversation):
    """The members ask for the `range` assignor, which leaves a broker no choice."""

    FIRST_COMMIT_VERSION = 9
    STEPS: ClassVar = {
        "join": 4,
        "heartbeat": 12,
        "leave": 2,
        "commit": 4,
        "fetch_commits": 2,
        "delete_commits": 1,
        "describe": 4,
        "list_groups": 1,
        "delete": 1,
    }

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        for number, member in enumerate(self.members):
            member.id = self.odd_name(number)
        self.is_assigning = False  # after a leave, Apache Kafka assigns at the next heartbeat

    def subscription(self):
        return self.mostly([self.prefix], ["missing"], [self.prefix, self.prefix, "not legal"])

    def join(self):
        member = self.member()
        if member.instance and member.generation > 0:
            return  # Apache Kafka refuses a static member that joins twice
        self.beat(
            member,
            member_epoch=0,
            rack_id=self.pick(None, "rack"),
            rebalance_timeout_ms=self.mostly(LONG_MS, LONG_MS, -1),
            subscribed_topic_names=self.mostly(self.subscription(), self.subscription(), None),
            subscribed_topic_regex=self.mostly(None, None, "", "("),
            server_assignor=self.mostly("range", "range", "none", ""),
            topic_partitions=self.mostly([], [], None),
        )

    def heartbeat(self):
        member = self.member()
        epoch = member.generation if member.generation > 0 else 1
        held = {"topic_partitions": list(member.assigned)}
        everything = {
            "rebalance_timeout_ms": LONG_MS,
            "subscribed_topic_names": self.subscription(),
        }
        epoch = self.mostly(epoch, epoch + 1, epoch + 100, -3)
        usual = self.pick({}, held, held, held | everything)
        self.beat(
            member, member_epoch=epoch, **usual if epoch == member.generation else held | everything
        )

    def leave(self):
        member = self.member()
        self.beat(
            member, member_epoch=self.pick(-1, -2) if member.instance else self.mostly(-1, -2)
        )

    def describe(self):
        if not self.is_assigning:
            super().describe()

    def list_groups(self):
        if not self.is_assigning:
            super().list_groups()

    def beat(self, member, **fields):
        api = consumer_groups.CONSUMER_GROUP_HEARTBEAT
        request = api.request(
            group_id=self.mostly(self.group, self.group, ""),
            member_id=member.id,
            instance_id=member.instance,
            **fields,
        )
        answer = member.connections.call(api, request, self.version(api))
        if not answer.error_code:
            member.generation = answer.member_epoch
            self.is_assigning = answer.member_epoch < 0
            if answer.assignment is not None:
                member.assigned = answer.assignment.topic_partitions
