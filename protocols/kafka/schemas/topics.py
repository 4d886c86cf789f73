"""The APIs that create, grow and delete topics."""

from typing import Annotated

from protocols.kafka.codec import NO_UUID, Api, Int8, Int16, Int32, Nullable, Struct, Uuid
from protocols.kafka.schemas.configs import ConfigValue


class Placement(Struct):
    partition_index: Int32
    broker_ids: list[Int32]


class NewTopic(Struct):
    name: str
    num_partitions: Int32 = -1
    replication_factor: Int16 = -1
    assignments: list[Placement] = []
    configs: list[ConfigValue] = []


class CreateTopicsRequest(Struct):
    topics: list[NewTopic]
    timeout_ms: Int32 = 60_000
    validate_only: Annotated[bool, "1+"] = False


class CreatedConfig(Struct):
    name: str
    value: str | None
    read_only: bool
    config_source: Int8
    is_sensitive: bool = False


class CreatedTopic(Struct):
    name: str
    topic_id: Annotated[Uuid, "7+"] = NO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, "1+"] = None
    num_partitions: Annotated[Int32, "5+"] = -1
    replication_factor: Annotated[Int16, "5+"] = -1
    configs: Annotated[list[CreatedConfig] | None, "5+"] = []


class CreateTopicsResponse(Struct):
    throttle_time_ms: Annotated[Int32, "2+"] = 0
    topics: list[CreatedTopic]


class TopicToDelete(Struct):
    name: str | None = None
    topic_id: Uuid = NO_UUID


class DeleteTopicsRequest(Struct):
    topics: Annotated[list[TopicToDelete], "6+"] = []
    topic_names: Annotated[list[str], "0-5"] = []
    timeout_ms: Int32 = 60_000


class DeletedTopic(Struct):
    name: Annotated[str | None, Nullable("6+")]
    topic_id: Annotated[Uuid, "6+"] = NO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, "5+"] = None


class DeleteTopicsResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    responses: list[DeletedTopic]


class Replicas(Struct):
    broker_ids: list[Int32]


class Growth(Struct):
    name: str
    count: Int32
    assignments: list[Replicas] | None = None


class CreatePartitionsRequest(Struct):
    topics: list[Growth]
    timeout_ms: Int32 = 60_000
    validate_only: bool = False


class GrownTopic(Struct):
    name: str
    error_code: Int16 = 0
    error_message: str | None = None


class CreatePartitionsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[GrownTopic]


CREATE_TOPICS = Api(19, CreateTopicsRequest, CreateTopicsResponse, versions="0-7", flexible=5)
DELETE_TOPICS = Api(20, DeleteTopicsRequest, DeleteTopicsResponse, versions="0-6", flexible=4)
CREATE_PARTITIONS = Api(
    37, CreatePartitionsRequest, CreatePartitionsResponse, versions="0-3", flexible=2
)
