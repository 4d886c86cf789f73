"""Committed offsets, plain and in transactions."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from compat.kafka.admin import create_topic
from compat.kafka.groups.members import Classic
from compat.kafka.wire import NotUtf8
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas import commits
from protocols.kafka.schemas.topics import DELETE_TOPICS, DeleteTopicsRequest

# Apache Kafka 4 no longer serves the oldest versions.
VERSIONS = [*(pytest.param(old, marks=pytest.mark.own) for old in (0, 1)), *range(2, 10)]


def delete_offset(caller, topic, partition=0):
    parts = [commits.OffsetDeletePartition(partition_index=partition)]
    topics = [commits.OffsetDeleteTopic(name=topic, partitions=parts)]
    request = commits.OffsetDeleteRequest(group_id=caller.group, topics=topics)
    response = caller.call(commits.OFFSET_DELETE, request)
    return response.error_code or response.topics[0].partitions[0].error_code


@pytest.fixture
def transaction(server, name, topic, outsider):
    """An open transaction that would move the group from offset 1 to 5."""
    outsider.commit(topic, 1)
    producer = Producer({"bootstrap.servers": server.kafka, "transactional.id": name})
    consumer = Consumer({"bootstrap.servers": server.kafka, "group.id": name})
    producer.init_transactions(60)
    producer.begin_transaction()
    offsets = [TopicPartition(topic, 0, 5)]
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 60)
    consumer.close()
    return producer


@pytest.mark.parametrize("version", VERSIONS)
def test_an_offset_comes_back_with_its_metadata_and_leader_epoch(topic, outsider, version):
    fields = {"committed_metadata": "până aici ✓", "committed_leader_epoch": 3}

    assert outsider.commit(topic, 42, version=version, **fields) == Code.NONE

    fetched = outsider.fetch(topic, version)
    assert (fetched.committed_offset, fetched.metadata) == (42, "până aici ✓")
    assert fetched.committed_leader_epoch == (3 if version >= 6 else -1)


def test_no_offset_is_minus_one_and_no_error(topic, outsider):
    fetched = outsider.fetch(topic)

    assert (fetched.committed_offset, fetched.metadata, fetched.error_code) == (-1, "", Code.NONE)


def test_asking_for_no_topic_gives_every_offset(topic, outsider, name):
    outsider.commit(topic, 10, partition=1)
    outsider.commit(topic, 30, partition=3)

    response = outsider.call(commits.OFFSET_FETCH, commits.OffsetFetchRequest(group_id=name), 7)

    (only,) = response.topics
    assert {each.partition_index: each.committed_offset for each in only.partitions} == {
        1: 10,
        3: 30,
    }


def test_a_bad_offset_is_refused_and_leaves_the_old_one(topic, outsider):
    assert outsider.commit(topic, 1, committed_metadata="m" * 4096) == Code.NONE

    assert (
        outsider.commit(topic, 2, committed_metadata="m" * 4097) == Code.OFFSET_METADATA_TOO_LARGE
    )
    assert outsider.commit(topic, 2, partition=4) == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert outsider.commit(topic, 2, partition=-1) == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert outsider.commit(f"{topic}-missing", 2) == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert outsider.fetch(topic).committed_offset == 1


def test_a_generation_of_a_missing_group_cannot_commit(topic, outsider):
    outsider.id, outsider.generation = "ghost", 3

    assert outsider.commit(topic, 1, version=8) == Code.ILLEGAL_GENERATION
    assert outsider.commit(topic, 1, version=9) == Code.GROUP_ID_NOT_FOUND


def test_only_offsets_that_no_member_reads_by_can_be_deleted(server, topic, member):
    idle = f"{topic}-idle"
    create_topic(server.kafka, idle)
    lone = member(Classic, topics=[topic])
    assert delete_offset(lone, topic) == Code.GROUP_ID_NOT_FOUND
    lone.settle()
    lone.commit(topic, 1)
    lone.commit(idle, 2)

    assert delete_offset(lone, topic) == Code.GROUP_SUBSCRIBED_TO_TOPIC
    assert delete_offset(lone, idle, 99) == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert delete_offset(lone, idle) == Code.NONE

    assert [lone.fetch(each).committed_offset for each in (topic, idle)] == [1, -1]


def test_offsets_go_with_their_topic(topic, outsider):
    outsider.commit(topic, 9)

    outsider.call(DELETE_TOPICS, DeleteTopicsRequest(topic_names=[topic], timeout_ms=30_000), 5)

    assert eventually(lambda: outsider.fetch(topic).committed_offset == -1)


@pytest.mark.parametrize(("ending", "offset"), [("commit", 5), ("abort", 1)])
def test_a_stable_fetch_waits_for_the_transaction_and_never_sees_the_old_offset(
    topic, outsider, transaction, ending, offset
):
    assert outsider.fetch(topic).committed_offset == 1
    assert outsider.fetch(topic, stable=True).error_code == Code.UNSTABLE_OFFSET_COMMIT

    getattr(transaction, f"{ending}_transaction")(60)

    fetched = eventually(lambda: (it := outsider.fetch(topic, stable=True)).error_code == 0 and it)
    assert fetched.committed_offset == offset


def test_a_later_plain_commit_outlasts_an_earlier_transaction(topic, outsider, transaction):
    outsider.commit(topic, 8)

    transaction.commit_transaction(60)

    eventually(lambda: outsider.fetch(topic, stable=True).error_code == Code.NONE)
    assert outsider.fetch(topic).committed_offset == 8


def test_offsets_can_be_kept_under_the_empty_name(topic, outsider):
    outsider.group = ""

    assert outsider.commit(topic, 3) == Code.NONE
    assert outsider.fetch(topic).committed_offset == 3


def test_strings_that_are_not_utf_8_are_taken_with_replacement_characters(topic, outsider):
    outsider.client_id = NotUtf8(b"\xff")
    outsider.group = NotUtf8(topic.encode() + b"\xfe")

    assert outsider.commit(topic, 7, committed_metadata=NotUtf8(b"\x01\xfe")) == Code.NONE

    fetched = outsider.fetch(topic)
    assert (fetched.committed_offset, fetched.metadata) == (7, "\x01\ufffd")
    assert outsider.listed().group_id == f"{topic}\ufffd"
