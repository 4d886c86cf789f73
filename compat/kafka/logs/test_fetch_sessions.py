"""Fetch sessions: a consumer names only what has changed, and hears only what is new."""

import pytest

from compat.kafka.logs.topic import data_of
from compat.kafka.wire import Wire
from protocols.kafka.codes import Code
from protocols.kafka.fetch_cache import MAX_IDLE_SESSIONS
from protocols.kafka.schemas.fetch import FETCH, ForgottenTopic
from protocols.kafka.schemas.topics import DELETE_TOPICS, DeleteTopicsRequest
from tests.kafka.batches import values

LONGER_THAN_THE_TEST = 600_000


class Consumer:
    """A session on all three partitions of a topic, from their start."""

    def __init__(self, topic, wire, version):
        self.topic, self.wire, self.version = topic, wire, version
        opening = topic.fetch_request(partitions=range(3), session_epoch=0)
        self.opened = wire.call(FETCH, opening, version)
        self.epoch = 0

    def ask(self, offset=0, partitions=(), **options):
        self.epoch += 1
        turn = {"session_id": self.opened.session_id, "session_epoch": self.epoch}
        request = self.topic.fetch_request(offset, partitions, **turn | options)
        self.wire.send(FETCH, request, self.version)

    def fetch(self, *arguments, **options):
        self.ask(*arguments, **options)
        return self.wire.receive()


def by_index(answer):
    assert answer.error_code == 0
    return {part.partition_index: part for topic in answer.responses for part in topic.partitions}


def contents(answer):
    return {index: values(data_of(part)) for index, part in by_index(answer).items()}


@pytest.fixture(params=[7, 17])
def consumer(make_topic, request):
    topic = make_topic(partitions=3)
    with Wire(topic.address) as wire:
        yield Consumer(topic, wire, request.param)


def test_the_first_answer_has_every_partition_and_later_ones_only_those_with_news(consumer):
    assert consumer.opened.session_id != 0
    assert contents(consumer.opened) == {0: [], 1: [], 2: []}
    assert contents(consumer.fetch()) == {}

    consumer.topic.append(b"a", partition=1)

    assert contents(consumer.fetch()) == {1: [b"a"]}


def test_records_come_again_until_the_consumer_names_a_later_offset(consumer):
    consumer.topic.append(b"a")
    assert contents(consumer.fetch()) == contents(consumer.fetch()) == {0: [b"a"]}
    assert contents(consumer.fetch(1, [0])) == {}
    assert contents(consumer.fetch(0, [0])) == {0: [b"a"]}


def test_a_waiting_fetch_is_woken_by_a_partition_that_it_did_not_name(consumer):
    consumer.ask(max_wait_ms=LONGER_THAN_THE_TEST)
    consumer.topic.append(b"a", partition=2)
    assert contents(consumer.wire.receive()) == {2: [b"a"]}


def test_a_forgotten_partition_is_left_out(consumer):
    topic = consumer.topic
    topic.append(b"a")
    gone = ForgottenTopic(topic=topic.name, topic_id=topic.id, partitions=[0])
    assert contents(consumer.fetch(forgotten_topics_data=[gone])) == {}

    topic.append(b"b")

    assert contents(consumer.fetch()) == {}


def test_a_new_start_of_the_log_is_news(consumer):
    consumer.topic.append(b"a")
    consumer.fetch(1, [0])
    consumer.topic.delete_records(1)
    assert by_index(consumer.fetch())[0].log_start_offset == 1


def test_an_error_is_repeated_until_it_is_mended(consumer):
    assert by_index(consumer.fetch(5, [1]))[1].error_code == Code.OFFSET_OUT_OF_RANGE
    assert by_index(consumer.fetch())[1].error_code == Code.OFFSET_OUT_OF_RANGE

    consumer.fetch(0, [1])
    consumer.topic.append(b"a", partition=1)

    assert contents(consumer.fetch()) == {1: [b"a"]}


@pytest.mark.own
def test_deleting_the_topic_is_news_of_every_partition(consumer):
    topic = consumer.topic
    topic.wire.call(DELETE_TOPICS, DeleteTopicsRequest(topic_names=[topic.name]), 5)
    assert [bool(part.error_code) for part in by_index(consumer.fetch()).values()] == [True] * 3


def test_a_request_out_of_turn_is_refused(consumer):
    answer = consumer.fetch(0, [0], session_epoch=9)
    assert (answer.error_code, answer.responses) == (Code.INVALID_FETCH_SESSION_EPOCH, [])


def test_a_closed_session_is_gone(consumer):
    assert consumer.fetch(session_epoch=-1).session_id == 0
    assert consumer.fetch().error_code == Code.FETCH_SESSION_ID_NOT_FOUND


@pytest.mark.own
def test_a_session_does_not_collect_partitions_that_do_not_exist(launch, make_topic):
    topic = make_topic(partitions=3, on=launch("--memory"))
    consumer = Consumer(topic, topic.wire, 12)
    assert consumer.fetch(0, range(3, 900)).error_code == 0
    assert consumer.fetch(0, range(900, 1800)).error_code == Code.FETCH_SESSION_ID_NOT_FOUND


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
def test_a_session_goes_on_over_another_connection(consumer, closed):
    if closed:
        consumer.wire.close()
    consumer.topic.append(b"a", partition=1)

    with Wire(consumer.topic.address) as consumer.wire:
        assert contents(consumer.fetch()) == {1: [b"a"]}
        assert contents(consumer.fetch(1, [1])) == {}

        consumer.ask(max_wait_ms=LONGER_THAN_THE_TEST)
        consumer.topic.append(b"b", partition=2)
        assert contents(consumer.wire.receive()) == {2: [b"b"]}


def test_one_connection_carries_two_sessions_and_fetches_outside_them(consumer):
    other = Consumer(consumer.topic, consumer.wire, consumer.version)
    consumer.wire.call(FETCH, consumer.topic.fetch_request())
    consumer.topic.append(b"a")

    assert contents(consumer.fetch()) == contents(other.fetch()) == {0: [b"a"]}


def test_the_session_that_has_been_idle_longest_makes_room(launch, make_topic):
    topic = make_topic(partitions=3, on=launch("--memory"))

    first, second, *_ = (Consumer(topic, topic.wire, 12) for _ in range(MAX_IDLE_SESSIONS + 2))

    assert first.fetch().error_code == Code.FETCH_SESSION_ID_NOT_FOUND
    assert second.fetch().error_code == Code.NONE


@pytest.mark.own
def test_an_idle_session_is_not_kept_if_it_holds_a_name_that_no_topic_can_have(make_topic):
    topic = make_topic(partitions=3)
    consumer = Consumer(topic, topic.wire, 12)
    request = topic.fetch_request(session_id=consumer.opened.session_id, session_epoch=1)
    request.topics[0].topic = "x" * 30_000
    assert topic.wire.call(FETCH, request, 12).error_code == Code.NONE

    Consumer(topic, topic.wire, 12)

    assert consumer.fetch(session_epoch=2).error_code == Code.FETCH_SESSION_ID_NOT_FOUND
