"""The consumer group protocol of KIP-848, heartbeat by heartbeat."""

import pytest

from compat.kafka.admin import create_topic
from compat.kafka.groups.members import Classic, Subscriber
from compat.waiting import eventually
from protocols.kafka.apis import groups_embedded
from protocols.kafka.codec import encode
from protocols.kafka.codes import Code
from protocols.kafka.schemas.groups import ConsumerProtocolAssignment


@pytest.fixture
def first(topic, member):
    """A member that holds all four partitions."""
    first = member(Subscriber)
    first.join(topic)
    first.await_partitions(4).confirm()
    return first


def test_a_partition_moves_only_once_its_holder_has_let_go(topic, first, member):
    second = member(Subscriber)
    second.join(topic)
    epoch = first.generation
    first.await_partitions(2)
    second.beat()
    assert (first.generation, second.partitions) == (epoch, [])
    assert first.details().group_state == "Reconciling"

    first.confirm()

    assert sorted(first.partitions + second.await_partitions(2).partitions) == [0, 1, 2, 3]
    assert first.generation == second.generation > epoch
    assert first.details().group_state == "Stable"


def test_the_partitions_of_a_member_that_leaves_go_to_the_rest(topic, first, member):
    second = member(Subscriber)
    second.join(topic)

    assert first.beat(member_epoch=-1).member_epoch == -1

    assert second.await_partitions(4).partitions == [0, 1, 2, 3]


def test_a_member_that_does_not_let_go_in_time_is_removed(topic, first, member):
    first.beat(rebalance_timeout_ms=200)
    second = member(Subscriber)
    second.join(topic)
    first.await_partitions(2)

    second.await_partitions(4)

    assert first.beat().error_code == Code.UNKNOWN_MEMBER_ID


def test_a_wrong_epoch_is_fenced_and_cannot_commit(topic, first):
    assert first.commit(topic, 1) == Code.NONE
    first.generation += 1

    assert first.beat().error_code == Code.FENCED_MEMBER_EPOCH
    assert first.commit(topic, 2) == Code.STALE_MEMBER_EPOCH
    assert first.join(topic).error_code == Code.NONE


def test_a_static_member_finds_its_partitions_waiting(topic, member):
    old, new = member(Subscriber, "pod-1"), member(Subscriber, "pod-1")
    old.join(topic)
    epoch = old.await_partitions(4).generation
    assert new.join(topic).error_code == Code.UNRELEASED_INSTANCE_ID

    old.beat(member_epoch=-2)
    new.join(topic)

    assert (new.partitions, new.generation) == ([0, 1, 2, 3], epoch)
    assert old.beat(member_epoch=epoch).error_code == Code.FENCED_INSTANCE_ID


def test_the_range_assignor_keeps_equal_partitions_together(server, topic, member):
    create_topic(server.kafka, f"{topic}-twin", partitions=4)
    members = [member(Subscriber), member(Subscriber)]
    for each in members:
        each.join(topic, f"{topic}-twin", server_assignor="range")

    eventually(lambda: all(each.confirm() and len(each.partitions) == 4 for each in members))

    assert sorted(each.partitions for each in members) == [[0, 0, 1, 1], [2, 2, 3, 3]]
    assert members[0].details().assignor_name == "range"


def test_a_regular_expression_matches_whole_names(server, topic, member):
    create_topic(server.kafka, f"{topic}-eu1", partitions=1)
    create_topic(server.kafka, f"{topic}-eu1-dead", partitions=8)
    lone = member(Subscriber)

    lone.join(subscribed_topic_regex=rf"{topic}(-[a-z]+\d)?")

    (described,) = lone.await_partitions(5).details().members
    names = {each.topic_name for each in described.assignment.topic_partitions}
    assert names == {topic, f"{topic}-eu1"}


def test_a_topic_made_later_is_assigned(server, name, member):
    lone = member(Subscriber)
    lone.join(name)

    create_topic(server.kafka, name, partitions=2)

    assert lone.await_partitions(2).partitions == [0, 1]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"subscribed_topic_regex": "a("}, Code.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": r"(a)\1"}, Code.INVALID_REGULAR_EXPRESSION),
        ({"server_assignor": "mine"}, Code.UNSUPPORTED_ASSIGNOR),
        ({"rebalance_timeout_ms": -1}, Code.INVALID_REQUEST),
        ({"topic_partitions": None}, Code.INVALID_REQUEST),
    ],
)
def test_a_bad_join_is_refused_with_the_reason_and_makes_no_group(member, fields, code):
    lone = member(Subscriber)

    refusal = lone.join(**fields)

    assert refusal.error_code == code
    assert refusal.error_message
    assert lone.listed() is None


def test_only_a_join_makes_a_group(member):
    assert member(Subscriber).beat(member_epoch=1).error_code == Code.GROUP_ID_NOT_FOUND


def test_an_empty_group_changes_protocol_and_keeps_its_offsets(topic, first, member):
    first.commit(topic, 6)
    assert first.describe().error_code == Code.GROUP_ID_NOT_FOUND
    first.beat(member_epoch=-1)

    classic = member(Classic).settle()
    assert (classic.listed().group_type, classic.fetch(topic).committed_offset) == ("classic", 6)
    classic.leave()
    first.join(topic)

    assert (first.listed().group_type, first.fetch(topic).committed_offset) == ("consumer", 6)


def test_a_classic_member_follows_in_a_consumer_group(topic, first, member):
    guest = member(Classic, topics=[topic])
    assert guest.join().leader == ""
    assert groups_embedded.assigned(guest.sync().assignment) == []

    first.await_partitions(2).confirm()
    guest.await_rebalance()
    guest.join()

    given = [index for _, index in groups_embedded.assigned(guest.sync().assignment)]
    assert sorted(given + first.partitions) == [0, 1, 2, 3]
    assert guest.heartbeat() == guest.commit(topic, 1) == Code.NONE
    assert sorted(each.member_type for each in first.details().members) == [0, 1]
    assert guest.leave() == Code.NONE
    first.await_partitions(4)


def test_a_classic_member_keeps_its_partitions_until_it_joins_the_upgraded_group(topic, member):
    guest, newcomer = member(Classic, topics=[topic]), member(Subscriber)
    guest.settle(groups_embedded.assignment([(topic, index) for index in range(4)]))

    newcomer.join(topic)

    guest.await_rebalance()
    assert (newcomer.beat().error_code, newcomer.partitions) == (Code.NONE, [])
    assert guest.commit(topic, 1) == Code.NONE
    guest.join()
    assert newcomer.await_partitions(2).listed().group_type == "consumer"


def test_a_group_whose_assignments_the_broker_could_not_make_stays_classic(topic, member):
    streams = ConsumerProtocolAssignment(assigned_partitions=[], user_data=b"tasks")
    classic = member(Classic, topics=[topic]).settle(bytes(2) + encode(streams, 0))

    refusal = member(Subscriber).join(topic)

    assert refusal.error_code == Code.GROUP_ID_NOT_FOUND
    assert "assignor" in refusal.error_message
    assert classic.heartbeat() == Code.NONE
