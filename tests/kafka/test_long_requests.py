"""A long request takes many turns of the loop, and is answered as a short one would be."""

import pytest

from broker.shard.journal import CONGESTED_BYTES
from broker.shard.quotas import Limits
from broker.time import TURN_STEPS
from protocols.input import LINGER_MS
from protocols.kafka import handler
from protocols.kafka.apis import commits, metadata
from protocols.kafka.codec import ELEMENTS_A_TURN, decode_in_slices, encode
from protocols.kafka.codec.primitives import MAX_ELEMENTS
from protocols.kafka.codes import Code
from protocols.kafka.frames import UNCOPIED_BYTES, large_parts, response_frame, response_in_slices
from protocols.kafka.records.compression import GZIP_BYTES_A_TURN
from protocols.kafka.schemas import offsets
from protocols.kafka.schemas.commits import (
    OFFSET_COMMIT,
    OffsetCommitPartition,
    OffsetCommitRequest,
    OffsetCommitTopic,
)
from protocols.kafka.schemas.fetch import (
    FETCH,
    FetchedPartition,
    FetchedTopic,
    FetchPartition,
    FetchRequest,
    FetchTopic,
)
from protocols.kafka.schemas.group_admin import DESCRIBE_GROUPS, DescribeGroupsRequest
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest, WantedTopic
from protocols.kafka.schemas.produce import PRODUCE, PartitionData, ProduceRequest, TopicData
from tests.kafka.batches import CODECS, batch, batches, message_set, patched, values, whole
from tests.kafka.fake_socket import Socket
from tests.kafka.test_every_api import Inventor, each_handler
from tests.topics.logs import Logs

BY_NAME = 12
MANY = 3 * ELEMENTS_A_TURN
NAMES = [f"n{number}" for number in range(MANY)]
BODIES = [b"%d" % number for number in range(3 * TURN_STEPS)]


@pytest.fixture
def world():
    world = Logs()
    world.topic()
    Socket(world).send(METADATA, naming())  # so that the handlers have been loaded
    return world


def naming(*names):
    topics = [WantedTopic(name=name) for name in names]
    return MetadataRequest(topics=topics, allow_auto_topic_creation=False)


def producing(records, acks=1):
    topic = TopicData(name="t", partition_data=[PartitionData(index=0, records=records)])
    return ProduceRequest(acks=acks, timeout_ms=0, topic_data=[topic])


def fetching(partitions):
    parts = [FetchPartition(partition=n, fetch_offset=0, partition_max_bytes=1) for n in partitions]
    return FetchRequest(
        max_wait_ms=0, min_bytes=1, topics=[FetchTopic(topic="t", partitions=parts)]
    )


def long_batch(world):
    return batch(*BODIES, times=[world.clock.now()] * len(BODIES))


def produced(socket):
    results = [it.responses[0].partition_responses[0] for it in socket.responses(PRODUCE, BY_NAME)]
    return [(it.error_code, it.base_offset) for it in results]


def turns_to_answer(socket):
    turns = 0
    while not socket.written:
        assert socket.world.clock.turn()
        turns += 1
    return turns


@each_handler
def test_the_sliced_codec_agrees_with_the_plain_one(handler):
    api = handler.api
    for version in api.versions:
        inventor, flexible = Inventor(version, version), version >= api.flexible
        request, response = inventor.struct(api.request), inventor.struct(api.response)
        data = encode(request, version, flexible)

        assert (
            whole(decode_in_slices(api.request, data, version, flexible, 0, len(data))) == request
        )
        frame = whole(response_in_slices(api, version, b"1234", response))
        assert frame == response_frame(api, version, b"1234", response)


def test_a_long_request_is_answered_in_its_place_among_short_ones(world):
    socket = Socket(world)

    socket.send(METADATA, naming("t"), naming(*NAMES), naming("last"))

    answers = [[it.name for it in each.topics] for each in socket.responses(METADATA)]
    assert answers == [["t"], NAMES, ["last"]]
    assert socket.reading


def test_a_short_request_is_answered_in_the_turn_that_it_comes(world):
    long, short = Socket(world), Socket(world)

    long.offer(METADATA, naming(*NAMES))
    short.offer(METADATA, naming("t"))

    assert short.written
    assert not long.written


