"""Consumer groups: reconciliation, timeouts, changing topics and restarts."""

import random

import pytest

from broker.groups.errors import FencedMemberEpoch, UnknownMemberId
from broker.groups.membership import State
from broker.groups.modern import LEAVING, STATIC_LEAVING
from tests.groups.members import Modern, group


@pytest.fixture
def first(world):
    return Modern(world, "first").join("t")


def test_a_lone_member_has_its_partitions_in_the_first_answer(world, first):
    assert (first.epoch, first.partitions) == (1, [0, 1, 2, 3])
    assert group(world).state is State.STABLE


def test_a_steady_heartbeat_writes_nothing(world, first):
    before = world.namespace.shard.journal.mark()

    first.heartbeat().confirm()

    assert world.namespace.shard.journal.mark() == before


def test_a_silent_member_loses_its_partitions_at_the_groups_session_timeout(world, first):
    world.namespace.groups.configs.configure(
        world.client, "g", {"consumer.session.timeout.ms": "7000"}
    )
    first.heartbeat()
    world.clock.advance(6999)
    second = Modern(world, "second").join("t")
    assert second.partitions == []

    world.clock.advance(1)

    assert second.heartbeat().partitions == [0, 1, 2, 3]


def test_a_member_that_missed_its_new_epoch_is_told_again(world, first):
    Modern(world, "second").join("t")
    old = first.heartbeat().epoch
    held = first.confirm().assigned

    assert first.heartbeat(epoch=old, owned=held).epoch == old + 1
    with pytest.raises(FencedMemberEpoch):
        first.heartbeat(epoch=old, owned=held | {(b"other", 0)})


def test_a_member_gives_up_a_topic_that_it_no_longer_names(world, first):
    world.topic("u", 1)

    assert first.heartbeat(names=frozenset("u")).partitions == []
    assert first.confirm().partitions == [0]


def test_new_partitions_are_assigned(world, first):
    topic = world.namespace.topics.find("t")

    world.namespace.topics.change(world.client, topic, 6, topic.config)

    assert first.heartbeat().partitions == [0, 1, 2, 3, 4, 5]


def test_a_topic_made_again_is_another_topic(world, first):
    world.namespace.topics.delete(world.client, "t")
    again = world.topic("t", 1)

    assert first.heartbeat().assigned == frozenset()
    assert first.confirm().assigned == {(again.uuid, 0)}


def test_a_regex_follows_topics_as_they_come_and_go(world):
    lone = Modern(world, "lone").join(regex="log-.*")
    world.topic("log-a", 2)
    assert lone.heartbeat().partitions == [0, 1]

    world.namespace.topics.delete(world.client, "log-a")

    assert lone.heartbeat().partitions == []
    assert group(world).membership.topics() == frozenset()


def test_an_absent_static_members_partitions_wait_only_for_its_session(world):
    static = Modern(world, "static", "pod").join("t")
    static.heartbeat(epoch=STATIC_LEAVING)
    world.clock.advance(40_000)
    other = Modern(world, "other").join("t")
    assert other.heartbeat().partitions == []

    world.clock.advance(5000)

    assert other.heartbeat().partitions == [0, 1, 2, 3]


def test_a_partition_being_revoked_stays_held_through_a_crash(world, first):
    second = Modern(world, "second").join("t")
    first.heartbeat()

    world.crash()

    assert second.heartbeat().partitions == []
    world.clock.advance(5000)
    assert second.heartbeat().partitions == [0, 1, 2, 3]
    with pytest.raises(UnknownMemberId):
        first.confirm()


def test_a_regex_is_matched_again_after_a_crash(world):
    lone = Modern(world, "lone").join(regex="[tu]")
    world.crash()
    assert lone.heartbeat().epoch == 1

    world.topic("u", 1)

    assert lone.heartbeat().partitions == [0, 0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_no_partition_ever_has_two_readers_and_in_the_end_each_has_one(world, seed):
    chance = random.Random(seed)
    world.topic("u", 7)
    reading = {}  # by member: what it was given and has not yet said that it let go

    for turn in range(150):
        step = chance.choice(["join", "leave", "crash", "topics"] + ["beat", "confirm"] * 4)
        member = chance.choice(list(reading)) if reading else None
        if step == "crash":
            world.crash()
        elif step == "join" or member is None:
            member = Modern(world, f"m{turn}").join("t", "u")
            reading[member] = member.assigned
        elif step == "leave":
            del reading[member.heartbeat(epoch=LEAVING)]
        elif step == "confirm":
            reading[member] = member.assigned | member.confirm().assigned
        else:
            names = frozenset(chance.choice(["t", "tu"])) if step == "topics" else None
            reading[member] |= member.heartbeat(names=names).assigned
        assert sum(map(len, reading.values())) == len(frozenset().union(*reading.values()))
    members = [*reading, Modern(world, "last").join("t", "u")]
    for member in members * 4:
        member.confirm()

    assert group(world).state is State.STABLE
    assert sum(len(member.assigned) for member in members) == 11
