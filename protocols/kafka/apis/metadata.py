"""Metadata, DescribeTopicPartitions and DescribeCluster."""

from collections.abc import Iterator
from typing import Any, Final

from broker.errors import BrokerError, Denied, NotFound
from broker.topics import Topic, TopicConfig
from protocols.kafka import operations
from protocols.kafka.broker_configs import MAX_PAGE_PARTITIONS
from protocols.kafka.call import Call
from protocols.kafka.codec import NO_UUID
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.naming import topic_by_id, topic_by_name
from protocols.kafka.registry import serves
from protocols.kafka.schemas import metadata as wire

# One request makes at most so many topics. The client is told to ask again for the rest.
MAX_AUTO_CREATED: Final = 1000
# Each missing topic costs an error entry in the response, so a request may name only so many.
MAX_MISSING: Final = 10_000
TOPIC_WEIGHT: Final = 10  # for pacing, finding or making a topic costs as much as so many records
BROKER_ENDPOINT: Final = 1
CONTROLLER_ENDPOINT: Final = 2


def _refuse_metadata(request: wire.MetadataRequest, code: Code, text: str) -> wire.MetadataResponse:
    return wire.MetadataResponse(error_code=code, topics=list(_refusals(request, code)))


def _refusals(request: wire.MetadataRequest, code: Code) -> Iterator[wire.TopicMetadata]:
    for it in request.topics or ():
        yield wire.TopicMetadata(error_code=code, name=it.name, topic_id=it.topic_id)


@serves(wire.METADATA, refuse=_refuse_metadata)
async def metadata(
    call: Call[wire.MetadataResponse], request: wire.MetadataRequest
) -> wire.MetadataResponse:
    client = call.client
    # Version 0 has no null, and asks for everything with an empty list.
    if request.topics is None or (call.version == 0 and not request.topics):
        work = (_metadata_of(call, it, request) for it in client.namespace.topics.visible(client))
    elif len(request.topics) > _max_topics_named(call):
        code = Code.POLICY_VIOLATION
        return wire.MetadataResponse(
            error_code=code, topics=await call.each(_refusals(request, code))
        )
    else:
        ceiling = len(client.namespace.topics.by_name) + MAX_AUTO_CREATED
        # Each topic once, or a short request could ask for a boundless answer.
        wanted = {it.name if it.topic_id == NO_UUID else it.topic_id: it for it in request.topics}
        work = (_look_up(call, it.name, it.topic_id, request, ceiling) for it in wanted.values())
    topics = []
    for topic in work:
        topics.append(topic)
        await call.pace(TOPIC_WEIGHT + len(topic.partitions))
    return _with_brokers(call, request, topics)


def _with_brokers(
    call: Call[Any], request: wire.MetadataRequest, topics: list[wire.TopicMetadata]
) -> wire.MetadataResponse:
    client = call.client
    asked = request.include_cluster_authorized_operations
    return wire.MetadataResponse(
        brokers=[
            wire.BrokerMetadata(node_id=id, host=at[0], port=at[1])
            for id, at in call.brokers.items()
        ],
        cluster_id=client.namespace.node.cluster_id,
        controller_id=call.controller_id,
        topics=topics,
        cluster_authorized_operations=operations.on_cluster(client) if asked else wire.NOT_ASKED,
    )


def _max_topics_named(call: Call[Any]) -> int:
    return len(call.client.namespace.topics.by_name) + MAX_MISSING


def _look_up(
    call: Call[Any], name: str | None, topic_id: bytes, request: wire.MetadataRequest, ceiling: int
) -> wire.TopicMetadata:
    name = name if topic_id == NO_UUID else None
    try:
        if name is None:
            topic = topic_by_id(call.client, topic_id)
        elif request.allow_auto_topic_creation and call.settings.kafka_auto_create_topics:
            topic = _found_or_created(call, name, ceiling)
        else:
            topic = topic_by_name(call.client, name)
    except BrokerError as error:
        refusal = wire.TopicMetadata(error_code=code_for(error), name=name, topic_id=topic_id)
        described = not isinstance(error, Denied)
        if name is not None and described and request.include_topic_authorized_operations:
            refusal.topic_authorized_operations = operations.on_topic(call.client, name)
        return refusal
    return _metadata_of(call, topic, request)


def _found_or_created(call: Call[Any], name: str, ceiling: int) -> Topic:
    client, topics = call.client, call.client.namespace.topics
    try:
        return topic_by_name(client, name)
    except NotFound:
        if len(topics.by_name) >= ceiling:
            raise Refused(Code.LEADER_NOT_AVAILABLE, "the topic has not been made yet") from None
        return topics.create(client, name, None, TopicConfig({}, client.shard.settings))


