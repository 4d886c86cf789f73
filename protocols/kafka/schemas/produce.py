"""The tables of Produce."""

from typing import Annotated

from protocols.kafka.codec import NO_UUID, Api, Int16, Int32, Int64, Struct, Uuid


class PartitionData(Struct):
    index: Int32
    records: bytes | None


class TopicData(Struct):
    name: Annotated[str, "0-12"] = ""
    topic_id: Annotated[Uuid, "13+"] = NO_UUID
    partition_data: list[PartitionData]


class ProduceRequest(Struct):
    transactional_id: Annotated[str | None, "3+"] = None
    acks: Int16
    timeout_ms: Int32
    topic_data: list[TopicData]


class RecordError(Struct):
    batch_index: Int32
    batch_index_error_message: str | None = None


class PartitionResult(Struct):
    index: Int32
    error_code: Int16 = 0
    base_offset: Int64
    log_append_time_ms: Annotated[Int64, "2+"] = -1
    log_start_offset: Annotated[Int64, "5+"] = -1
    record_errors: Annotated[list[RecordError], "8+"] = []
    error_message: Annotated[str | None, "8+"] = None


class TopicResult(Struct):
    name: Annotated[str, "0-12"] = ""
    topic_id: Annotated[Uuid, "13+"] = NO_UUID
    partition_responses: list[PartitionResult]


class ProduceResponse(Struct):
    responses: list[TopicResult]
    throttle_time_ms: Annotated[Int32, "1+"] = 0


PRODUCE = Api(0, ProduceRequest, ProduceResponse, versions="0-13", flexible=9)
