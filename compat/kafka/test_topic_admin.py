"""Creating, growing and deleting topics."""

import pytest

from compat.kafka.admin import create_topic, metadata_of, new_topic
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas.topics import (
    CREATE_PARTITIONS,
    CREATE_TOPICS,
    DELETE_TOPICS,
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DeleteTopicsRequest,
    Growth,
    Placement,
    Replicas,
    TopicToDelete,
)


def create(wire, *topics, **options):
    response = wire.call(CREATE_TOPICS, CreateTopicsRequest(topics=list(topics), **options))
    return {it.name: it.error_code for it in response.topics}


def grow(wire, *topics, **options):
    response = wire.call(CREATE_PARTITIONS, CreatePartitionsRequest(topics=list(topics), **options))
    return {it.name: it.error_code for it in response.results}


def delete(wire, *topics):
    response = wire.call(DELETE_TOPICS, DeleteTopicsRequest(topics=list(topics)))
    return [it.error_code for it in response.responses]


def placed(*indexes, brokers=(1,)):
    return [Placement(partition_index=index, broker_ids=list(brokers)) for index in indexes]


def width(wire, name):
    return len(metadata_of(wire, name).partitions)


def test_each_topic_of_a_request_gets_its_own_result(server, wire, name):
    create_topic(server.kafka, f"{name}-taken")
    cases = [
        (new_topic(f"{name}-good", 2), Code.NONE),
        (new_topic(f"{name}-placed", assignments=placed(1, 0)), Code.NONE),
        (new_topic(f"{name}-taken"), Code.TOPIC_ALREADY_EXISTS),
        (new_topic(f"{name} illegal"), Code.INVALID_TOPIC_EXCEPTION),
        (new_topic(f"{name}-empty", 0), Code.INVALID_PARTITIONS),
        (new_topic(f"{name}-no-copy", replication_factor=0), Code.INVALID_REPLICATION_FACTOR),
        (new_topic(f"{name}-unknown", configs={"no.such": "1"}), Code.INVALID_CONFIG),
        (new_topic(f"{name}-wrong", configs={"retention.ms": "soon"}), Code.INVALID_CONFIG),
        (new_topic(f"{name}-null", configs={"retention.ms": None}), Code.INVALID_CONFIG),
        (new_topic(f"{name}-both", 1, assignments=placed(0)), Code.INVALID_REQUEST),
        (new_topic(f"{name}-gap", assignments=placed(0, 2)), Code.INVALID_REPLICA_ASSIGNMENT),
        (new_topic(f"{name}-twice"), Code.INVALID_REQUEST),
        (new_topic(f"{name}-twice"), Code.INVALID_REQUEST),
    ]

    results = create(wire, *(topic for topic, _ in cases))

    assert results == {topic.name: code for topic, code in cases}
    eventually(lambda: width(wire, f"{name}-good") == width(wire, f"{name}-placed") == 2)
    assert not any(width(wire, topic.name) for topic, _ in cases[3:])


def test_a_new_topic_is_reported_with_its_configs(server, name):
    created = create_topic(server.kafka, name, configs={"retention.ms": "60000"})

    configs = {it.name: (it.value, it.config_source) for it in created.configs}
    assert (created.num_partitions, created.replication_factor) == (3, 1)
    assert configs["retention.ms"] == ("60000", 1)
    assert configs["cleanup.policy"] == ("delete", 5)


def test_validating_changes_nothing(server, wire, name):
    create_topic(server.kafka, name, partitions=1)

    created = create(wire, new_topic(name), new_topic(f"{name}-new"), validate_only=True)
    grown = grow(wire, Growth(name=name, count=2), validate_only=True)

    assert created == {name: Code.TOPIC_ALREADY_EXISTS, f"{name}-new": Code.NONE}
    assert grown == {name: Code.NONE}
    assert (width(wire, name), width(wire, f"{name}-new")) == (1, 0)


@pytest.mark.own
def test_more_replicas_than_nodes_are_accepted_and_one_is_reported(wire, name):
    spread = new_topic(f"{name}-spread", assignments=placed(0, brokers=(4, 5, 6)))

    results = create(wire, new_topic(name, replication_factor=3), spread)

    assert set(results.values()) == {Code.NONE}
    partition = metadata_of(wire, name).partitions[0]
    assert partition.replica_nodes == [partition.leader_id]


@pytest.mark.own
def test_an_absurd_number_of_partitions_is_refused(server, wire, name):
    create_topic(server.kafka, name)

    created = create(wire, new_topic(f"{name}-huge", 2**31 - 1))
    grown = grow(wire, Growth(name=name, count=2**31 - 1))

    assert [*created.values(), *grown.values()] == [Code.INVALID_PARTITIONS] * 2


def test_each_topic_to_grow_gets_its_own_result(server, wire, name):
    for suffix in ("grown", "same", "shrunk", "misplaced"):
        create_topic(server.kafka, f"{name}-{suffix}", partitions=2)
    one = [Replicas(broker_ids=[1])]
    cases = [
        (Growth(name=f"{name}-grown", count=3, assignments=one), Code.NONE),
        (Growth(name=f"{name}-same", count=2), Code.INVALID_PARTITIONS),
        (Growth(name=f"{name}-shrunk", count=1), Code.INVALID_PARTITIONS),
        (
            Growth(name=f"{name}-misplaced", count=4, assignments=one),
            Code.INVALID_REPLICA_ASSIGNMENT,
        ),
        (Growth(name=f"{name}-missing", count=4), Code.UNKNOWN_TOPIC_OR_PARTITION),
    ]

    results = grow(wire, *(topic for topic, _ in cases))

    assert results == {topic.name: code for topic, code in cases}
    eventually(lambda: [width(wire, topic.name) for topic, _ in cases] == [3, 2, 2, 2, 0])


def test_a_topic_is_deleted_by_name_or_id_and_comes_back_with_another_id(server, wire, name):
    first = create_topic(server.kafka, name).topic_id
    by_name = delete(wire, TopicToDelete(name=name))
    eventually(lambda: not width(wire, name))
    second = create_topic(server.kafka, name).topic_id
    by_id = delete(wire, TopicToDelete(topic_id=second))

    assert by_name == by_id == [Code.NONE]
    assert first != second
    eventually(lambda: not width(wire, name))


@pytest.mark.parametrize(
    ("topic", "code"),
    [
        (TopicToDelete(name="never-made"), Code.UNKNOWN_TOPIC_OR_PARTITION),
        (TopicToDelete(topic_id=b"no such topic id"), Code.UNKNOWN_TOPIC_ID),
        (TopicToDelete(name="both", topic_id=b"no such topic id"), Code.INVALID_REQUEST),
        (TopicToDelete(), Code.INVALID_REQUEST),
    ],
)
def test_deleting_what_is_not_a_topic_is_refused(wire, topic, code):
    assert delete(wire, topic) == [code]


def test_older_versions_delete_by_a_list_of_names(server, wire, name):
    create_topic(server.kafka, name)

    response = wire.call(DELETE_TOPICS, DeleteTopicsRequest(topic_names=[name]), 3)

    assert [(it.name, it.error_code) for it in response.responses] == [(name, Code.NONE)]
