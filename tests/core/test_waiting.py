"""Whoever waits for a commit or for the cluster is told how the wait ended."""

from types import SimpleNamespace

import pytest

from broker.errors import Unavailable
from broker.node.cluster import SPREAD_MS, TAKEOVER_MS, BarrierTimeout, Cluster
from broker.store import ClusterView, Member, NodeInfo, ShardAssignment


def test_a_commit_that_succeeds_is_reported_once(world):
    journal, outcomes = world.namespace.shard.journal, []
    journal.put(b"key", b"value")
    journal.when_ended(outcomes.append)
    world.clock.run()

    journal.close()
    world.clock.run()

    assert outcomes == [None]


def test_a_journal_that_closes_tells_those_who_wait_and_those_who_come_later(world):
    journal, outcomes = world.namespace.shard.journal, []
    journal.put(b"key", b"value")
    journal.when_ended(outcomes.append)

    journal.close()
    world.clock.run()
    journal.when_ended(outcomes.append)

    assert list(map(type, outcomes)) == [Unavailable, Unavailable]


def view(asked_at, caught_up):
    info = NodeInfo(link=("127.0.0.1", 1), catalogue_version=int(caught_up))
    members = {2: Member(2, "other", info, True, 0)}
    return ClusterView(members, {"a": ShardAssignment(2, 1, not caught_up)}, 1, asked_at, 1e12)


@pytest.mark.parametrize("barrier, limit_ms", [("spread", SPREAD_MS), ("served", TAKEOVER_MS)])
@pytest.mark.parametrize("asked_at, caught_up", [(11, True), (11, False), (9, True)])
def test_a_barrier_fails_unless_a_later_view_meets_it(
    world, barrier, limit_ms, asked_at, caught_up
):
    registry = SimpleNamespace(id=1, view=view(0, False), now=lambda: 10, show=lambda info: None)
    cluster, outcomes = Cluster(registry, world.clock), []
    getattr(cluster, f"when_{barrier}")(["a"], outcomes.append)
    world.clock.advance(limit_ms - 1)
    assert outcomes == []

    cluster.view = view(asked_at, caught_up)
    world.clock.advance(1000)

    expected = type(None) if caught_up and asked_at > 10 else BarrierTimeout
    assert list(map(type, outcomes)) == [expected]
