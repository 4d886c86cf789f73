"""The tables of DescribeQuorum."""

from typing import Annotated

from protocols.kafka.codec import NO_UUID, Api, Int16, Int32, Int64, Struct, Uint16, Uuid


class WantedPartition(Struct):
    partition_index: Int32


class WantedLog(Struct):
    topic_name: str
    partitions: list[WantedPartition]


class DescribeQuorumRequest(Struct):
    topics: list[WantedLog]


class Voter(Struct):
    replica_id: Int32
    replica_directory_id: Annotated[Uuid, "2+"] = NO_UUID
    log_end_offset: Int64
    last_fetch_timestamp: Annotated[Int64, "1+"] = -1
    last_caught_up_timestamp: Annotated[Int64, "1+"] = -1


class Quorum(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    error_message: Annotated[str | None, "2+"] = None
    leader_id: Int32
    leader_epoch: Int32
    high_watermark: Int64
    current_voters: list[Voter]
    observers: list[Voter] = []


class QuorumLog(Struct):
    topic_name: str
    partitions: list[Quorum]


class Endpoint(Struct):
    name: str
    host: str
    port: Uint16


class QuorumNode(Struct):
    node_id: Int32
    listeners: list[Endpoint]


class DescribeQuorumResponse(Struct):
    error_code: Int16 = 0
    error_message: Annotated[str | None, "2+"] = None
    topics: list[QuorumLog] = []
    nodes: Annotated[list[QuorumNode], "2+"] = []


DESCRIBE_QUORUM = Api(55, DescribeQuorumRequest, DescribeQuorumResponse, versions="0-2", flexible=0)
