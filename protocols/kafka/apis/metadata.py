"""Metadata, DescribeTopicPartitions and DescribeCluster. One node leads every partition."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Final

from broker.errors import BrokerError, NotFound
from broker.topics import Topic, TopicConfig
from protocols.kafka import operations
from protocols.kafka.broker_configs import MAX_PAGE_PARTITIONS
from protocols.kafka.call import Call
from protocols.kafka.codec import NO_UUID
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.naming import topic_by_id, topic_by_name
from protocols.kafka.registry import serves
from protocols.kafka.schemas.metadata import (
    DESCRIBE_CLUSTER,
    DESCRIBE_TOPIC_PARTITIONS,
    METADATA,
    NOT_ASKED,
    BrokerMetadata,
    ClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
    DescribedPartition,
    DescribedTopic,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    MetadataRequest,
    MetadataResponse,
    PageStart,
    PartitionMetadata,
    TopicMetadata,
)

# One request makes at most so many topics. The client is told to ask again for the rest.
MAX_AUTO_CREATED: Final = 1000
# A refusal is built and written out for each topic that is not there.
MAX_MISSING: Final = 10_000
TOPIC_WEIGHT: Final = 10  # of finding or making one, in the records by which a call is paced
BROKER_ENDPOINT: Final = 1
CONTROLLER_ENDPOINT: Final = 2


def _refuse_metadata(request: MetadataRequest, code: Code, text: str) -> MetadataResponse:
    return MetadataResponse(error_code=code, topics=list(_refusals(request, code)))


def _refusals(request: MetadataRequest, code: Code) -> Iterator[TopicMetadata]:
    for it in request.topics or ():
        yield TopicMetadata(error_code=code, name=it.name, topic_id=it.topic_id)


@serves(METADATA, refuse=_refuse_metadata)
async def metadata(call: Call[MetadataResponse], request: MetadataRequest) -> MetadataResponse:
    client = call.client
    # Version 0 has no null, and asks for everything with an empty list.
    if request.topics is None or (call.version == 0 and not request.topics):
        work = (_metadata_of(call, it, request) for it in client.namespace.topics.visible(client))
    elif len(request.topics) > _most_named(call):
        code = Code.POLICY_VIOLATION
        return MetadataResponse(error_code=code, topics=await call.each(_refusals(request, code)))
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
    call: Call[Any], request: MetadataRequest, topics: list[TopicMetadata]
) -> MetadataResponse:
    client = call.client
    asked = request.include_cluster_authorized_operations
    return MetadataResponse(
        brokers=[
            BrokerMetadata(node_id=id, host=at[0], port=at[1]) for id, at in call.brokers.items()
        ],
        cluster_id=client.namespace.node.cluster_id,
        controller_id=call.node_id,
        topics=topics,
        cluster_authorized_operations=operations.on_cluster(client) if asked else NOT_ASKED,
    )


def _most_named(call: Call[Any]) -> int:
    return len(call.client.namespace.topics.by_name) + MAX_MISSING


def _look_up(
    call: Call[Any], name: str | None, topic_id: bytes, request: MetadataRequest, ceiling: int
) -> TopicMetadata:
    name = name if topic_id == NO_UUID else None
    try:
        if name is None:
            topic = topic_by_id(call.client, topic_id)
        elif request.allow_auto_topic_creation and call.settings.kafka_auto_create_topics:
            topic = _found_or_created(call, name, ceiling)
        else:
            topic = topic_by_name(call.client, name)
    except BrokerError as error:
        refusal = TopicMetadata(error_code=code_for(error), name=name, topic_id=topic_id)
        if name is not None and request.include_topic_authorized_operations:
            refusal.topic_authorized_operations = operations.on_topic(call.client, name)
        return refusal
    return _metadata_of(call, topic, request)


def _found_or_created(call: Call[Any], name: str, ceiling: int) -> Topic:
    client, namespace = call.client, call.client.namespace
    try:
        return topic_by_name(client, name)
    except NotFound:
        if len(namespace.topics.by_name) >= ceiling:
            raise Refused(Code.LEADER_NOT_AVAILABLE, "the topic has not been made yet") from None
        return namespace.topics.create(
            client, name, None, TopicConfig({}, namespace.shard.settings)
        )


def _metadata_of(call: Call[Any], topic: Topic, request: MetadataRequest) -> TopicMetadata:
    epoch, replicas = call.leader_epoch, [call.node_id]
    offline: list[int] = []
    asked = request.include_topic_authorized_operations
    allowed = operations.on_topic(call.client, topic.name) if asked else NOT_ASKED
    partitions = [
        PartitionMetadata(
            partition_index=index,
            leader_id=replicas[0],
            leader_epoch=epoch,
            replica_nodes=replicas,
            isr_nodes=replicas,
            offline_replicas=offline,
        )
        for index in range(len(topic.partitions))
    ]
    return TopicMetadata(
        name=topic.name,
        topic_id=topic.uuid,
        partitions=partitions,
        topic_authorized_operations=allowed,
    )


def _refuse_page(
    request: DescribeTopicPartitionsRequest, code: Code, text: str
) -> DescribeTopicPartitionsResponse:
    topics = [DescribedTopic(error_code=code, name=it.name) for it in request.topics]
    return DescribeTopicPartitionsResponse(topics=topics)


@serves(DESCRIBE_TOPIC_PARTITIONS, refuse=_refuse_page)
async def describe_topic_partitions(
    call: Call[DescribeTopicPartitionsResponse], request: DescribeTopicPartitionsRequest
) -> DescribeTopicPartitionsResponse:
    client = call.client
    start = request.cursor or PageStart(topic_name="", partition_index=0)
    if (named := len(request.topics)) > _most_named(call):
        text = f"the request names {named} topics, over {MAX_MISSING} more than there are"
        raise Refused(Code.POLICY_VIOLATION, text)
    names = {it.name for it in request.topics}
    if start.partition_index < 0 or (request.cursor and names and start.topic_name not in names):
        raise Refused(Code.INVALID_REQUEST, "the cursor is not within the topics asked for")
    names = names or {topic.name for topic in client.namespace.topics.visible(client)}
    room = max(1, min(request.response_partition_limit, MAX_PAGE_PARTITIONS))
    page = DescribeTopicPartitionsResponse()
    for name in sorted(name for name in names if name >= start.topic_name):
        if not room:
            page.next_cursor = PageStart(topic_name=name, partition_index=0)
            break
        await call.pace(TOPIC_WEIGHT)
        try:
            topic = topic_by_name(client, name)
        except BrokerError as error:
            code, allowed = code_for(error), operations.on_topic(client, name)
            page.topics.append(
                DescribedTopic(error_code=code, name=name, topic_authorized_operations=allowed)
            )
            continue
        left = range(
            start.partition_index if name == start.topic_name else 0, len(topic.partitions)
        )
        page.topics.append(_described(call, topic, left[:room]))
        if len(left) > room:
            page.next_cursor = PageStart(topic_name=name, partition_index=left[room])
            break
        room -= len(left)
    return page


def _described(call: Call[Any], topic: Topic, indexes: range) -> DescribedTopic:
    epoch, replicas = call.leader_epoch, [call.node_id]
    partitions = [
        DescribedPartition(
            partition_index=index,
            leader_id=replicas[0],
            leader_epoch=epoch,
            replica_nodes=replicas,
            isr_nodes=replicas,
        )
        for index in indexes
    ]
    return DescribedTopic(
        name=topic.name,
        topic_id=topic.uuid,
        partitions=partitions,
        topic_authorized_operations=operations.on_topic(call.client, topic.name),
    )


@serves(DESCRIBE_CLUSTER)
def describe_cluster(
    call: Call[DescribeClusterResponse], request: DescribeClusterRequest
) -> DescribeClusterResponse:
    if request.endpoint_type == CONTROLLER_ENDPOINT:
        text = "this is a broker's endpoint; Triwire has no separate controller"
        raise Refused(Code.MISMATCHED_ENDPOINT_TYPE, text)
    if request.endpoint_type != BROKER_ENDPOINT:
        raise Refused(Code.UNSUPPORTED_ENDPOINT_TYPE, f"no endpoint type {request.endpoint_type}")
    client = call.client
    asked = request.include_cluster_authorized_operations
    return DescribeClusterResponse(
        cluster_id=client.namespace.node.cluster_id,
        controller_id=call.node_id,
        brokers=[
            ClusterBroker(broker_id=id, host=at[0], port=at[1]) for id, at in call.brokers.items()
        ],
        cluster_authorized_operations=operations.on_cluster(client) if asked else NOT_ASKED,
    )