def listing(partitions):
    parts = [offsets.ListOffsetsPartition(partition_index=n, timestamp=-1) for n in partitions]
    topic = offsets.ListOffsetsTopic(name="t", partitions=parts)
    return offsets.ListOffsetsRequest(replica_id=-1, topics=[topic])


@pytest.mark.parametrize(
    ("api", "version", "request_"),
    [
        (FETCH, BY_NAME, fetching(range(MANY))),
        (offsets.LIST_OFFSETS, 8, listing(range(MANY))),
        (DESCRIBE_GROUPS, 5, DescribeGroupsRequest(groups=NAMES)),
    ],
    ids=["Fetch", "ListOffsets", "DescribeGroups"],
)
def test_reading_serving_and_writing_each_take_several_turns(world, api, version, request_):
    socket = Socket(world)

    socket.offer(api, request_, version=version)

    assert turns_to_answer(socket) >= 3 * MANY // ELEMENTS_A_TURN


def test_a_long_answer_to_a_short_request_takes_several_turns(world):
    world.topic("wide", partitions=ELEMENTS_A_TURN)
    socket = Socket(world)

    socket.offer(METADATA, naming("wide"))

    assert turns_to_answer(socket) > 3
    assert len(socket.responses(METADATA)[0].topics[0].partitions) == ELEMENTS_A_TURN


def test_a_long_answer_still_waits_for_its_commit(world):
    socket, names = Socket(world), NAMES[: metadata.MAX_AUTO_CREATED]
    world.store.commits.hold()

    socket.send(METADATA, MetadataRequest(topics=[WantedTopic(name=name) for name in names]))
    assert not socket.written
    world.store.commits.release()
    world.clock.run()

    assert len(socket.responses(METADATA)[0].topics) == len(names)


def test_a_long_answer_does_not_copy_its_large_batches():
    stored = bytes(2 * UNCOPIED_BYTES)
    response = Inventor(12, 12).struct(FETCH.response)
    part = FetchedPartition(
        partition_index=0, high_watermark=1, records=[b"head", memoryview(stored)[8:]]
    )
    response.responses = [FetchedTopic(topic="t", partitions=[part, part])]

    frame = whole(response_in_slices(FETCH, 12, b"1234", response))

    assert frame == response_frame(FETCH, 12, b"1234", response)
    assert [each is stored for each in large_parts(frame)] == [True, True]


def test_a_request_past_the_limit_on_elements_ends_its_connection(world, caplog):
    socket = Socket(world)

    socket.send(DESCRIBE_GROUPS, DescribeGroupsRequest(groups=[""] * (MAX_ELEMENTS + 1)))

    assert socket.closed
    assert f"past {MAX_ELEMENTS} elements" in caplog.text


def test_a_long_request_is_dropped_with_its_connection(world):
    socket = Socket(world)
    socket.offer(METADATA, MetadataRequest(topics=[WantedTopic(name=name) for name in NAMES]))
    world.clock.turn()

    socket.connection.connection_lost(None)
    world.clock.run()

    assert list(world.namespace.topics.by_name) == ["t"]


def test_requests_with_acks_0_outlast_their_socket(world):
    socket = Socket(world)
    socket.offer(PRODUCE, *[producing(long_batch(world), acks=0)] * 3, version=BY_NAME)

    socket.connection.connection_lost(None)
    world.clock.run()

    assert world.partition().log.end == 3 * len(BODIES)
    assert socket.connection.client.id not in world.namespace.clients


def test_so_does_a_first_one_that_takes_several_turns_to_read(world):
    socket = Socket(world)
    request = producing(batch(b"x"), acks=0)
    request.topic_data[0].partition_data *= MANY
    socket.offer(PRODUCE, request, version=BY_NAME)

    socket.connection.connection_lost(None)
    world.clock.run()

    assert world.partition().log.end == MANY


def test_they_do_not_outlast_it_for_long(world):
    socket = Socket(world)
    socket.offer(PRODUCE, producing(long_batch(world), acks=0), version=BY_NAME)
    socket.connection.pause("something that never ends")

    socket.connection.connection_lost(None)
    world.clock.advance(LINGER_MS)

    assert socket.connection.client.id not in world.namespace.clients


def test_the_first_request_waits_while_the_handlers_load_over_many_turns(world, monkeypatch):
    monkeypatch.setattr(handler, "loaded", lambda: False)
    socket = Socket(world)

    socket.offer(METADATA, naming("t"))

    assert turns_to_answer(socket) > 10


