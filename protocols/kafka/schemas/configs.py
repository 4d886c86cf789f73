"""The APIs that read and change the configs of topics, brokers and groups."""

from enum import IntEnum
from typing import Annotated

from protocols.kafka.codec import Api, Int8, Int16, Int32, Struct


class ResourceType(IntEnum):
    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


class Origin(IntEnum):
    """Where a config's value comes from."""

    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT_BROKER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    GROUP = 8


class Operation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class WantedConfigs(Struct):
    resource_type: Int8
    resource_name: str
    configuration_keys: list[str] | None = None


class DescribeConfigsRequest(Struct):
    resources: list[WantedConfigs]
    include_synonyms: Annotated[bool, "1+"] = False
    include_documentation: Annotated[bool, "3+"] = False


class Synonym(Struct):
    name: str
    value: str | None
    source: Int8


class DescribedConfig(Struct):
    name: str
    value: str | None
    read_only: bool
    is_default: Annotated[bool, "0"] = False
    config_source: Annotated[Int8, "1+"] = -1
    is_sensitive: bool = False
    synonyms: Annotated[list[Synonym], "1+"] = []
    config_type: Annotated[Int8, "3+"] = 0
    documentation: Annotated[str | None, "3+"] = None


class DescribedResource(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    resource_type: Int8
    resource_name: str
    configs: list[DescribedConfig] = []


class DescribeConfigsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[DescribedResource]


class ConfigValue(Struct):
    name: str
    value: str | None


class ReplacedConfigs(Struct):
    resource_type: Int8
    resource_name: str
    configs: list[ConfigValue]


class AlterConfigsRequest(Struct):
    resources: list[ReplacedConfigs]
    validate_only: bool = False


class ConfigChange(Struct):
    name: str
    config_operation: Int8
    value: str | None = None


class ChangedConfigs(Struct):
    resource_type: Int8
    resource_name: str
    configs: list[ConfigChange]


class IncrementalAlterConfigsRequest(Struct):
    resources: list[ChangedConfigs]
    validate_only: bool = False


class AlteredResource(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    resource_type: Int8
    resource_name: str


class AlterConfigsResponse(Struct):
    throttle_time_ms: Int32 = 0
    responses: list[AlteredResource]


class ListConfigResourcesRequest(Struct):
    resource_types: Annotated[list[Int8], "1+"] = []


class ConfigResource(Struct):
    resource_name: str
    resource_type: Annotated[Int8, "1+"] = ResourceType.CLIENT_METRICS


class ListConfigResourcesResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    config_resources: list[ConfigResource] = []


DESCRIBE_CONFIGS = Api(
    32, DescribeConfigsRequest, DescribeConfigsResponse, versions="0-4", flexible=4
)
ALTER_CONFIGS = Api(33, AlterConfigsRequest, AlterConfigsResponse, versions="0-2", flexible=2)
INCREMENTAL_ALTER_CONFIGS = Api(
    44, IncrementalAlterConfigsRequest, AlterConfigsResponse, versions="0-1", flexible=1
)
LIST_CONFIG_RESOURCES = Api(
    74, ListConfigResourcesRequest, ListConfigResourcesResponse, versions="0-1", flexible=0
)
