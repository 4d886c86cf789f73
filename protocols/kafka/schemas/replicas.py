"""The APIs about where partitions are kept, and which replica leads."""

from typing import Annotated

from protocols.kafka.codec import Api, Int8, Int16, Int32, Int64, Struct


class TopicPartitions(Struct):
    topic: str
    partitions: list[Int32]


class DescribeLogDirsRequest(Struct):
    topics: list[TopicPartitions] | None


class PartitionSize(Struct):
    partition_index: Int32
    partition_size: Int64
    offset_lag: Int64 = 0
    is_future_key: bool = False


class TopicSizes(Struct):
    name: str
    partitions: list[PartitionSize]


class LogDir(Struct):
    error_code: Int16 = 0
    log_dir: str
    topics: list[TopicSizes]
    total_bytes: Annotated[Int64, "4+"] = -1
    usable_bytes: Annotated[Int64, "4+"] = -1


class DescribeLogDirsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, "3+"] = 0
    results: list[LogDir] = []


class MovedTopic(Struct):
    name: str
    partitions: list[Int32]


class TargetDir(Struct):
    path: str
    topics: list[MovedTopic]


class AlterReplicaLogDirsRequest(Struct):
    dirs: list[TargetDir]


class PartitionMove(Struct):
    partition_index: Int32
    error_code: Int16


class TopicMoves(Struct):
    topic_name: str
    partitions: list[PartitionMove]


class AlterReplicaLogDirsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[TopicMoves]


class ElectLeadersRequest(Struct):
    election_type: Annotated[Int8, "1+"] = 0
    topic_partitions: list[TopicPartitions] | None
    timeout_ms: Int32 = 60_000


class PartitionElection(Struct):
    partition_id: Int32
    error_code: Int16
    error_message: str | None = None


class TopicElections(Struct):
    topic: str
    partition_result: list[PartitionElection]


class ElectLeadersResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, "1+"] = 0
    replica_election_results: list[TopicElections] = []


class TargetReplicas(Struct):
    partition_index: Int32
    replicas: list[Int32] | None


class ReassignedTopic(Struct):
    name: str
    partitions: list[TargetReplicas]


class AlterPartitionReassignmentsRequest(Struct):
    timeout_ms: Int32 = 60_000
    allow_replication_factor_change: Annotated[bool, "1+"] = True
    topics: list[ReassignedTopic]


class PartitionReassignment(Struct):
    partition_index: Int32
    error_code: Int16
    error_message: str | None


class TopicReassignments(Struct):
    name: str
    partitions: list[PartitionReassignment]


class AlterPartitionReassignmentsResponse(Struct):
    throttle_time_ms: Int32 = 0
    allow_replication_factor_change: Annotated[bool, "1+"] = True
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[TopicReassignments] = []


class IndexedTopic(Struct):
    name: str
    partition_indexes: list[Int32]


class ListPartitionReassignmentsRequest(Struct):
    timeout_ms: Int32 = 60_000
    topics: list[IndexedTopic] | None = None


class MovingPartition(Struct):
    partition_index: Int32
    replicas: list[Int32]
    adding_replicas: list[Int32]
    removing_replicas: list[Int32]


class MovingTopic(Struct):
    name: str
    partitions: list[MovingPartition]


class ListPartitionReassignmentsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    topics: list[MovingTopic] = []


ALTER_REPLICA_LOG_DIRS = Api(
    34, AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, versions="0-2", flexible=2
)
DESCRIBE_LOG_DIRS = Api(
    35, DescribeLogDirsRequest, DescribeLogDirsResponse, versions="0-4", flexible=2
)
ELECT_LEADERS = Api(43, ElectLeadersRequest, ElectLeadersResponse, versions="0-2", flexible=2)
ALTER_PARTITION_REASSIGNMENTS = Api(
    45,
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    versions="0-1",
    flexible=0,
)
LIST_PARTITION_REASSIGNMENTS = Api(
    46,
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    versions="0",
    flexible=0,
)
