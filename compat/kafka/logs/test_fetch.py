"""Fetch: what comes back, how much, and when."""

import pytest

from compat.kafka.logs.topic import LATEST, data_of
from compat.kafka.wire import Wire
from protocols.kafka.codes import Code
from protocols.kafka.schemas import offsets
from protocols.kafka.schemas.fetch import FETCH
from protocols.kafka.schemas.topics import DELETE_TOPICS, DeleteTopicsRequest
from tests.kafka.batches import batches, values

LONGER_THAN_THE_TEST = 600_000


def answer_of(wire):
    return wire.receive().responses[0].partitions[0]


@pytest.mark.parametrize("version", range(4, 18))
def test_every_version_gives_the_records_and_the_offsets(topic, version):
    topic.append(b"a", b"b")
    fetched = topic.fetch(version=version)
    assert values(data_of(fetched)) == [b"a", b"b"]
    assert (fetched.error_code, fetched.high_watermark, fetched.last_stable_offset) == (0, 2, 2)


def test_a_partition_with_no_data_or_an_error_has_empty_records_not_null(topic):
    fetched = topic.fetch_all(partitions=(0, 4), version=12)
    found = {each.partition_index: (each.error_code, data_of(each)) for each in fetched}
    assert found == {0: (0, b""), 4: (Code.UNKNOWN_TOPIC_OR_PARTITION, b"")}


@pytest.mark.parametrize("offset", [-5, 2])
def test_an_offset_outside_the_log_is_refused_without_waiting(topic, offset):
    topic.append(b"a")
    fetched = topic.fetch(offset, max_wait_ms=LONGER_THAN_THE_TEST)
    assert fetched.error_code == Code.OFFSET_OUT_OF_RANGE


def test_an_offset_inside_a_batch_gets_that_batch(topic):
    topic.append(b"a", b"b")
    topic.append(b"c", b"d", b"e")
    assert topic.values(1) == [b"a", b"b", b"c", b"d", b"e"]
    assert topic.values(4) == [b"c", b"d", b"e"]


@pytest.mark.parametrize("limits", [{"limit": 10}, {"max_bytes": 10}])
def test_the_first_batch_comes_whole_whatever_the_limits(topic, limits):
    topic.append(bytes(5000))
    topic.append(b"next")
    assert topic.values(**limits) == [bytes(5000)]


def test_a_response_is_capped_and_later_ones_serve_the_other_partitions(make_topic):
    topic = make_topic(partitions=12)
    for partition in range(12):
        topic.append(bytes(10_000), partition=partition)

    unread = list(range(12))
    for _ in range(4):
        fetched = topic.fetch_all(partitions=unread, max_bytes=35_000)
        assert sum(len(data_of(each)) for each in fetched) <= 35_000
        unread = [each.partition_index for each in fetched if not values(data_of(each))]

    assert unread == []


@pytest.mark.own
def test_the_broker_caps_a_response_and_rotates_who_comes_first(launch, make_topic):
    topic = make_topic(partitions=2000, on=launch("--memory", "--kafka-max-fetch-bytes", "100KB"))
    for partition in range(2000):
        topic.append(bytes(500), partition=partition)

    served = set()
    for _ in range(12):
        fetched = topic.fetch_all(partitions=range(2000))
        assert sum(len(data_of(each)) for each in fetched) <= 100 * 1024
        served |= {each.partition_index for each in fetched if data_of(each)}

    assert len(served) == 2000


def test_a_waiting_fetch_is_answered_by_the_next_record(topic):
    with Wire(topic.address) as reader:
        reader.send(FETCH, topic.fetch_request(max_wait_ms=LONGER_THAN_THE_TEST))
        topic.append(b"news")
        assert values(data_of(answer_of(reader))) == [b"news"]


def test_a_fetch_waits_for_its_min_bytes(topic):
    with Wire(topic.address) as reader:
        reader.send(FETCH, topic.fetch_request(max_wait_ms=LONGER_THAN_THE_TEST, min_bytes=1500))
        topic.append(bytes(1000))
        topic.append(bytes(1000))
        assert len(values(data_of(answer_of(reader)))) == 2


def test_a_fetch_gives_what_there_is_when_its_wait_ends(topic):
    topic.append(b"little")
    assert topic.values(max_wait_ms=50, min_bytes=1500) == [b"little"]
    assert topic.values(1, max_wait_ms=50) == []


def test_deleting_the_topic_ends_a_waiting_fetch(topic):
    with Wire(topic.address) as reader:
        reader.send(FETCH, topic.fetch_request(max_wait_ms=LONGER_THAN_THE_TEST), 12)
        topic.wire.call(DELETE_TOPICS, DeleteTopicsRequest(topic_names=[topic.name]), 5)
        gone = (Code.UNKNOWN_TOPIC_OR_PARTITION, Code.NOT_LEADER_OR_FOLLOWER)
        assert answer_of(reader).error_code in gone


def test_an_unknown_fetch_session_is_refused(topic):
    answer = topic.wire.call(FETCH, topic.fetch_request(session_id=12345, session_epoch=3))
    assert answer.error_code == Code.FETCH_SESSION_ID_NOT_FOUND


def test_the_leader_epoch_is_the_same_wherever_it_shows(topic):
    topic.append(b"a")
    epoch = topic.offset(LATEST).leader_epoch
    asked = offsets.EpochTopic(
        topic=topic.name, partitions=[offsets.EpochPartition(partition=0, leader_epoch=epoch)]
    )

    request = offsets.OffsetForLeaderEpochRequest(replica_id=-1, topics=[asked])
    (end,) = topic.wire.call(offsets.OFFSET_FOR_LEADER_EPOCH, request).topics[0].partitions

    assert (end.error_code, end.leader_epoch, end.end_offset) == (0, epoch, 1)
    assert batches(data_of(topic.fetch(epoch=epoch)))[0].leader_epoch == epoch
    assert topic.fetch(epoch=epoch + 1).error_code == Code.UNKNOWN_LEADER_EPOCH
