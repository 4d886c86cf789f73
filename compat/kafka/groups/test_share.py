"""Share groups (KIP-932), request by request."""

import pytest
from confluent_kafka import Producer

from compat.kafka.groups.members import Classic, Subscriber
from compat.kafka.groups.sharing import (
    ACCEPT,
    REJECT,
    RELEASE,
    RENEW,
    ShareConsumer,
    configure,
    produce,
)
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas.share import SharePartition, ShareTopic

START = "share.auto.offset.reset"


@pytest.fixture
def backlog(server, topic, outsider):
    """Three records, which the group will start before."""
    assert configure(server, topic, {START: "earliest"}) == Code.NONE
    produce(server, topic, 3, **{"linger.ms": 100})


@pytest.fixture
def holder(backlog, member):
    """A member that holds the three records."""
    holder = member(ShareConsumer).start()
    assert holder.take() == {0: 1, 1: 1, 2: 1}
    return holder


def test_a_group_starts_at_the_end_by_default(server, topic, member):
    produce(server, topic, 3)
    late = member(ShareConsumer).start()

    taken = eventually(lambda: late.poll() or produce(server, topic, 1))

    assert min(taken) >= 3


def test_a_group_can_start_some_time_back(server, topic, member):
    configure(server, topic, {START: "by_duration:PT1H"})
    producer = Producer({"bootstrap.servers": server.kafka})
    producer.produce(topic, "ancient", partition=0, timestamp=1000)
    producer.flush(60)
    produce(server, topic, 1)

    assert member(ShareConsumer).start().take() == {1: 1}


@pytest.mark.parametrize("values", [{START: "soon"}, {START: "by_duration:P"}, {"share.x": 1}])
def test_a_bad_group_config_is_refused(server, name, values):
    assert configure(server, name, values) == Code.INVALID_CONFIG


def test_only_a_released_record_comes_again(holder, member):
    other = member(ShareConsumer).start()
    assert other.poll() == {}

    assert holder.acknowledge((0, 2, ACCEPT, RELEASE, REJECT)) == Code.NONE

    assert other.take() == {1: 2}
    assert eventually(lambda: holder.progress() == (1, 1))


def test_a_record_is_given_up_after_five_deliveries(holder):
    holder.acknowledge((0, 0, RELEASE), (1, 2, ACCEPT))

    for count in range(2, 6):
        assert holder.take() == {0: count}
        holder.acknowledge((0, 0, RELEASE))

    assert holder.poll() == {}


def test_a_fetch_carries_acknowledgements(holder):
    assert holder.poll(acks=[(0, 1, ACCEPT), (2, 2, RELEASE)], max_wait_ms=20_000) == {2: 2}


def test_a_waiting_fetch_is_answered_when_a_record_comes(server, topic, holder):
    holder.ask(max_wait_ms=50_000)

    produce(server, topic, 1)

    assert holder.acquired() == {3: 1}


def test_a_fetch_can_ask_for_an_exact_number_of_records(backlog, member):
    assert member(ShareConsumer).start().take(max_records=2, share_acquire_mode=1) == {0: 1, 1: 1}


@pytest.mark.parametrize("ending", [ShareConsumer.stop, ShareConsumer.close])
def test_what_a_member_holds_is_released_when_its_session_ends(holder, member, ending):
    holder.acknowledge((0, 0, ACCEPT))

    ending(holder)

    assert member(ShareConsumer).start().take() == {1: 2, 2: 2}


def test_a_member_can_answer_only_for_what_it_holds(holder, member):
    other = member(ShareConsumer).start()
    other.poll()

    assert other.acknowledge((0, 0, ACCEPT)) == Code.INVALID_RECORD_STATE
    assert holder.acknowledge((1, 1, ACCEPT)) == Code.NONE
    assert holder.acknowledge((0, 1, ACCEPT)) == Code.INVALID_RECORD_STATE
    assert holder.acknowledge((0, 0, RENEW), is_renew_ack=True) == Code.NONE
    assert holder.acknowledge((0, 0, ACCEPT)) == Code.NONE


@pytest.mark.parametrize(
    "acks",
    [
        [(2, 1, ACCEPT)],
        [(0, 0, 9)],
        [(0, 0)],
        [(0, 2, ACCEPT, ACCEPT)],
        [(1, 2, ACCEPT), (0, 0, ACCEPT)],
    ],
)
def test_a_malformed_acknowledgement_is_refused_whole(holder, acks):
    assert holder.acknowledge(*acks) == Code.INVALID_REQUEST
    assert holder.acknowledge((0, 2, ACCEPT)) == Code.NONE


def test_a_session_takes_its_epochs_in_order(holder, member):
    stranger = member(ShareConsumer).start()

    assert stranger.acknowledge(share_session_epoch=1) == Code.SHARE_SESSION_NOT_FOUND
    assert holder.acknowledge(share_session_epoch=0) == Code.INVALID_SHARE_SESSION_EPOCH
    assert holder.acknowledge(share_session_epoch=99) == Code.INVALID_SHARE_SESSION_EPOCH


