"""FindCoordinator, and the classic group protocol: JoinGroup, SyncGroup, Heartbeat, LeaveGroup."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from broker.access import GROUP, TRANSACTIONAL_ID, Right
from broker.errors import Denied, Invalid, NotFound
from broker.groups import (
    ClassicMember,
    ClassicMembers,
    ClassicMembership,
    ConsumerMembership,
    GroupError,
    InconsistentGroupProtocol,
    JoinResult,
    MemberIdentity,
    UnknownMemberId,
    check_named,
)
from broker.node import Client
from protocols.kafka.apis import groups_embedded
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import groups as wire

_COORDINATOR_TYPES: Final = {0: GROUP, 1: TRANSACTIONAL_ID, 2: ""}  # 2 is a share partition
_SEVERAL_KEYS_FROM: Final = 4  # FindCoordinator
_REQUIRES_MEMBER_ID_FROM: Final = 4  # JoinGroup; a new member first asks for an id
_SKIPS_ASSIGNMENT_FROM: Final = 9


def _no_coordinator(
    request: wire.FindCoordinatorRequest, code: Code, text: str
) -> wire.FindCoordinatorResponse:
    refused = [
        wire.Coordinator(key=key, node_id=-1, port=-1, error_code=code, error_message=text)
        for key in request.coordinator_keys
    ]
    return wire.FindCoordinatorResponse(
        error_code=code, error_message=text, node_id=-1, port=-1, coordinators=refused
    )


@serves(wire.FIND_COORDINATOR, refuse=_no_coordinator)
def find_coordinator(
    call: Call[wire.FindCoordinatorResponse], request: wire.FindCoordinatorRequest
) -> wire.FindCoordinatorResponse:
    """A namespace has one owner, which coordinates everything in it."""
    if request.key_type not in _COORDINATOR_TYPES:
        raise Invalid(f"there is no coordinator of type {request.key_type}")
    if call.version < _SEVERAL_KEYS_FROM:
        _check_may_find(call.client, request.key_type, request.key)
    host, port = call.address
    found = [_coordinator(call, request.key_type, key) for key in request.coordinator_keys]
    return wire.FindCoordinatorResponse(
        node_id=call.node_id, host=host, port=port, coordinators=found
    )


def _coordinator(
    call: Call[wire.FindCoordinatorResponse], key_type: int, key: str
) -> wire.Coordinator:
    try:
        _check_may_find(call.client, key_type, key)
    except Denied as error:
        code, text = code_for(error), reason(error)
        return wire.Coordinator(key=key, node_id=-1, port=-1, error_code=code, error_message=text)
    host, port = call.address
    return wire.Coordinator(key=key, node_id=call.node_id, host=host, port=port)


def _check_may_find(client: Client, key_type: int, key: str) -> None:
    """Only rules are asked. Whether another user owns the name is for the coordinator to say."""
    if kind := _COORDINATOR_TYPES[key_type]:
        client.check_use(Right.DESCRIBE, kind, key, client.user.name)


def _not_joined(request: wire.JoinGroupRequest, code: Code, text: str) -> wire.JoinGroupResponse:
    return wire.JoinGroupResponse(error_code=code, member_id=request.member_id)


@serves(wire.JOIN_GROUP, refuse=_not_joined)
def join_group(
    call: Call[wire.JoinGroupResponse], request: wire.JoinGroupRequest
) -> wire.JoinGroupResponse | None:
    def answer(outcome: JoinResult | GroupError) -> None:
        if isinstance(outcome, GroupError):
            call.fail(outcome)
        else:
            call.reply(_joined(outcome, request.protocol_type, call.version))

    timeout = request.rebalance_timeout_ms
    member = ClassicMember(
        id=request.member_id,
        client_id=call.client_id,
        host=call.client_host,
        instance_id=request.group_instance_id,
        session_timeout=request.session_timeout_ms,
        rebalance_timeout=request.session_timeout_ms if timeout < 0 else timeout,
        protocols={protocol.name: protocol.metadata for protocol in request.protocols},
        topics=_subscription(request),
    )
    is_new = not member.id and member.instance_id is None
    with _joining(call.client, request.group_id) as group:
        if is_new and call.version >= _REQUIRES_MEMBER_ID_FROM:
            member_id = group.new_member_id(member, request.protocol_type)
            return wire.JoinGroupResponse(error_code=Code.MEMBER_ID_REQUIRED, member_id=member_id)
        group.join(member, request.protocol_type, call.guarded(answer))
    return None


@serves(wire.SYNC_GROUP)
def sync_group(call: Call[wire.SyncGroupResponse], request: wire.SyncGroupRequest) -> None:
    def answer(outcome: bytes | GroupError) -> None:
        if isinstance(outcome, GroupError):
            call.fail(outcome)
            return
        call.reply(
            wire.SyncGroupResponse(
                protocol_type=group.protocol_type,
                protocol_name=group.protocol or request.protocol_name,
                assignment=outcome,
            )
        )

    group = _classic(call.client, request.group_id)
    claim = MemberIdentity(request.member_id, request.generation_id, request.group_instance_id)
    group.check_protocol(claim, request.protocol_type, request.protocol_name)
    assignments = {each.member_id: each.assignment for each in request.assignments}
    group.sync(claim, assignments, call.guarded(answer))


@serves(wire.HEARTBEAT)
def heartbeat(call: Call[wire.HeartbeatResponse], request: wire.HeartbeatRequest) -> None:
    claim = MemberIdentity(request.member_id, request.generation_id, request.group_instance_id)
    _classic(call.client, request.group_id).heartbeat(claim)
    call.reply_now(wire.HeartbeatResponse())


@serves(wire.LEAVE_GROUP)
def leave_group(
    call: Call[wire.LeaveGroupResponse], request: wire.LeaveGroupRequest
) -> wire.LeaveGroupResponse:
    def leave(member_id: str, instance_id: str | None) -> None:
        _classic(call.client, request.group_id).leave(member_id, instance_id)

    check_named(request.group_id)
    if call.version < 3:
        leave(request.member_id, None)
    outcomes = []
    for member in request.members:
        outcome = wire.MemberResponse(
            member_id=member.member_id, group_instance_id=member.group_instance_id
        )
        try:
            leave(member.member_id, member.group_instance_id)
        except GroupError as error:
            outcome.error_code = code_for(error)
        outcomes.append(outcome)
    return wire.LeaveGroupResponse(members=outcomes)


def _classic_members(client: Client, name: str) -> ClassicMembers | None:
    """If the group is a consumer group with members, return the way classic members join it."""
    group = client.namespace.groups.get(client, name)
    if group and group.members and isinstance(group.membership, ConsumerMembership):
        return ClassicMembers(client, group.membership, groups_embedded)
    return None


@contextmanager
def _joining(client: Client, name: str) -> Iterator[ClassicMembership | ClassicMembers]:
    if members := _classic_members(client, name):
        yield members
        return
    try:
        with client.namespace.groups.joining(client, name, ClassicMembership) as group:
            yield group
    except NotFound as other_kind:
        raise InconsistentGroupProtocol(str(other_kind)) from None


def _classic(client: Client, name: str) -> ClassicMembership | ClassicMembers:
    """Find a group. A missing one is UNKNOWN_MEMBER_ID, on which classic clients join again."""
    check_named(name)
    try:
        return _classic_members(client, name) or client.namespace.groups.membership(
            client, name, ClassicMembership
        )
    except NotFound as error:
        raise UnknownMemberId(str(error)) from None


def _subscription(request: wire.JoinGroupRequest) -> frozenset[str] | None:
    """The topics in a consumer's metadata. Other protocols, such as Connect's, are opaque."""
    if request.protocol_type == ConsumerMembership.protocol_type and request.protocols:
        return groups_embedded.subscribed(request.protocols[0].metadata)
    return None


def _joined(joined: JoinResult, protocol_type: str, version: int) -> wire.JoinGroupResponse:
    if joined.assigned and version < _SKIPS_ASSIGNMENT_FROM:
        # This leader cannot be told to skip the assignment, so it is told that its old id leads.
        joined = joined._replace(leader=joined.former_id, members=[])
    members = [
        wire.JoinGroupResponseMember(
            member_id=member.id,
            group_instance_id=member.instance_id,
            metadata=member.protocols[joined.protocol or ""],
        )
        for member in joined.members
    ]
    return wire.JoinGroupResponse(
        generation_id=joined.generation,
        protocol_type=protocol_type,
        protocol_name=joined.protocol,
        leader=joined.leader,
        skip_assignment=joined.assigned,
        member_id=joined.member_id,
        members=members,
    )
