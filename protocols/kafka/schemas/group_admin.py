"""The tables for listing, describing and deleting groups."""

from typing import Annotated

from protocols.kafka.codec import Api, Int16, Int32, Struct


class ListGroupsRequest(Struct):
    states_filter: Annotated[list[str], "4+"] = []
    types_filter: Annotated[list[str], "5+"] = []


class ListedGroup(Struct):
    group_id: str = ""
    protocol_type: str = ""
    group_state: Annotated[str, "4+"] = ""
    group_type: Annotated[str, "5+"] = ""


class ListGroupsResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    error_code: Int16 = 0
    groups: list[ListedGroup] = []


LIST_GROUPS = Api(16, ListGroupsRequest, ListGroupsResponse, versions="0-5", flexible=3)


class DescribeGroupsRequest(Struct):
    groups: list[str]
    include_authorized_operations: Annotated[bool, "3+"] = False


class DescribedGroupMember(Struct):
    member_id: str = ""
    group_instance_id: Annotated[str | None, "4+"] = None
    client_id: str = ""
    client_host: str = ""
    member_metadata: bytes = b""
    member_assignment: bytes = b""


class DescribedGroup(Struct):
    error_code: Int16 = 0
    error_message: Annotated[str | None, "6+"] = None
    group_id: str = ""
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: list[DescribedGroupMember] = []
    authorized_operations: Annotated[Int32, "3+"] = -(2**31)


class DescribeGroupsResponse(Struct):
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    groups: list[DescribedGroup] = []


DESCRIBE_GROUPS = Api(15, DescribeGroupsRequest, DescribeGroupsResponse, versions="0-6", flexible=5)


class DeleteGroupsRequest(Struct):
    groups_names: list[str]


class DeletableGroupResult(Struct):
    group_id: str = ""
    error_code: Int16 = 0


class DeleteGroupsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[DeletableGroupResult] = []


DELETE_GROUPS = Api(42, DeleteGroupsRequest, DeleteGroupsResponse, versions="0-2", flexible=2)
