"""The APIs that list, add and remove access control entries."""

from typing import Annotated, Final

from protocols.kafka.codec import Api, Int8, Int16, Int32, Struct

LITERAL: Final = 3  # the only pattern type of version 0
PREFIXED: Final = 4


class DescribeAclsRequest(Struct):
    """An ACL filter. DeleteAcls carries a list of them."""

    resource_type_filter: Int8
    resource_name_filter: str | None = None
    pattern_type_filter: Annotated[Int8, "1+"] = LITERAL
    principal_filter: str | None = None
    host_filter: str | None = None
    operation: Int8
    permission_type: Int8


class Grant(Struct):
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


class GuardedResource(Struct):
    resource_type: Int8
    resource_name: str
    pattern_type: Annotated[Int8, "1+"] = LITERAL
    acls: list[Grant]


class DescribeAclsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    resources: list[GuardedResource] = []


class NewAcl(Struct):
    resource_type: Int8
    resource_name: str
    resource_pattern_type: Annotated[Int8, "1+"] = LITERAL
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


class CreateAclsRequest(Struct):
    creations: list[NewAcl]


class CreatedAcl(Struct):
    error_code: Int16
    error_message: str | None


class CreateAclsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[CreatedAcl]


class DeleteAclsRequest(Struct):
    filters: list[DescribeAclsRequest]


class DeletedAcl(Struct):
    error_code: Int16
    error_message: str | None
    resource_type: Int8
    resource_name: str
    pattern_type: Annotated[Int8, "1+"] = LITERAL
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


class FilterResult(Struct):
    error_code: Int16
    error_message: str | None
    matching_acls: list[DeletedAcl] = []


class DeleteAclsResponse(Struct):
    throttle_time_ms: Int32 = 0
    filter_results: list[FilterResult]


DESCRIBE_ACLS = Api(29, DescribeAclsRequest, DescribeAclsResponse, versions="0-3", flexible=2)
CREATE_ACLS = Api(30, CreateAclsRequest, CreateAclsResponse, versions="0-3", flexible=2)
DELETE_ACLS = Api(31, DeleteAclsRequest, DeleteAclsResponse, versions="0-3", flexible=2)