def _metadata_of(
    call: Call[Any], topic: Topic, request: wire.MetadataRequest
) -> wire.TopicMetadata:
    offline: list[int] = []
    asked = request.include_topic_authorized_operations
    allowed = operations.on_topic(call.client, topic.name) if asked else wire.NOT_ASKED
    partitions = [
        wire.PartitionMetadata(
            error_code=Code.NONE if replicas else Code.LEADER_NOT_AVAILABLE,
            partition_index=index,
            leader_id=leader,
            leader_epoch=epoch,
            replica_nodes=replicas,
            isr_nodes=replicas,
            offline_replicas=offline,
        )
        for index, (leader, epoch, replicas) in enumerate(call.leaders(topic))
    ]
    return wire.TopicMetadata(
        name=topic.name,
        topic_id=topic.uuid,
        partitions=partitions,
        topic_authorized_operations=allowed,
    )


def _refuse_page(
    request: wire.DescribeTopicPartitionsRequest, code: Code, text: str
) -> wire.DescribeTopicPartitionsResponse:
    topics = [wire.DescribedTopic(error_code=code, name=it.name) for it in request.topics]
    return wire.DescribeTopicPartitionsResponse(topics=topics)


@serves(wire.DESCRIBE_TOPIC_PARTITIONS, refuse=_refuse_page)
async def describe_topic_partitions(
    call: Call[wire.DescribeTopicPartitionsResponse], request: wire.DescribeTopicPartitionsRequest
) -> wire.DescribeTopicPartitionsResponse:
    client = call.client
    start = request.cursor or wire.PageStart(topic_name="", partition_index=0)
    if (named := len(request.topics)) > _max_topics_named(call):
        text = f"the request names {named} topics, over {MAX_MISSING} more than there are"
        raise Refused(Code.POLICY_VIOLATION, text)
    names = {it.name for it in request.topics}
    if start.partition_index < 0 or (request.cursor and names and start.topic_name not in names):
        raise Refused(Code.INVALID_REQUEST, "the cursor is not within the topics asked for")
    names = names or {topic.name for topic in client.namespace.topics.visible(client)}
    room = max(1, min(request.response_partition_limit, MAX_PAGE_PARTITIONS))
    page = wire.DescribeTopicPartitionsResponse()
    for name in sorted(name for name in names if name >= start.topic_name):
        if not room:
            page.next_cursor = wire.PageStart(topic_name=name, partition_index=0)
            break
        await call.pace(TOPIC_WEIGHT)
        try:
            topic = topic_by_name(client, name)
        except BrokerError as error:
            code, allowed = code_for(error), operations.on_topic(client, name)
            page.topics.append(
                wire.DescribedTopic(error_code=code, name=name, topic_authorized_operations=allowed)
            )
            continue
        left = range(
            start.partition_index if name == start.topic_name else 0, len(topic.partitions)
        )
        page.topics.append(_described(call, topic, left[:room]))
        if len(left) > room:
            page.next_cursor = wire.PageStart(topic_name=name, partition_index=left[room])
            break
        room -= len(left)
    return page


def _described(call: Call[Any], topic: Topic, indexes: range) -> wire.DescribedTopic:
    leaders = call.leaders(topic)
    partitions = [
        wire.DescribedPartition(
            error_code=Code.NONE if leaders[index].replicas else Code.LEADER_NOT_AVAILABLE,
            partition_index=index,
            leader_id=leaders[index].id,
            leader_epoch=leaders[index].epoch,
            replica_nodes=leaders[index].replicas,
            isr_nodes=leaders[index].replicas,
        )
        for index in indexes
    ]
    return wire.DescribedTopic(
        name=topic.name,
        topic_id=topic.uuid,
        partitions=partitions,
        topic_authorized_operations=operations.on_topic(call.client, topic.name),
    )


@serves(wire.DESCRIBE_CLUSTER)
def describe_cluster(
    call: Call[wire.DescribeClusterResponse], request: wire.DescribeClusterRequest
) -> wire.DescribeClusterResponse:
    if request.endpoint_type == CONTROLLER_ENDPOINT:
        text = "this is a broker's endpoint; Triwire has no separate controller"
        raise Refused(Code.MISMATCHED_ENDPOINT_TYPE, text)
    if request.endpoint_type != BROKER_ENDPOINT:
        raise Refused(Code.UNSUPPORTED_ENDPOINT_TYPE, f"no endpoint type {request.endpoint_type}")
    client = call.client
    asked = request.include_cluster_authorized_operations
    return wire.DescribeClusterResponse(
        cluster_id=client.namespace.node.cluster_id,
        controller_id=call.node_id,
        brokers=[
            wire.ClusterBroker(broker_id=id, host=at[0], port=at[1])
            for id, at in call.brokers.items()
        ],
        cluster_authorized_operations=operations.on_cluster(client) if asked else wire.NOT_ASKED,
    )
