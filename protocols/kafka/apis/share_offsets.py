"""Describes, alters and deletes a share group's start offsets."""

from broker.access import Right
from broker.errors import BrokerError, NotFound
from broker.groups import ShareMembership, check_named
from broker.node import Client
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import share as wire


def _not_described(
    request: wire.DescribeShareGroupOffsetsRequest, code: Code, text: str
) -> wire.DescribeShareGroupOffsetsResponse:
    groups = [
        wire.DescribedGroup(group_id=each.group_id, error_code=code, error_message=text)
        for each in request.groups
    ]
    return wire.DescribeShareGroupOffsetsResponse(groups=groups)


@serves(wire.DESCRIBE_SHARE_GROUP_OFFSETS, refuse=_not_described)
async def describe_share_group_offsets(
    call: Call[wire.DescribeShareGroupOffsetsResponse],
    request: wire.DescribeShareGroupOffsetsRequest,
) -> wire.DescribeShareGroupOffsetsResponse:
    client, groups = call.client, []
    for wanted in request.groups:
        group = wire.DescribedGroup(group_id=wanted.group_id)
        try:
            client.namespace.groups.get(client, wanted.group_id, Right.DESCRIBE)
        except BrokerError as error:
            group.error_code, group.error_message = code_for(error), reason(error)
        else:
            topics = (
                _every_topic(client, wanted.group_id) if wanted.topics is None else wanted.topics
            )
            group.topics = [_described(client, wanted.group_id, topic) for topic in topics]
        groups.append(group)
        await call.pace(1 + sum(len(topic.partitions) for topic in group.topics))
    return wire.DescribeShareGroupOffsetsResponse(groups=groups)


@serves(wire.ALTER_SHARE_GROUP_OFFSETS)
def alter_share_group_offsets(
    call: Call[wire.AlterShareGroupOffsetsResponse], request: wire.AlterShareGroupOffsetsRequest
) -> wire.AlterShareGroupOffsetsResponse:
    client = call.client
    with client.namespace.groups.joining(client, request.group_id, ShareMembership) as group:
        group.check_empty()
        topics = [_moved(client, group, starts) for starts in request.topics]
    return wire.AlterShareGroupOffsetsResponse(responses=topics)


@serves(wire.DELETE_SHARE_GROUP_OFFSETS)
def delete_share_group_offsets(
    call: Call[wire.DeleteShareGroupOffsetsResponse], request: wire.DeleteShareGroupOffsetsRequest
) -> wire.DeleteShareGroupOffsetsResponse:
    client = call.client
    check_named(request.group_id)
    group = client.namespace.groups.membership(
        client, request.group_id, ShareMembership, Right.DELETE
    )
    group.check_empty()
    outcomes = [wire.DeletedTopic(topic_name=each.topic_name) for each in request.topics]
    for outcome in outcomes:
        try:
            topic = client.namespace.topics.open(client, outcome.topic_name, Right.READ)
            outcome.topic_id = topic.uuid
            group.forget(client, topic)
        except BrokerError as error:
            unknown = isinstance(error, NotFound)  # the topic, or the group's offsets in it
            outcome.error_code = Code.UNKNOWN_TOPIC_OR_PARTITION if unknown else code_for(error)
            outcome.error_message = reason(error)
    return wire.DeleteShareGroupOffsetsResponse(responses=outcomes)


def _every_topic(client: Client, name: str) -> list[wire.WantedTopic]:
    topics = [group.topic for group in client.namespace.shared_groups.visible(client, name)]
    return [
        wire.WantedTopic(topic_name=topic.name, partitions=list(range(len(topic.partitions))))
        for topic in topics
    ]


def _described(client: Client, name: str, wanted: wire.WantedTopic) -> wire.DescribedTopic:
    """Where the group has no position, the start offset stays at -1 and there is no error."""
    parts = [wire.DescribedPartition(partition_index=index) for index in wanted.partitions]
    described = wire.DescribedTopic(topic_name=wanted.topic_name, partitions=parts)
    try:
        topic = client.namespace.topics.open(client, wanted.topic_name, Right.SEE_OFFSETS)
        group = client.namespace.shared_groups.get(client, topic, name, Right.DESCRIBE)
    except NotFound:
        return described
    except BrokerError as error:
        for part in parts:
            part.error_code, part.error_message = code_for(error), reason(error)
        return described
    described.topic_id = topic.uuid
    cursors = [] if group is None or group.broadcasting else group.reader().partitions
    for part in parts:
        if 0 <= part.partition_index < len(cursors):
            cursor = cursors[part.partition_index]
            part.start_offset, part.lag = cursor.floor, cursor.backlog
            part.leader_epoch = cursor.partition.epoch
    return described


def _moved(client: Client, group: ShareMembership, starts: wire.NewStarts) -> wire.AlteredTopic:
    moved = wire.AlteredTopic(topic_name=starts.topic_name, partitions=[])
    for start in starts.partitions:
        part = wire.AlteredPartition(partition_index=start.partition_index)
        try:
            topic = client.namespace.topics.open(client, starts.topic_name, Right.READ)
            moved.topic_id = topic.uuid
            group.move(client, topic.partition(start.partition_index), start.start_offset)
        except BrokerError as error:
            part.error_code, part.error_message = code_for(error), reason(error)
        moved.partitions.append(part)
    return moved
