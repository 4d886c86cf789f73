"""Produce and Fetch while the store is slow or failing, and while things change under them."""

import pytest

from broker.access import User, UserDefinition
from broker.access.profile import merge
from protocols.kafka.codes import Code
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from protocols.kafka.schemas.produce import PRODUCE, PartitionData, ProduceRequest, TopicData
from tests.kafka.batches import batch, values
from tests.kafka.fake_socket import Socket
from tests.topics.logs import Logs

BY_NAME = 12  # the last version of both APIs that names topics


@pytest.fixture
def world():
    world = Logs()
    world.topic()
    return world


def send_produce(world, value):
    socket = Socket(world)
    data = PartitionData(index=0, records=batch(value, times=[world.clock.now()]))
    topic = TopicData(name="t", partition_data=[data])
    socket.send(PRODUCE, ProduceRequest(acks=1, timeout_ms=0, topic_data=[topic]), version=BY_NAME)
    return socket


def send_fetch(world, offset=0, limit=2**20):
    socket = Socket(world)
    part = FetchPartition(partition=0, fetch_offset=offset, partition_max_bytes=limit)
    topics = [FetchTopic(topic="t", partitions=[part])]
    socket.send(FETCH, FetchRequest(max_wait_ms=500, min_bytes=1, topics=topics), version=BY_NAME)
    return socket


def fetched(socket):
    (response,) = socket.responses(FETCH, BY_NAME)
    partition = response.responses[0].partitions[0]
    return partition.error_code, values(b"".join(partition.records))


def test_neither_producer_nor_consumer_hears_of_a_record_before_it_is_durable(world):
    world.store.commits.hold()
    consumer, producer = send_fetch(world), send_produce(world, b"a")
    assert (consumer.written, producer.written) == (b"", b"")

    world.store.commits.release()
    world.clock.run()

    assert fetched(consumer) == (0, [b"a"])
    assert len(producer.responses(PRODUCE, BY_NAME)) == 1


def test_a_failed_commit_is_never_answered_with_success(world):
    world.store.commits.fail()
    producer = send_produce(world, b"lost")
    assert (producer.written, producer.closed) == (b"", True)


def test_a_consumer_that_keeps_up_is_served_from_memory(world):
    world.produce("a")
    reads = world.store.reads.count
    assert fetched(send_fetch(world)) == (0, [b"a"])
    assert world.store.reads.count == reads


def test_a_backlog_of_batches_and_captured_messages_is_paged_from_the_store(world):
    sent = [f"{number:0100000}" for number in range(40)]
    for first, second in zip(sent[::2], sent[1::2], strict=True):
        world.produce(first)
        world.broadcast("t", second)
    world.restart()
    assert fetched(send_fetch(world, limit=2**23)) == (0, [each.encode() for each in sent])


def test_records_deleted_during_a_read_are_reported_and_not_silently_skipped(world):
    world.produce("gone"), world.produce("kept")
    world.restart()
    world.store.reads.hold()
    consumer = send_fetch(world)

    world.partition().delete_records(1)
    world.clock.run()
    world.store.reads.release()
    world.clock.run()

    assert fetched(consumer) == (Code.OFFSET_OUT_OF_RANGE, [])


def test_a_right_lost_during_the_wait_is_not_served(world):
    consumer = send_fetch(world)
    user = User("alice")
    user.define(merge(UserDefinition(read=("other",)), {}))
    consumer.connection.client.become(user)
    world.produce("secret")
    assert fetched(consumer) == (Code.TOPIC_AUTHORIZATION_FAILED, [])


def test_a_consumer_that_leaves_during_the_wait_is_let_go(world):
    consumer = send_fetch(world)
    consumer.connection.connection_lost(None)
    world.produce("a")
    world.clock.advance(1000)
    assert (consumer.written, world.partition()._watchers) == (b"", {})
