"""What a shared group's backlog counts, and what the quota of groups on a topic does."""

import pytest

from broker.errors import LimitReached
from broker.groups.membership import MemberIdentity
from broker.groups.records import Commit
from broker.shard.quotas import Limits
from broker.shared_groups.group import GroupDefinition
from tests.topics.logs import Logs


@pytest.fixture
def world():
    world = Logs()
    world.topic()
    return world


def share(world, name="g"):
    topic = world.partition().topic
    group = world.namespace.shared_groups.create(world.client, topic, name, GroupDefinition())
    world.clock.run()
    return group


def commit(world, group, *topics):
    commits = [Commit(topic, 0, 0) for topic in topics]
    errors = world.namespace.groups.commit(world.client, group, MemberIdentity(), commits)
    return [error and type(error) for error in errors]


def test_the_backlog_of_an_idle_group_leaves_out_markers_and_aborted_records(world):
    group, producer = share(world), world.begin()

    producer.send("gone", "too").end(False)
    assert group.backlog == 0
    for body in "abc":
        producer.send(body).end(True)
        producer.send("gone").end(False)
    assert group.backlog == 3

    assert world.drain(group.reader()) == list("abc")
    assert group.backlog == 0


def test_it_leaves_them_out_after_a_restart_too(world):
    share(world)
    producer = world.begin()
    for _ in range(3):
        producer.send(*["a"] * 400).end(True)

    world.restart()

    assert world.namespace.shared_groups.named("g")[0].backlog == 1200


def test_an_idle_group_reads_nothing_of_a_topic_without_transactions(world):
    group = share(world)

    world.produce("a", "b")

    assert (group.backlog, group.reader().ready) == (2, 0)


def test_an_idle_group_comes_to_rest_when_reading_ahead_fills_the_cache():
    world = Logs(cache_bytes=200_000)
    world.topic()
    world.begin().send(*["x" * 100] * 1000).end(True)
    topic = world.partition().topic

    group = world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())
    group.reader().wake()

    assert not all(world.clock.turn() for _ in range(100))
    assert len(world.drain(group.reader())) == 1000


def test_groups_of_both_kinds_count_towards_a_topics_quota(world):
    world.topic("other")
    world.node.put_namespace(world.client.user, "/", Limits(max_groups_per_topic=2))
    share(world, "first")
    assert commit(world, "second", "t") == [None]

    assert commit(world, "third", "t", "other") == [LimitReached, None]
    with pytest.raises(LimitReached, match="max_groups_per_topic of 2"):
        share(world, "fourth")
    with pytest.raises(LimitReached):
        world.namespace.groups.reset(world.client, "fifth", "t", {0: 0})
    assert commit(world, "second", "t") == [None]

    world.namespace.groups.delete(world.client, "second")
    assert commit(world, "third", "t") == [None]
