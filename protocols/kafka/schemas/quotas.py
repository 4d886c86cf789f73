"""The APIs that describe and change client quotas."""

from protocols.kafka.codec import Api, Int8, Int16, Int32, Struct


class Component(Struct):
    entity_type: str
    match_type: Int8
    match: str | None = None


class DescribeClientQuotasRequest(Struct):
    components: list[Component]
    strict: bool = False


class EntityPart(Struct):
    entity_type: str
    entity_name: str | None  # None is the default of its type


class Value(Struct):
    key: str
    value: float


class DescribedEntry(Struct):
    entity: list[EntityPart]
    values: list[Value]


class DescribeClientQuotasResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    entries: list[DescribedEntry] | None = None


class Op(Struct):
    key: str
    value: float = 0.0
    remove: bool = False


class Alteration(Struct):
    entity: list[EntityPart]
    ops: list[Op]


class AlterClientQuotasRequest(Struct):
    entries: list[Alteration]
    validate_only: bool = False


class AlteredEntry(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    entity: list[EntityPart]


class AlterClientQuotasResponse(Struct):
    throttle_time_ms: Int32 = 0
    entries: list[AlteredEntry]


DESCRIBE_CLIENT_QUOTAS = Api(
    48, DescribeClientQuotasRequest, DescribeClientQuotasResponse, versions="0-1", flexible=1
)
ALTER_CLIENT_QUOTAS = Api(
    49, AlterClientQuotasRequest, AlterClientQuotasResponse, versions="0-1", flexible=1
)
