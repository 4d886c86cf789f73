"""Heartbeats and descriptions of consumer groups (KIP-848) and share groups (KIP-932)."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, Final, TypeVar
from uuid import uuid4

from msgspec.structs import asdict

from broker.access import Right
from broker.errors import BrokerError, Invalid
from broker.groups import (
    JOINING,
    STATIC_LEAVING,
    ConsumerMembership,
    Heartbeat,
    ModernMember,
    ModernMembership,
    ShareMembership,
    TopicIdPartition,
    check_named,
)
from broker.node import Client
from protocols.kafka import operations
from protocols.kafka.apis import groups_embedded
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import consumer_groups as wire

G = TypeVar("G", wire.ConsumerGroup, wire.ShareGroup)

_CLASSIC_MEMBER: Final = 0
_CONSUMER_MEMBER: Final = 1


@serves(wire.CONSUMER_GROUP_HEARTBEAT)
def consumer_group_heartbeat(
    call: Call[wire.GroupHeartbeatResponse], request: wire.ConsumerGroupHeartbeatRequest
) -> wire.GroupHeartbeatResponse:
    if call.version == 0 and request.member_epoch == JOINING and not request.member_id:
        request.member_id = str(uuid4())  # from version 1 the client chooses its id
    _check_complete(request)
    owned, timeout = request.topic_partitions, request.rebalance_timeout_ms
    partitions = ((topic.topic_id, index) for topic in owned or () for index in topic.partitions)
    heartbeat = _decode(call, request)._replace(
        instance_id=request.instance_id,
        rebalance_timeout=None if timeout < 0 else timeout,
        regex=request.subscribed_topic_regex,
        assignor=request.server_assignor,
        owned=None if owned is None else frozenset(partitions),
    )
    if heartbeat.epoch == JOINING:
        call.client.namespace.groups.upgrade(
            call.client, request.group_id, heartbeat, groups_embedded
        )
    return _heartbeat(call.client, request.group_id, ConsumerMembership, heartbeat)


@serves(wire.SHARE_GROUP_HEARTBEAT)
def share_group_heartbeat(
    call: Call[wire.GroupHeartbeatResponse], request: wire.ShareGroupHeartbeatRequest
) -> wire.GroupHeartbeatResponse:
    return _heartbeat(call.client, request.group_id, ShareMembership, _decode(call, request))


def _consumers_not_described(
    request: wire.ConsumerGroupDescribeRequest, code: Code, text: str
) -> wire.ConsumerGroupDescribeResponse:
    return wire.ConsumerGroupDescribeResponse(
        groups=_refused(wire.ConsumerGroup, request.group_ids, code, text)
    )


@serves(wire.CONSUMER_GROUP_DESCRIBE, refuse=_consumers_not_described)
async def consumer_group_describe(
    call: Call[wire.ConsumerGroupDescribeResponse], request: wire.ConsumerGroupDescribeRequest
) -> wire.ConsumerGroupDescribeResponse:
    groups = await _describe(
        call, request, ConsumerMembership, wire.ConsumerGroup, _consumer_member
    )
    return wire.ConsumerGroupDescribeResponse(groups=groups)


def _shares_not_described(
    request: wire.ShareGroupDescribeRequest, code: Code, text: str
) -> wire.ShareGroupDescribeResponse:
    return wire.ShareGroupDescribeResponse(
        groups=_refused(wire.ShareGroup, request.group_ids, code, text)
    )


@serves(wire.SHARE_GROUP_DESCRIBE, refuse=_shares_not_described)
async def share_group_describe(
    call: Call[wire.ShareGroupDescribeResponse], request: wire.ShareGroupDescribeRequest
) -> wire.ShareGroupDescribeResponse:
    groups = await _describe(call, request, ShareMembership, wire.ShareGroup, _share_member)
    return wire.ShareGroupDescribeResponse(groups=groups)


def _check_complete(request: wire.ConsumerGroupHeartbeatRequest) -> None:
    if request.member_epoch == STATIC_LEAVING and request.instance_id is None:
        raise Invalid("only a member with an instance id can leave for a while")
    if request.member_epoch != JOINING:
        return
    if request.rebalance_timeout_ms == -1:
        raise Invalid("a member must give its rebalance timeout when it joins")
    if request.topic_partitions != []:
        raise Invalid("a member must list no partitions as its own when it joins")
    if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        raise Invalid("a member must give topic names or a regular expression when it joins")


def _decode(
    call: Call[wire.GroupHeartbeatResponse],
    request: wire.ConsumerGroupHeartbeatRequest | wire.ShareGroupHeartbeatRequest,
) -> Heartbeat:
    if not request.group_id or not request.member_id:
        raise Invalid("a heartbeat must have a group id and a member id")
    if request.member_epoch < STATIC_LEAVING:
        raise Invalid(f"{request.member_epoch} is not a member epoch")
    names = request.subscribed_topic_names
    return Heartbeat(
        request.member_id,
        request.member_epoch,
        call.client_id,
        call.client_host,
        rack=request.rack_id,
        names=None if names is None else frozenset(names),
    )


def _heartbeat(
    client: Client, name: str, kind: type[ModernMembership], heartbeat: Heartbeat
) -> wire.GroupHeartbeatResponse:
    groups = client.namespace.groups
    if heartbeat.epoch != JOINING:
        groups.membership(client, name, kind)  # only joining makes a group, or changes its kind
    with groups.joining(client, name, kind) as group:
        result = group.heartbeat(client, heartbeat)
    response = wire.GroupHeartbeatResponse(
        member_id=result.member_id,
        member_epoch=result.epoch,
        heartbeat_interval_ms=group.heartbeat_interval,
    )
    if result.partitions is not None:
        response.assignment = wire.Assignment(topic_partitions=_by_topic(result.partitions))
    return response


async def _describe(
    call: Call[Any],
    request: wire.ConsumerGroupDescribeRequest,
    kind: type[ModernMembership],
    table: type[G],
    describe_member: Callable[[Client, ModernMember], Any],
) -> list[G]:
    client = call.client
    groups: list[G] = []
    for name in dict.fromkeys(request.group_ids):
        await call.pace()
        try:
            check_named(name)
            group = client.namespace.groups.membership(client, name, kind, Right.DESCRIBE)
            for topic in group.topics():  # the description would give their names away
                client.require(Right.SEE_OFFSETS, "topic", topic)
        except BrokerError as error:
            groups += _refused(table, [name], code_for(error), reason(error))
            continue
        described = table(
            group_id=name,
            group_state=group.state.value,
            group_epoch=group.epoch,
            assignment_epoch=group.epoch,
            assignor_name=group.assignor,
            members=[describe_member(client, member) for member in group.members.values()],
        )
        if request.include_authorized_operations:
            described.authorized_operations = operations.on_group(client, name)
        groups.append(described)
    return groups


def _share_member(client: Client, member: ModernMember) -> wire.ShareMember:
    return wire.ShareMember(
        member_id=member.id,
        rack_id=member.rack,
        member_epoch=member.epoch,
        client_id=member.client_id,
        client_host=f"/{member.host}",
        subscribed_topic_names=sorted(member.names),
        assignment=_named(client, member.assigned),
    )


def _consumer_member(client: Client, member: ModernMember) -> wire.ConsumerMember:
    return wire.ConsumerMember(
        **asdict(_share_member(client, member)),
        instance_id=member.instance_id,
        subscribed_topic_regex=member.regex,
        target_assignment=_named(client, member.target),
        member_type=_CLASSIC_MEMBER if member.classic_timeout else _CONSUMER_MEMBER,
    )


def _refused(table: type[G], names: list[str], code: Code, text: str) -> list[G]:
    return [table(error_code=code, error_message=text, group_id=name) for name in names]


def _by_topic(partitions: Iterable[TopicIdPartition]) -> list[wire.TopicPartitions]:
    return [
        wire.TopicPartitions(topic_id=topic_id, partitions=[index for _, index in run])
        for topic_id, run in groupby(sorted(partitions), lambda key: key[0])
    ]


def _named(client: Client, partitions: Iterable[TopicIdPartition]) -> wire.NamedAssignment:
    named = [
        wire.NamedPartitions(topic_id=topic.uuid, topic_name=topic.name, partitions=each.partitions)
        for each in _by_topic(partitions)
        if (topic := client.namespace.topics.by_uuid.get(each.topic_id))
    ]
    return wire.NamedAssignment(topic_partitions=named)