@pytest.mark.own
def test_an_unknown_topic_is_reported_once_and_the_session_goes_on(server, topic, holder):
    unknown = ShareTopic(topic_id=b"?" * 16, partitions=[SharePartition(partition_index=0)])
    holder.ask(topics=[unknown], max_wait_ms=50_000)
    (reported,) = holder.receive().responses
    assert reported.partitions[0].error_code == Code.UNKNOWN_TOPIC_ID

    holder.ask(max_wait_ms=50_000)
    produce(server, topic, 1)

    assert holder.acquired() == {3: 1}


def test_an_empty_group_can_be_moved_and_made_to_forget(holder):
    holder.acknowledge((0, 2, ACCEPT))
    assert holder.move(1) == holder.forget() == holder.delete() == Code.NON_EMPTY_GROUP
    holder.stop()

    assert holder.move(1) == Code.NONE
    assert holder.progress()[0] == 1

    assert holder.forget() == Code.NONE
    assert holder.progress()[0] == -1
    assert holder.delete() == Code.NONE
    assert holder.listed() is None


def test_a_name_is_one_kind_of_group_at_a_time(topic, holder, member, outsider):
    assert holder.listed().group_type == "share"
    assert member(Classic).join().error_code == Code.INCONSISTENT_GROUP_PROTOCOL
    assert member(Subscriber).join(topic).error_code == Code.GROUP_ID_NOT_FOUND
    assert outsider.commit(topic, 1) == Code.GROUP_ID_NOT_FOUND


def test_a_group_with_offsets_cannot_become_a_share_group(topic, member, outsider):
    outsider.commit(topic, 1)

    assert member(ShareConsumer).join().error_code == Code.GROUP_ID_NOT_FOUND


@pytest.mark.own  # Apache Kafka's shortest lock is 15 seconds
def test_a_record_whose_lock_runs_out_goes_to_another_member(server, topic, backlog, member):
    configure(server, topic, {"share.record.lock.duration.ms": 1000})
    slow, other = member(ShareConsumer).start(), member(ShareConsumer).start()
    slow.take()

    assert other.take() == {0: 2, 1: 2, 2: 2}
    assert slow.acknowledge((0, 2, ACCEPT)) == Code.INVALID_RECORD_STATE


@pytest.mark.own  # Apache Kafka hands over aborted records too, for the client to skip
def test_aborted_records_are_never_delivered(server, topic, holder):
    producer = Producer({"bootstrap.servers": server.kafka, "transactional.id": topic})
    producer.init_transactions(60)
    for end in (producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(topic, "value", partition=0)
        producer.flush(60)
        end(60)

    assert holder.take() == {5: 1}


def twin_of(holder, member):
    """The same member of the group on another connection."""
    twin = member(ShareConsumer)
    twin.id, twin.assigned, twin.session = holder.id, holder.assigned, holder.session
    return twin


def test_a_session_goes_on_over_another_connection(holder, member):
    twin = twin_of(holder, member)

    assert twin.acknowledge((0, 1, ACCEPT), (2, 2, RELEASE)) == Code.NONE
    twin.close()

    holder.session = twin.session
    assert holder.take() == {2: 2}


def test_a_session_opened_again_elsewhere_keeps_its_records(holder, member):
    twin = twin_of(holder, member)
    twin.session = 0
    assert twin.poll() == {}

    assert twin.acknowledge((0, 0, ACCEPT)) == Code.NONE
    twin.close()

    assert member(ShareConsumer).start().take() == {1: 2, 2: 2}


@pytest.mark.own
def test_closing_a_session_elsewhere_answers_its_waiting_fetch_with_nothing(holder, member):
    holder.ask(max_wait_ms=600_000)
    twin = twin_of(holder, member)
    eventually(lambda: twin.acknowledge(share_session_epoch=holder.session) == Code.NONE)

    assert twin.acknowledge(share_session_epoch=-1) == Code.NONE

    assert holder.acquired() == {}
    assert member(ShareConsumer).start().take() == {0: 2, 1: 2, 2: 2}


def test_an_acknowledgement_of_what_the_group_has_left_behind_succeeds(holder):
    assert holder.acknowledge((0, 0, ACCEPT)) == Code.NONE

    assert holder.acknowledge((0, 0, ACCEPT)) == Code.NONE


def test_a_fetch_keeps_to_its_byte_limit(server, topic, member, outsider):
    configure(server, topic, {START: "earliest"})
    producer = Producer({"bootstrap.servers": server.kafka})
    for _ in range(4):
        producer.produce(topic, b"x" * 1000, partition=0)
        producer.flush(60)
    reader = member(ShareConsumer).start()

    assert reader.take(max_bytes=1500) == {0: 1}
    assert reader.poll(max_bytes=0) == {}
    assert reader.take(max_bytes=1) == {1: 1}
