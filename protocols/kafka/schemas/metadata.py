"""The APIs that say which brokers, topics and partitions there are."""

from typing import Annotated, Final

from protocols.kafka.codec import NO_UUID, Api, Int8, Int16, Int32, Nullable, Struct, Uuid

NOT_ASKED: Final = -(2**31)  # in place of a set of authorized operations


class WantedTopic(Struct):
    topic_id: Annotated[Uuid, "10+"] = NO_UUID
    name: Annotated[str | None, Nullable("10+")]


class MetadataRequest(Struct):
    topics: Annotated[list[WantedTopic] | None, Nullable("1+")]
    allow_auto_topic_creation: Annotated[bool, "4+"] = True
    include_cluster_authorized_operations: Annotated[bool, "8-10"] = False
    include_topic_authorized_operations: Annotated[bool, "8+"] = False


class BrokerMetadata(Struct):
    node_id: Int32
    host: str
    port: Int32
    rack: Annotated[str | None, "1+"] = None


class PartitionMetadata(Struct):
    error_code: Int16 = 0
    partition_index: Int32
    leader_id: Int32
    leader_epoch: Annotated[Int32, "7+"] = -1
    replica_nodes: list[Int32]
    isr_nodes: list[Int32]
    offline_replicas: Annotated[list[Int32], "5+"] = []


class TopicMetadata(Struct):
    error_code: Int16 = 0
    name: Annotated[str | None, Nullable("12+")]
    topic_id: Annotated[Uuid, "10+"] = NO_UUID
    is_internal: Annotated[bool, "1+"] = False
    partitions: list[PartitionMetadata] = []
    topic_authorized_operations: Annotated[Int32, "8+"] = NOT_ASKED


class MetadataResponse(Struct):
    throttle_time_ms: Annotated[Int32, "3+"] = 0
    brokers: list[BrokerMetadata] = []
    cluster_id: Annotated[str | None, "2+"] = None
    controller_id: Annotated[Int32, "1+"] = -1
    topics: list[TopicMetadata] = []
    cluster_authorized_operations: Annotated[Int32, "8-10"] = NOT_ASKED
    error_code: Annotated[Int16, "13+"] = 0


class DescribeClusterRequest(Struct):
    include_cluster_authorized_operations: bool = False
    endpoint_type: Annotated[Int8, "1+"] = 1
    include_fenced_brokers: Annotated[bool, "2+"] = False


class ClusterBroker(Struct):
    broker_id: Int32
    host: str
    port: Int32
    rack: str | None = None
    is_fenced: Annotated[bool, "2+"] = False


class DescribeClusterResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    endpoint_type: Annotated[Int8, "1+"] = 1
    cluster_id: str = ""
    controller_id: Int32 = -1
    brokers: list[ClusterBroker] = []
    cluster_authorized_operations: Int32 = NOT_ASKED


class NamedTopic(Struct):
    name: str


class PageStart(Struct):
    topic_name: str
    partition_index: Int32


class DescribeTopicPartitionsRequest(Struct):
    topics: list[NamedTopic]
    response_partition_limit: Int32 = 2000
    cursor: PageStart | None = None


class DescribedPartition(Struct):
    error_code: Int16 = 0
    partition_index: Int32
    leader_id: Int32
    leader_epoch: Int32
    replica_nodes: list[Int32]
    isr_nodes: list[Int32]
    eligible_leader_replicas: list[Int32] | None = []
    last_known_elr: list[Int32] | None = []
    offline_replicas: list[Int32] = []


class DescribedTopic(Struct):
    error_code: Int16 = 0
    name: str | None
    topic_id: Uuid = NO_UUID
    is_internal: bool = False
    partitions: list[DescribedPartition] = []
    topic_authorized_operations: Int32 = NOT_ASKED


class DescribeTopicPartitionsResponse(Struct):
    throttle_time_ms: Int32 = 0
    topics: list[DescribedTopic] = []
    next_cursor: PageStart | None = None


METADATA = Api(3, MetadataRequest, MetadataResponse, versions="0-13", flexible=9)
DESCRIBE_CLUSTER = Api(
    60, DescribeClusterRequest, DescribeClusterResponse, versions="0-2", flexible=0
)
DESCRIBE_TOPIC_PARTITIONS = Api(
    75, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, versions="0", flexible=0
)
