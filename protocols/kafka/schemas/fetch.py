"""The tables of Fetch."""

from typing import Annotated

from protocols.kafka.codec import NO_UUID, Api, Chunks, Int8, Int16, Int32, Int64, Struct, Uuid


class FetchPartition(Struct):
    partition: Int32
    current_leader_epoch: Annotated[Int32, "9+"] = -1
    fetch_offset: Int64
    last_fetched_epoch: Annotated[Int32, "12+"] = -1
    log_start_offset: Annotated[Int64, "5+"] = -1
    partition_max_bytes: Int32


class FetchTopic(Struct):
    topic: Annotated[str, "0-12"] = ""
    topic_id: Annotated[Uuid, "13+"] = NO_UUID
    partitions: list[FetchPartition]


class ForgottenTopic(Struct):
    topic: Annotated[str, "7-12"] = ""
    topic_id: Annotated[Uuid, "13+"] = NO_UUID
    partitions: list[Int32]


class FetchRequest(Struct):
    replica_id: Annotated[Int32, "0-14"] = -1
    max_wait_ms: Int32
    min_bytes: Int32
    max_bytes: Annotated[Int32, "3+"] = 2**31 - 1
    isolation_level: Annotated[Int8, "4+"] = 0
    session_id: Annotated[Int32, "7+"] = 0
    session_epoch: Annotated[Int32, "7+"] = -1
    topics: list[FetchTopic]
    forgotten_topics_data: Annotated[list[ForgottenTopic], "7+"] = []
    rack_id: Annotated[str, "11+"] = ""


class AbortedTransaction(Struct):
    producer_id: Int64
    first_offset: Int64


class FetchedPartition(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    high_watermark: Int64
    last_stable_offset: Annotated[Int64, "4+"] = -1
    log_start_offset: Annotated[Int64, "5+"] = -1
    aborted_transactions: Annotated[list[AbortedTransaction] | None, "4+"] = None
    preferred_read_replica: Annotated[Int32, "11+"] = -1
    records: Chunks | None = ()


class FetchedTopic(Struct):
    topic: Annotated[str, "0-12"] = ""
    topic_id: Annotated[Uuid, "13+"] = NO_UUID
    partitions: list[FetchedPartition]


class FetchResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Annotated[Int16, "7+"] = 0
    session_id: Annotated[Int32, "7+"] = 0
    responses: list[FetchedTopic]


FETCH = Api(1, FetchRequest, FetchResponse, versions="0-17", flexible=12)
