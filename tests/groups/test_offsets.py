"""Offsets: expiry, transactions, lag and reset."""

import pytest

from broker.errors import NotFound
from broker.groups.coordinator import SWEEP_MS
from broker.groups.errors import NonEmptyGroup
from broker.groups.group import Lag
from broker.settings.declaration import HOUR
from tests.groups.members import RETENTION_MS, Classic, Modern, commit, committed, group


def end(world, producer, outcome):
    world.namespace.groups.end_transaction(producer, outcome)
    world.clock.run()


def test_an_offset_expires_after_the_retention_and_takes_its_group_along(world):
    commit(world, 5)
    world.clock.advance(RETENTION_MS - SWEEP_MS)
    world.crash()
    assert committed(world) == 5

    world.clock.advance(2 * SWEEP_MS)
    world.crash()

    assert "g" not in world.namespace.groups


def test_retention_counts_from_when_the_last_member_left(world):
    commit(world, 5)
    world.clock.advance(RETENTION_MS - HOUR)
    Classic(world).join().sync().leave()
    world.crash()

    world.clock.advance(RETENTION_MS - HOUR)
    assert committed(world) == 5
    world.clock.advance(2 * HOUR)
    assert committed(world) is None


def test_a_live_group_loses_only_the_offsets_of_topics_it_no_longer_reads(world):
    world.topic("old")
    commit(world, 1)
    commit(world, 2, topic="old")
    configs = {"consumer.session.timeout.ms": str(HOUR)}
    world.namespace.groups.configs.configure(world.client, "g", configs)
    member = Modern(world, "m").join("t")

    for _ in range(7):
        world.clock.advance(HOUR // 2)
        member.heartbeat()

    assert (committed(world), committed(world, "old")) == (1, None)


@pytest.mark.parametrize(("outcome", "offset"), [(True, 9), (False, 1)])
def test_a_transactions_offset_waits_through_a_crash_for_its_end(world, outcome, offset):
    commit(world, 1)
    commit(world, 9, producer=7)
    world.crash()
    assert (committed(world), group(world).offsets.unstable(("t", 0))) == (1, True)

    end(world, 7, outcome)
    world.crash()

    assert (committed(world), group(world).offsets.unstable(("t", 0))) == (offset, False)


@pytest.mark.parametrize("order", [(8, 7), (7, 8)])
def test_of_two_transactions_the_later_offset_stands_whichever_ends_first(world, order):
    commit(world, 1, producer=8)
    commit(world, 2, producer=7)
    world.crash()

    for producer in order:
        end(world, producer, True)

    assert committed(world) == 2


def test_a_transaction_does_not_bring_a_deleted_group_back(world):
    commit(world, 9, producer=7)
    world.namespace.groups.delete(world.client, "g")

    end(world, 7, True)
    world.crash()

    assert "g" not in world.namespace.groups


def test_offsets_of_a_deleted_topic_do_not_pass_to_its_namesake(world):
    commit(world, 1)
    commit(world, 9, producer=7)

    world.namespace.topics.delete(world.client, "t")
    world.topic("t")
    end(world, 7, True)
    world.crash()

    assert committed(world) is None


def test_lag_is_what_lies_past_the_offset(world):
    world.topic("one")
    world.broadcast("one", "a", "b", "c")

    world.namespace.groups.reset(world.client, "g", "one", {0: 1})

    assert world.namespace.groups.lag(world.client, "g") == [Lag("one", 0, 1, 3, 2)]


def test_a_reset_is_refused_whole(world):
    commit(world, 1)

    with pytest.raises(NotFound):
        world.namespace.groups.reset(world.client, "g", "t", {0: 5, 4: 5})
    Classic(world).join()
    with pytest.raises(NonEmptyGroup):
        world.namespace.groups.reset(world.client, "g", "t", {0: 5})

    assert committed(world) == 1
