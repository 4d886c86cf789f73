"""CreateTopics, CreatePartitions and DeleteTopics. Each topic of a request has its own result."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Final

from broker.access import CLUSTER, MUTATIONS, Right
from broker.errors import BrokerError
from broker.node import Client
from broker.settings import CoreSettings
from broker.topics import LEGAL_NAME, TopicConfig
from protocols.kafka.call import Call
from protocols.kafka.codec import NO_UUID
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.naming import topic_by_id
from protocols.kafka.registry import serves
from protocols.kafka.resources import RESOURCE_WEIGHT, check_count, topic_entries
from protocols.kafka.schemas import topics as wire

DEFAULT: Final = -1
# Partitions are made on the loop, so one request stops adding topics once it has made so many.
MAX_NEW_PARTITIONS: Final = 10_000


def _refuse_creation(
    request: wire.CreateTopicsRequest, code: Code, text: str
) -> wire.CreateTopicsResponse:
    return wire.CreateTopicsResponse(
        topics=[
            wire.CreatedTopic(name=it.name, error_code=code, error_message=text)
            for it in request.topics
        ]
    )


@serves(wire.CREATE_TOPICS, refuse=_refuse_creation)
def create_topics(call: Call[wire.CreateTopicsResponse], request: wire.CreateTopicsRequest) -> None:
    check_count(request.topics)
    work = _creations(call.client, request)
    call.reply_in_slices(work, RESOURCE_WEIGHT, lambda done: wire.CreateTopicsResponse(topics=done))


def _creations(client: Client, request: wire.CreateTopicsRequest) -> Iterator[wire.CreatedTopic]:
    made = 0
    repeated = _repeated(it.name for it in request.topics)
    for name, wanted in {it.name: it for it in request.topics}.items():
        try:
            _check_topic(name in repeated, made)
            result = _create(client, wanted, request.validate_only)
            made += result.num_partitions
        except BrokerError as error:
            result = wire.CreatedTopic(
                name=name, error_code=code_for(error), error_message=reason(error)
            )
        yield result


def _create(client: Client, wanted: wire.NewTopic, validate_only: bool) -> wire.CreatedTopic:
    topics, overrides = client.namespace.topics, {}
    # Scripts that ignore "it exists" count on hearing that before any other fault.
    if wanted.name in topics or not LEGAL_NAME.fullmatch(wanted.name):
        topics.check_new(client, wanted.name, None, TopicConfig({}, client.shard.settings))
    for it in wanted.configs:
        if it.value is None:
            raise Refused(Code.INVALID_CONFIG, f"the config {it.name!r} has a null value")
        overrides[it.name] = it.value
    config = TopicConfig(overrides, client.shard.settings)
    count = topics.check_new(client, wanted.name, _partition_count(wanted), config)
    client.charge(MUTATIONS, 0 if validate_only else count)
    return wire.CreatedTopic(
        name=wanted.name,
        topic_id=NO_UUID
        if validate_only
        else topics.create(client, wanted.name, count, config).uuid,
        num_partitions=count,
        replication_factor=1,
        configs=_listed(frozenset(config.overrides.items()), client.shard.settings),
    )


@lru_cache(maxsize=1)
def _listed(
    overrides: frozenset[tuple[str, str]], settings: CoreSettings
) -> list[wire.CreatedConfig]:
    """Cached, as the topics of one request mostly have the same configs, and there are dozens."""
    return [
        wire.CreatedConfig(name=it.name, value=it.value, read_only=False, config_source=it.origin)
        for it in topic_entries(dict(overrides), settings)
    ]


def _partition_count(wanted: wire.NewTopic) -> int | None:
    """Any replication factor and any brokers are accepted, so that scripts can create topics."""
    if not wanted.assignments:
        if wanted.replication_factor < 1 and wanted.replication_factor != DEFAULT:
            text = f"the replication factor is {wanted.replication_factor}; it must be at least 1"
            raise Refused(Code.INVALID_REPLICATION_FACTOR, text)
        return None if wanted.num_partitions == DEFAULT else wanted.num_partitions
    if (wanted.num_partitions, wanted.replication_factor) != (DEFAULT, DEFAULT):
        text = "with assignments, the partitions and the replication factor must be -1"
        raise Refused(Code.INVALID_REQUEST, text)
    count = len(wanted.assignments)
    if sorted(it.partition_index for it in wanted.assignments) != list(range(count)):
        text = "the partitions assigned must be numbered from 0, with no gap"
        raise Refused(Code.INVALID_REPLICA_ASSIGNMENT, text)
    _check_replicas([it.broker_ids for it in wanted.assignments])
    return count


def _refuse_growth(
    request: wire.CreatePartitionsRequest, code: Code, text: str
) -> wire.CreatePartitionsResponse:
    return wire.CreatePartitionsResponse(
        results=[
            wire.GrownTopic(name=it.name, error_code=code, error_message=text)
            for it in request.topics
        ]
    )


@serves(wire.CREATE_PARTITIONS, refuse=_refuse_growth)
def create_partitions(
    call: Call[wire.CreatePartitionsResponse], request: wire.CreatePartitionsRequest
) -> None:
    check_count(request.topics)
    work = _growths(call.client, request)
    call.reply_in_slices(
        work, RESOURCE_WEIGHT, lambda done: wire.CreatePartitionsResponse(results=done)
    )


def _growths(client: Client, request: wire.CreatePartitionsRequest) -> Iterator[wire.GrownTopic]:
    made = 0
    repeated = _repeated(it.name for it in request.topics)
    for name, wanted in {it.name: it for it in request.topics}.items():
        result = wire.GrownTopic(name=name)
        try:
            _check_topic(name in repeated, made)
            made += _grow(client, wanted, request.validate_only)
        except BrokerError as error:
            result.error_code, result.error_message = code_for(error), reason(error)
        yield result


def _grow(client: Client, wanted: wire.Growth, validate_only: bool) -> int:
    """Returns how many partitions are added."""
    topics = client.namespace.topics
    topic = topics.open(client, wanted.name, Right.ALTER)
    topics.check_change(client, topic, wanted.count, topic.config)
    added = wanted.count - len(topic.partitions)
    if not added:
        text = f"topic {topic.name!r} already has {wanted.count} partitions"
        raise Refused(Code.INVALID_PARTITIONS, text)
    if wanted.assignments:
        if len(wanted.assignments) != added:
            text = f"{added} partitions would be added, but {len(wanted.assignments)} are assigned"
            raise Refused(Code.INVALID_REPLICA_ASSIGNMENT, text)
        _check_replicas([it.broker_ids for it in wanted.assignments])
    if not validate_only:
        topics.change(client, topic, wanted.count, topic.config)
        client.charge(MUTATIONS, added)
    return added


def _refuse_deletion(
    request: wire.DeleteTopicsRequest, code: Code, text: str
) -> wire.DeleteTopicsResponse:
    return wire.DeleteTopicsResponse(
        responses=[
            wire.DeletedTopic(
                name=it.name, topic_id=it.topic_id, error_code=code, error_message=text
            )
            for it in _to_delete(request)
        ]
    )


@serves(wire.DELETE_TOPICS, refuse=_refuse_deletion)
def delete_topics(call: Call[wire.DeleteTopicsResponse], request: wire.DeleteTopicsRequest) -> None:
    topics = _to_delete(request)
    check_count(topics)
    work = _deletions(call.client, topics)
    call.reply_in_slices(
        work, RESOURCE_WEIGHT, lambda done: wire.DeleteTopicsResponse(responses=done)
    )


def _deletions(client: Client, topics: list[wire.TopicToDelete]) -> Iterator[wire.DeletedTopic]:
    for (name, topic_id), times in Counter((it.name, it.topic_id) for it in topics).items():
        result = wire.DeletedTopic(name=name, topic_id=topic_id)
        try:
            _check_topic(times > 1, 0)
            result = _delete(client, name, topic_id)
        except BrokerError as error:
            result.error_code, result.error_message = code_for(error), reason(error)
        yield result


def _to_delete(request: wire.DeleteTopicsRequest) -> list[wire.TopicToDelete]:
    return request.topics or [wire.TopicToDelete(name=name) for name in request.topic_names]


def _delete(client: Client, name: str | None, topic_id: bytes) -> wire.DeletedTopic:
    if (name is None) == (topic_id == NO_UUID):
        raise Refused(Code.INVALID_REQUEST, "a topic is named by its name or its id, not by both")
    topics = client.namespace.topics
    if not client.may(Right.DELETE, CLUSTER, ""):
        topic = topic_by_id(client, topic_id) if name is None else topics.open(client, name, None)
    elif name is not None:
        topic = topics.find(name)
    else:
        topic = topics.by_uuid.get(topic_id) or topic_by_id(client, topic_id)
    count = len(topic.partitions)
    topics.delete(client, topic.name)
    client.charge(MUTATIONS, count)
    return wire.DeletedTopic(name=topic.name, topic_id=topic.uuid)


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, times in Counter(names).items() if times > 1}


def _check_topic(repeated: bool, made: int) -> None:
    if repeated:
        raise Refused(Code.INVALID_REQUEST, "the request names this topic more than once")
    if made >= MAX_NEW_PARTITIONS:
        text = f"this request has made {made} partitions, and one stops at {MAX_NEW_PARTITIONS}"
        raise Refused(Code.POLICY_VIOLATION, text)


def _check_replicas(assignments: Sequence[list[int]]) -> None:
    if not all(brokers and len(set(brokers)) == len(brokers) for brokers in assignments):
        text = "each partition must be assigned at least one broker, and none twice"
        raise Refused(Code.INVALID_REPLICA_ASSIGNMENT, text)
