"""The tables of FindCoordinator and of the classic group protocol."""

from typing import Annotated

from protocols.kafka.codec import Api, Int8, Int16, Int32, Nullable, Struct


class FindCoordinatorRequest(Struct):
    key: Annotated[str, "0-3"] = ""
    key_type: Annotated[Int8, "1+"] = 0
    coordinator_keys: Annotated[list[str], "4+"] = []


class Coordinator(Struct):
    key: str = ""
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class FindCoordinatorResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Annotated[Int16, "0-3"] = 0
    error_message: Annotated[str | None, "1-3"] = None
    node_id: Annotated[Int32, "0-3"] = 0
    host: Annotated[str, "0-3"] = ""
    port: Annotated[Int32, "0-3"] = 0
    coordinators: Annotated[list[Coordinator], "4+"] = []


FIND_COORDINATOR = Api(
    10, FindCoordinatorRequest, FindCoordinatorResponse, versions="0-6", flexible=3
)


class JoinGroupRequestProtocol(Struct):
    name: str
    metadata: bytes


class JoinGroupRequest(Struct):
    group_id: str
    session_timeout_ms: Int32
    rebalance_timeout_ms: Annotated[Int32, "1+"] = -1
    member_id: str
    group_instance_id: Annotated[str | None, "5+"] = None
    protocol_type: str
    protocols: list[JoinGroupRequestProtocol]
    reason: Annotated[str | None, "8+"] = None


class JoinGroupResponseMember(Struct):
    member_id: str = ""
    group_instance_id: Annotated[str | None, "5+"] = None
    metadata: bytes = b""


class JoinGroupResponse(Struct):
    throttle_time_ms: Annotated[Int32, "2+"] = 0
    error_code: Int16 = 0
    generation_id: Int32 = -1
    protocol_type: Annotated[str | None, "7+"] = None
    protocol_name: Annotated[str | None, Nullable("7+")] = None
    leader: str = ""
    skip_assignment: Annotated[bool, "9+"] = False
    member_id: str = ""
    members: list[JoinGroupResponseMember] = []


JOIN_GROUP = Api(11, JoinGroupRequest, JoinGroupResponse, versions="0-9", flexible=6)


class SyncGroupRequestAssignment(Struct):
    member_id: str
    assignment: bytes


class SyncGroupRequest(Struct):
    group_id: str
    generation_id: Int32
    member_id: str
    group_instance_id: Annotated[str | None, "3+"] = None
    protocol_type: Annotated[str | None, "5+"] = None
    protocol_name: Annotated[str | None, "5+"] = None
    assignments: list[SyncGroupRequestAssignment]


class SyncGroupResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Int16 = 0
    protocol_type: Annotated[str | None, "5+"] = None
    protocol_name: Annotated[str | None, "5+"] = None
    assignment: bytes = b""


SYNC_GROUP = Api(14, SyncGroupRequest, SyncGroupResponse, versions="0-5", flexible=4)


class HeartbeatRequest(Struct):
    group_id: str
    generation_id: Int32
    member_id: str
    group_instance_id: Annotated[str | None, "3+"] = None


class HeartbeatResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Int16 = 0


HEARTBEAT = Api(12, HeartbeatRequest, HeartbeatResponse, versions="0-4", flexible=4)


class MemberIdentity(Struct):
    member_id: str = ""
    group_instance_id: str | None = None
    reason: Annotated[str | None, "5+"] = None


class LeaveGroupRequest(Struct):
    group_id: str
    member_id: Annotated[str, "0-2"] = ""
    members: Annotated[list[MemberIdentity], "3+"] = []


class MemberResponse(Struct):
    member_id: str = ""
    group_instance_id: str | None = None
    error_code: Int16 = 0


class LeaveGroupResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Int16 = 0
    members: Annotated[list[MemberResponse], "3+"] = []


LEAVE_GROUP = Api(13, LeaveGroupRequest, LeaveGroupResponse, versions="0-5", flexible=4)


class TopicPartition(Struct):
    topic: str
    partitions: list[Int32]


class ConsumerProtocolSubscription(Struct):
    """A classic consumer's join metadata, after its version, as far as version 1."""

    topics: list[str]
    user_data: bytes | None = None
    owned_partitions: Annotated[list[TopicPartition], "1+"] = []


class ConsumerProtocolAssignment(Struct):
    """A classic consumer's assignment, after its version."""

    assigned_partitions: list[TopicPartition]
    user_data: bytes | None = None
