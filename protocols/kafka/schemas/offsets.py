"""ListOffsets, DeleteRecords and OffsetForLeaderEpoch."""

from typing import Annotated

from protocols.kafka.codec import Api, Int8, Int16, Int32, Int64, Struct


class ListOffsetsPartition(Struct):
    partition_index: Int32
    current_leader_epoch: Annotated[Int32, "4+"] = -1
    timestamp: Int64
    max_num_offsets: Annotated[Int32, "0"] = 1


class ListOffsetsTopic(Struct):
    name: str
    partitions: list[ListOffsetsPartition]


class ListOffsetsRequest(Struct):
    replica_id: Int32
    isolation_level: Annotated[Int8, "2+"] = 0
    topics: list[ListOffsetsTopic]
    timeout_ms: Annotated[Int32, "10+"] = 0


class ListedPartition(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    old_style_offsets: Annotated[list[Int64], "0"] = []
    timestamp: Annotated[Int64, "1+"] = -1
    offset: Annotated[Int64, "1+"] = -1
    leader_epoch: Annotated[Int32, "4+"] = -1


class ListedTopic(Struct):
    name: str
    partitions: list[ListedPartition]


class ListOffsetsResponse(Struct):
    throttle_time_ms: Annotated[Int32, "2+"] = 0
    topics: list[ListedTopic]


LIST_OFFSETS = Api(2, ListOffsetsRequest, ListOffsetsResponse, versions="0-10", flexible=6)


class DeleteRecordsPartition(Struct):
    partition_index: Int32
    offset: Int64


class DeleteRecordsTopic(Struct):
    name: str
    partitions: list[DeleteRecordsPartition]


class DeleteRecordsRequest(Struct):
    topics: list[DeleteRecordsTopic]
    timeout_ms: Int32


class DeletedPartition(Struct):
    partition_index: Int32
    low_watermark: Int64
    error_code: Int16 = 0


class DeletedTopic(Struct):
    name: str
    partitions: list[DeletedPartition]


class DeleteRecordsResponse(Struct):
    throttle_time_ms: Int32 = 0
    topics: list[DeletedTopic]


DELETE_RECORDS = Api(21, DeleteRecordsRequest, DeleteRecordsResponse, versions="0-2", flexible=2)


class EpochPartition(Struct):
    partition: Int32
    current_leader_epoch: Annotated[Int32, "2+"] = -1
    leader_epoch: Int32


class EpochTopic(Struct):
    topic: str
    partitions: list[EpochPartition]


class OffsetForLeaderEpochRequest(Struct):
    replica_id: Annotated[Int32, "3+"] = -2
    topics: list[EpochTopic]


class EpochEnd(Struct):
    error_code: Int16 = 0
    partition: Int32
    leader_epoch: Annotated[Int32, "1+"] = -1
    end_offset: Int64 = -1


class EpochEnds(Struct):
    topic: str
    partitions: list[EpochEnd]


class OffsetForLeaderEpochResponse(Struct):
    throttle_time_ms: Annotated[Int32, "2+"] = 0
    topics: list[EpochEnds]


OFFSET_FOR_LEADER_EPOCH = Api(
    23, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, versions="0-4", flexible=4
)
