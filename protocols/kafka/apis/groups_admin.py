"""ListGroups, DescribeGroups and DeleteGroups."""

from typing import Final

from broker.access import Right
from broker.errors import BrokerError, NotFound
from broker.groups import ClassicMembership, State
from broker.node import Client
from protocols.kafka import operations
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import group_admin as wire

DELETION_WEIGHT: Final = 10  # for pacing, deleting a group costs as much as so many records
_REPORTS_MISSING_FROM: Final = 6  # DescribeGroups; before it a missing group is just "Dead"


@serves(wire.LIST_GROUPS)
def list_groups(
    call: Call[wire.ListGroupsResponse], request: wire.ListGroupsRequest
) -> wire.ListGroupsResponse:
    listed = [
        wire.ListedGroup(
            group_id=group.name,
            protocol_type=group.membership.protocol_type,
            group_state=group.state.value,
            group_type=group.kind.value,
        )
        for group in call.client.namespace.groups.visible(call.client, names_only=True)
    ]
    states = {state.strip().lower() for state in request.states_filter}
    kinds = {kind.lower() for kind in request.types_filter}
    return wire.ListGroupsResponse(
        groups=[
            group
            for group in listed
            if (not states or group.group_state.lower() in states)
            and (not kinds or group.group_type in kinds)
        ]
    )


def _not_described(
    request: wire.DescribeGroupsRequest, code: Code, text: str
) -> wire.DescribeGroupsResponse:
    return wire.DescribeGroupsResponse(groups=[_dead(name, code, text) for name in request.groups])


@serves(wire.DESCRIBE_GROUPS, refuse=_not_described)
async def describe_groups(
    call: Call[wire.DescribeGroupsResponse], request: wire.DescribeGroupsRequest
) -> wire.DescribeGroupsResponse:
    groups = []
    for name in dict.fromkeys(request.groups):
        try:
            groups.append(_described(call.client, name))
        except BrokerError as error:
            quiet = isinstance(error, NotFound) and call.version < _REPORTS_MISSING_FROM
            groups.append(_dead(name, Code.NONE if quiet else code_for(error), reason(error)))
        if request.include_authorized_operations and not groups[-1].error_code:
            groups[-1].authorized_operations = operations.on_group(call.client, name)
        await call.pace(1 + len(groups[-1].members))
    return wire.DescribeGroupsResponse(groups=groups)


def _not_deleted(
    request: wire.DeleteGroupsRequest, code: Code, text: str
) -> wire.DeleteGroupsResponse:
    names = request.groups_names
    results = [wire.DeletableGroupResult(group_id=name, error_code=code) for name in names]
    return wire.DeleteGroupsResponse(results=results)


@serves(wire.DELETE_GROUPS, refuse=_not_deleted)
async def delete_groups(
    call: Call[wire.DeleteGroupsResponse], request: wire.DeleteGroupsRequest
) -> wire.DeleteGroupsResponse:
    results = [wire.DeletableGroupResult(group_id=n) for n in dict.fromkeys(request.groups_names)]
    for result in results:
        await call.pace(DELETION_WEIGHT)
        try:
            call.client.namespace.groups.delete(call.client, result.group_id)
        except BrokerError as error:
            result.error_code = code_for(error)
    return wire.DeleteGroupsResponse(results=results)


def _dead(name: str, code: Code, text: str) -> wire.DescribedGroup:
    return wire.DescribedGroup(
        error_code=code, error_message=text, group_id=name, group_state="Dead"
    )


def _described(client: Client, name: str) -> wire.DescribedGroup:
    """The protocol, and the members' metadata for it, are shown only while the group is stable."""
    group = client.namespace.groups.membership(client, name, ClassicMembership, Right.DESCRIBE)
    protocol = group.protocol if group.state is State.STABLE else None
    members = [
        wire.DescribedGroupMember(
            member_id=member.id,
            group_instance_id=member.instance_id,
            client_id=member.client_id,
            client_host=f"/{member.host}",
            member_metadata=b"" if protocol is None else member.protocols[protocol],
            member_assignment=member.assignment,
        )
        for member in group.members.values()
    ]
    return wire.DescribedGroup(
        group_id=name,
        group_state=group.state.value,
        protocol_type=group.protocol_type,
        protocol_data=protocol or "",
        members=members,
    )
