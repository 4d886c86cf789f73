"""The tables for fetching and acknowledging in a share group, and for its start offsets."""

from typing import Annotated

from protocols.kafka.codec import NO_UUID, Api, Chunks, Int8, Int16, Int32, Int64, Struct, Uuid
from protocols.kafka.schemas.consumer_groups import TopicPartitions


class AcknowledgementBatch(Struct):
    first_offset: Int64
    last_offset: Int64
    acknowledge_types: list[Int8]  # one for each offset, or one for all


class SharePartition(Struct):
    partition_index: Int32
    acknowledgement_batches: list[AcknowledgementBatch] = []


class ShareTopic(Struct):
    topic_id: Uuid
    partitions: list[SharePartition]


class ShareRequest(Struct):
    """The leading fields of ShareFetch and ShareAcknowledge."""

    group_id: str | None
    member_id: str | None
    share_session_epoch: Int32


class LeaderIdAndEpoch(Struct):
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0


class NodeEndpoint(Struct):
    node_id: Int32
    host: str
    port: Int32
    rack: str | None = None


class ShareFetchRequest(ShareRequest):
    max_wait_ms: Int32 = 0
    min_bytes: Int32 = 0
    max_bytes: Int32 = 0x7FFFFFFF
    max_records: Int32 = 0
    batch_size: Int32 = 0
    share_acquire_mode: Annotated[Int8, "2+"] = 0
    is_renew_ack: Annotated[bool, "2+"] = False
    topics: list[ShareTopic] = []
    forgotten_topics_data: list[TopicPartitions] = []


class AcquiredRecords(Struct):
    first_offset: Int64
    last_offset: Int64
    delivery_count: Int16


class FetchedPartition(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    error_message: str | None = None
    acknowledge_error_code: Int16 = 0
    acknowledge_error_message: str | None = None
    current_leader: LeaderIdAndEpoch
    records: Chunks = ()
    acquired_records: list[AcquiredRecords] = []


class FetchedTopic(Struct):
    topic_id: Uuid
    partitions: list[FetchedPartition]


class ShareFetchResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acquisition_lock_timeout_ms: Int32 = 0
    responses: list[FetchedTopic] = []
    node_endpoints: list[NodeEndpoint] = []


SHARE_FETCH = Api(78, ShareFetchRequest, ShareFetchResponse, versions="1-2", flexible=0)


class ShareAcknowledgeRequest(ShareRequest):
    is_renew_ack: Annotated[bool, "2+"] = False
    topics: list[ShareTopic] = []


class AcknowledgedPartition(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    error_message: str | None = None
    current_leader: LeaderIdAndEpoch


class AcknowledgedTopic(Struct):
    topic_id: Uuid
    partitions: list[AcknowledgedPartition]


class ShareAcknowledgeResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acquisition_lock_timeout_ms: Annotated[Int32, "2+"] = 0
    responses: list[AcknowledgedTopic] = []
    node_endpoints: list[NodeEndpoint] = []


SHARE_ACKNOWLEDGE = Api(
    79, ShareAcknowledgeRequest, ShareAcknowledgeResponse, versions="1-2", flexible=0
)


class WantedTopic(Struct):
    topic_name: str
    partitions: list[Int32]


class WantedGroup(Struct):
    group_id: str
    topics: list[WantedTopic] | None = None


class DescribeShareGroupOffsetsRequest(Struct):
    groups: list[WantedGroup]


class DescribedPartition(Struct):
    partition_index: Int32
    start_offset: Int64 = -1
    leader_epoch: Int32 = 0
    lag: Annotated[Int64, "1+"] = -1
    error_code: Int16 = 0
    error_message: str | None = None


class DescribedTopic(Struct):
    topic_name: str
    topic_id: Uuid = NO_UUID
    partitions: list[DescribedPartition]


class DescribedGroup(Struct):
    group_id: str
    topics: list[DescribedTopic] = []
    error_code: Int16 = 0
    error_message: str | None = None


class DescribeShareGroupOffsetsResponse(Struct):
    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup]


DESCRIBE_SHARE_GROUP_OFFSETS = Api(
    90,
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse,
    versions="0-1",
    flexible=0,
)


class NewStart(Struct):
    partition_index: Int32
    start_offset: Int64


class NewStarts(Struct):
    topic_name: str
    partitions: list[NewStart]


class AlterShareGroupOffsetsRequest(Struct):
    group_id: str
    topics: list[NewStarts]


class AlteredPartition(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    error_message: str | None = None


class AlteredTopic(Struct):
    topic_name: str
    topic_id: Uuid = NO_UUID
    partitions: list[AlteredPartition]


class AlterShareGroupOffsetsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[AlteredTopic] = []


ALTER_SHARE_GROUP_OFFSETS = Api(
    91, AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, versions="0", flexible=0
)


class UnwantedTopic(Struct):
    topic_name: str


class DeleteShareGroupOffsetsRequest(Struct):
    group_id: str
    topics: list[UnwantedTopic]


class DeletedTopic(Struct):
    topic_name: str
    topic_id: Uuid = NO_UUID
    error_code: Int16 = 0
    error_message: str | None = None


class DeleteShareGroupOffsetsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[DeletedTopic] = []


DELETE_SHARE_GROUP_OFFSETS = Api(
    92, DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse, versions="0", flexible=0
)
