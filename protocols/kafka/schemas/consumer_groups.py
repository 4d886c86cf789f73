"""The tables of the groups in which the broker assigns: consumer groups and share groups."""

from typing import Annotated

from protocols.kafka.codec import Api, Int8, Int16, Int32, Struct, Uuid


class TopicPartitions(Struct):
    topic_id: Uuid
    partitions: list[Int32]


class Assignment(Struct):
    topic_partitions: list[TopicPartitions]


class ConsumerGroupHeartbeatRequest(Struct):
    group_id: str
    member_id: str
    member_epoch: Int32
    instance_id: str | None = None
    rack_id: str | None = None
    rebalance_timeout_ms: Int32 = -1
    subscribed_topic_names: list[str] | None = None
    subscribed_topic_regex: Annotated[str | None, "1+"] = None
    server_assignor: str | None = None
    topic_partitions: list[TopicPartitions] | None = None


class ShareGroupHeartbeatRequest(Struct):
    group_id: str
    member_id: str
    member_epoch: Int32
    rack_id: str | None = None
    subscribed_topic_names: list[str] | None = None


class GroupHeartbeatResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None


CONSUMER_GROUP_HEARTBEAT = Api(
    68, ConsumerGroupHeartbeatRequest, GroupHeartbeatResponse, versions="0-1", flexible=0
)
SHARE_GROUP_HEARTBEAT = Api(
    76, ShareGroupHeartbeatRequest, GroupHeartbeatResponse, versions="1", flexible=0
)


class NamedPartitions(Struct):
    topic_id: Uuid
    topic_name: str
    partitions: list[Int32]


class NamedAssignment(Struct):
    topic_partitions: list[NamedPartitions]


class ConsumerGroupDescribeRequest(Struct):
    group_ids: list[str]
    include_authorized_operations: bool = False


class ConsumerMember(Struct):
    member_id: str
    instance_id: str | None
    rack_id: str | None
    member_epoch: Int32
    client_id: str
    client_host: str
    subscribed_topic_names: list[str]
    subscribed_topic_regex: str | None
    assignment: NamedAssignment
    target_assignment: NamedAssignment
    member_type: Annotated[Int8, "1+"] = -1


class GroupSummary(Struct):
    """The leading fields of a described consumer group or share group."""

    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""


class ConsumerGroup(GroupSummary):
    members: list[ConsumerMember] = []
    authorized_operations: Int32 = -(2**31)


class ConsumerGroupDescribeResponse(Struct):
    throttle_time_ms: Int32 = 0
    groups: list[ConsumerGroup]


CONSUMER_GROUP_DESCRIBE = Api(
    69, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, versions="0-1", flexible=0
)


class ShareGroupDescribeRequest(ConsumerGroupDescribeRequest):
    """ShareGroupDescribe takes the same fields as ConsumerGroupDescribe."""


class ShareMember(Struct):
    member_id: str
    rack_id: str | None
    member_epoch: Int32
    client_id: str
    client_host: str
    subscribed_topic_names: list[str]
    assignment: NamedAssignment


class ShareGroup(GroupSummary):
    members: list[ShareMember] = []
    authorized_operations: Int32 = -(2**31)


class ShareGroupDescribeResponse(Struct):
    throttle_time_ms: Int32 = 0
    groups: list[ShareGroup]


SHARE_GROUP_DESCRIBE = Api(
    77, ShareGroupDescribeRequest, ShareGroupDescribeResponse, versions="1", flexible=0
)
