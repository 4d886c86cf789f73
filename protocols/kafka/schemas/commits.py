"""The tables for committing, fetching and deleting a group's offsets."""

from typing import Annotated

from protocols.kafka.codec import Api, Int16, Int32, Int64, Nullable, Struct


class PartitionOutcome(Struct):
    partition_index: Int32
    error_code: Int16


class TopicOutcome(Struct):
    name: str
    partitions: list[PartitionOutcome]


class OffsetCommitPartition(Struct):
    partition_index: Int32
    committed_offset: Int64
    committed_leader_epoch: Annotated[Int32, "6+"] = -1
    commit_timestamp: Annotated[Int64, "1"] = -1
    committed_metadata: str | None = None


class OffsetCommitTopic(Struct):
    name: str
    partitions: list[OffsetCommitPartition]


class OffsetCommitRequest(Struct):
    group_id: str
    generation_id_or_member_epoch: Annotated[Int32, "1+"] = -1
    member_id: Annotated[str, "1+"] = ""
    group_instance_id: Annotated[str | None, "7+"] = None
    retention_time_ms: Annotated[Int64, "2-4"] = -1
    topics: list[OffsetCommitTopic]


class OffsetCommitResponse(Struct):
    throttle_time_ms: Annotated[Int32, "3+"] = 0
    topics: list[TopicOutcome]


OFFSET_COMMIT = Api(8, OffsetCommitRequest, OffsetCommitResponse, versions="0-9", flexible=8)


class TxnOffsetCommitPartition(Struct):
    partition_index: Int32
    committed_offset: Int64
    committed_leader_epoch: Annotated[Int32, "2+"] = -1
    committed_metadata: str | None = None


class TxnOffsetCommitTopic(Struct):
    name: str
    partitions: list[TxnOffsetCommitPartition]


class TxnOffsetCommitRequest(Struct):
    transactional_id: str
    group_id: str
    producer_id: Int64
    producer_epoch: Int16
    generation_id: Annotated[Int32, "3+"] = -1
    member_id: Annotated[str, "3+"] = ""
    group_instance_id: Annotated[str | None, "3+"] = None
    topics: list[TxnOffsetCommitTopic]


class TxnOffsetCommitResponse(Struct):
    throttle_time_ms: Int32 = 0
    topics: list[TopicOutcome]


TXN_OFFSET_COMMIT = Api(
    28, TxnOffsetCommitRequest, TxnOffsetCommitResponse, versions="0-5", flexible=3
)


class WantedTopic(Struct):
    name: str
    partition_indexes: list[Int32]


class WantedGroup(Struct):
    group_id: str
    member_id: Annotated[str | None, "9+"] = None
    member_epoch: Annotated[Int32, "9+"] = -1
    topics: list[WantedTopic] | None = None


class OffsetFetchRequest(Struct):
    group_id: Annotated[str, "0-7"] = ""
    topics: Annotated[list[WantedTopic] | None, "0-7", Nullable("2-7")] = None
    groups: Annotated[list[WantedGroup], "8+"] = []
    require_stable: Annotated[bool, "7+"] = False


class FetchedOffset(Struct):
    partition_index: Int32
    committed_offset: Int64 = -1
    committed_leader_epoch: Annotated[Int32, "5+"] = -1
    metadata: str | None = ""
    error_code: Int16 = 0


class FetchedTopic(Struct):
    name: str
    partitions: list[FetchedOffset]


class FetchedGroup(Struct):
    group_id: str
    topics: list[FetchedTopic] = []
    error_code: Int16 = 0


class OffsetFetchResponse(Struct):
    throttle_time_ms: Annotated[Int32, "3+"] = 0
    topics: Annotated[list[FetchedTopic], "0-7"] = []
    error_code: Annotated[Int16, "2-7"] = 0
    groups: Annotated[list[FetchedGroup], "8+"] = []


OFFSET_FETCH = Api(9, OffsetFetchRequest, OffsetFetchResponse, versions="0-9", flexible=6)


class OffsetDeletePartition(Struct):
    partition_index: Int32


class OffsetDeleteTopic(Struct):
    name: str
    partitions: list[OffsetDeletePartition]


class OffsetDeleteRequest(Struct):
    group_id: str
    topics: list[OffsetDeleteTopic]


class OffsetDeleteResponse(Struct):
    error_code: Int16 = 0
    throttle_time_ms: Int32 = 0
    topics: list[TopicOutcome] = []


OFFSET_DELETE = Api(47, OffsetDeleteRequest, OffsetDeleteResponse, versions="0")
