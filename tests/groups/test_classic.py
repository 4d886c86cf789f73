"""The classic protocol's timeouts, limits and restarts."""

import random
from contextlib import suppress

import pytest

from broker.errors import Occupied
from broker.groups.errors import FencedInstanceId, GroupError, RebalanceInProgress, UnknownMemberId
from broker.groups.membership import State
from tests.core.world import World
from tests.groups.members import REBALANCE_MS, SESSION_MS, Classic, commit, group


def stable(*members):
    """Bring new members into one generation, which the first leads."""
    for member in members:
        member.join()
    if len(members) > 1:
        members[0].join()
    for member in members:
        member.sync({each.id: each.id.encode() for each in members})
    return members


def beat_for(world, ms, *members):
    for _ in range(ms // 1000):
        for member in members:
            with suppress(RebalanceInProgress):
                member.heartbeat()
        world.clock.advance(1000)


def test_a_lone_member_is_answered_with_no_time_passing(world):
    lone = Classic(world).join()

    assert (lone.joined.generation, lone.joined.leader) == (1, lone.id)


def test_a_silent_member_is_removed_at_its_session_timeout(world):
    alive, silent = stable(Classic(world), Classic(world))

    beat_for(world, SESSION_MS - 1000, alive)
    assert group(world).state is State.STABLE
    beat_for(world, 1000, alive)

    assert list(group(world).members) == [alive.id]
    assert alive.join().generation == silent.generation + 1


def test_a_member_outlives_its_session_while_it_waits_for_a_slow_one(world):
    (slow,) = stable(Classic(world))
    waiting = Classic(world).join()

    beat_for(world, REBALANCE_MS - 1000, slow)
    assert waiting.joined is None
    beat_for(world, 1000, slow)

    assert waiting.joined.leader == waiting.id
    with pytest.raises(UnknownMemberId):
        slow.heartbeat()


def test_a_leader_that_never_syncs_is_removed(world):
    leader, follower = stable(Classic(world), Classic(world))
    leader.join()
    follower.join().sync()

    beat_for(world, REBALANCE_MS, leader)

    assert isinstance(follower.synced, RebalanceInProgress)
    assert list(group(world).members) == [follower.id]


def test_a_later_round_waits_for_an_invited_member_but_only_for_its_session(world):
    Classic(world).new_member_id()
    first = Classic(world).join()
    assert len(first.joined.members) == 1

    second = Classic(world).join()
    first.join()
    assert second.joined is None

    world.clock.advance(SESSION_MS)

    assert second.joined.generation == 2


def test_a_follower_that_only_lost_its_answer_starts_no_round(world):
    leader, follower = stable(Classic(world), Classic(world))

    assert follower.join().generation == leader.generation
    assert group(world).state is State.STABLE
    follower.protocols = ("range", "sticky")
    assert follower.join().joined is None


def test_the_protocol_is_the_favourite_of_most(world):
    members = [Classic(world, protocols=order) for order in ("ab", "cba", "ba")]

    assert stable(*members)[0].joined.protocol == "b"


def test_a_slow_static_member_keeps_its_place_through_a_round(world):
    static, other = stable(Classic(world, "pod"), Classic(world))
    other.protocols = ("range", "sticky")
    other.join()

    beat_for(world, REBALANCE_MS, static)

    assert other.joined.leader == other.id
    assert {member.id for member in other.joined.members} == {static.id, other.id}


def test_a_static_member_that_waits_is_fenced_by_its_successor(world):
    stable(Classic(world))
    old = Classic(world, "pod").join()

    Classic(world, "pod").join()

    assert isinstance(old.joined, FencedInstanceId)
    assert len(group(world).members) == 2


def test_a_full_group_refuses_one_more_and_names_the_setting():
    world = World(group_max_size=2)
    first, _ = stable(Classic(world), Classic(world))

    with pytest.raises(Occupied, match="group_max_size"):
        Classic(world).new_member_id()

    first.heartbeat()


def test_members_and_assignments_survive_a_crash_and_still_time_out(world):
    alive, _ = stable(Classic(world), Classic(world, "pod"))

    world.crash()

    assert alive.sync().synced == alive.id.encode()
    assert Classic(world, "pod").join().generation == alive.generation
    beat_for(world, SESSION_MS, alive)
    assert list(group(world).members) == [alive.id]


def test_an_emptied_group_counts_its_generations_on_after_a_crash(world):
    stable(Classic(world))[0].leave()

    world.crash()

    assert group(world).state is State.EMPTY
    assert Classic(world).join().generation == 3


@pytest.mark.parametrize("seed", range(20))
def test_whatever_members_do_each_is_answered_and_silence_empties_the_group(world, seed):
    chance = random.Random(seed)
    commit(world, 0)  # or the group would be swept away once empty
    members = [Classic(world, instance).join() for instance in (None, None, None, "a", "a", "b")]
    asked = dict.fromkeys(members, "joined")

    for _ in range(200):
        member = chance.choice(members)
        step = chance.choice(["join", "join", "sync", "sync", "heartbeat", "leave"])
        world.clock.advance(chance.choice([0, 0, 500, 6000]))
        if getattr(member, asked[member]) is not None:
            try:
                getattr(member, step)()
                asked[member] = {"join": "joined", "sync": "synced"}.get(step, asked[member])
            except GroupError as error:
                member.id = member.id if isinstance(error, RebalanceInProgress) else ""
                member.joined = member.synced = error
    world.clock.advance(4 * REBALANCE_MS)

    assert all(getattr(member, answer) is not None for member, answer in asked.items())
    assert group(world).state is State.EMPTY