def test_a_long_batch_is_overtaken_by_other_producers_but_not_by_its_own(world):
    long, other = Socket(world), Socket(world)
    short = producing(batch(b"a", times=[world.clock.now()]))

    long.offer(PRODUCE, producing(long_batch(world)), short, version=BY_NAME)
    other.send(PRODUCE, short, version=BY_NAME)

    assert produced(other) == [(0, 0)]
    assert produced(long) == [(0, 1), (0, 1 + len(BODIES))]


def test_long_batches_count_towards_the_publish_rate(world):
    world.node.put_namespace(world.client.user, "/", Limits(max_publish_rate=len(BODIES)))
    socket = Socket(world)

    socket.send(PRODUCE, *[producing(long_batch(world))] * 8, version=BY_NAME)

    assert len(produced(socket)) <= 3
    world.clock.advance(7000)
    assert world.partition().log.end == 8 * len(BODIES)


def test_long_batches_wait_for_a_slow_disk(world):
    data = batch(*[bytes(200)] * (TURN_STEPS + 1), times=[world.clock.now()] * len(BODIES))
    socket, count = Socket(world), 3 * CONGESTED_BYTES // len(data)
    world.store.commits.hold()

    socket.send(PRODUCE, *[producing(data, acks=0)] * count, version=BY_NAME)

    assert world.namespace.shard.journal.size < CONGESTED_BYTES + 2 * len(data)
    assert not socket.reading
    world.store.commits.release()
    world.clock.run()
    assert world.partition().log.high_watermark == count * (TURN_STEPS + 1)


def test_a_fault_in_the_last_record_refuses_all_of_a_long_batch(world):
    socket, data = Socket(world), long_batch(world)

    socket.send(PRODUCE, producing(patched(data, len(data) - 1, "b", 2)), version=BY_NAME)

    assert produced(socket) == [(Code.INVALID_RECORD, -1)]
    assert world.partition().log.end == 0


def test_a_batch_is_refused_if_its_topic_goes_while_it_is_checked(world):
    socket = Socket(world)
    socket.offer(PRODUCE, producing(long_batch(world)), version=BY_NAME)

    world.namespace.topics.delete(world.client, "t")
    world.topic()

    assert produced(socket) == [(Code.UNKNOWN_TOPIC_OR_PARTITION, -1)]
    assert world.partition().log.end == 0


def test_a_long_message_set_is_converted_both_ways_over_many_turns(world):
    producer, consumer = Socket(world), Socket(world)

    producer.offer(PRODUCE, producing(message_set(*BODIES, magic=0)), version=1)
    assert turns_to_answer(producer) > 10
    consumer.offer(FETCH, fetching([0]), version=1)
    assert turns_to_answer(consumer) > 10

    (response,) = consumer.responses(FETCH, 1)
    assert values(b"".join(response.responses[0].partitions[0].records)) == BODIES


def test_a_large_batch_is_compressed_anew_over_many_turns(world):
    world.namespace.topics.delete(world.client, "t")
    world.topic(config={"compression.type": "gzip"})
    producer, consumer, value = Socket(world), Socket(world), bytes(10 * GZIP_BYTES_A_TURN)

    producer.offer(PRODUCE, producing(batch(value, times=[world.clock.now()])), version=BY_NAME)
    assert turns_to_answer(producer) > 10
    consumer.send(FETCH, fetching([0]), version=BY_NAME)

    data = b"".join(consumer.responses(FETCH, BY_NAME)[0].responses[0].partitions[0].records)
    assert (batches(data)[0].compression_type, values(data)) == (CODECS["gzip"], [value])


def test_a_commit_of_far_more_offsets_than_there_are_partitions_stores_none(world):
    indexes = range(commits.MAX_MISSING + 2)
    parts = [OffsetCommitPartition(partition_index=n, committed_offset=0) for n in indexes]
    socket, topics = Socket(world), [OffsetCommitTopic(name="t", partitions=parts)]

    socket.send(OFFSET_COMMIT, OffsetCommitRequest(group_id="g", topics=topics), version=8)

    outcomes = socket.responses(OFFSET_COMMIT, 8)[0].topics[0].partitions
    assert {it.error_code for it in outcomes} == {Code.POLICY_VIOLATION}
    assert "g" not in world.namespace.groups
