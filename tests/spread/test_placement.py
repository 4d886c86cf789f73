"""Which shard a partition is on, and which node a shard."""

from collections import Counter

import pytest

from broker.errors import Invalid
from broker.node.cluster import place_partition_shards
from broker.shard.quotas import Limits
from broker.topics.config import TopicConfig
from tests.core.test_hosting import rows
from tests.core.test_placement import view
from tests.core.world import World


def set_shards(world, count, namespace="/"):
    world.node.put_namespace(world.client.user, namespace, Limits(partition_shards=count))
    world.clock.run()


def change(world, topic, count=None, config=None):
    config = TopicConfig(config or {}, world.settings)
    world.namespace.topics.change(world.client, topic, count or len(topic.partitions), config)
    world.clock.run()


def test_by_default_nothing_is_spread():
    world = World()

    assert (world.topic().placement, world.node.spreading) == ("home", None)
    with pytest.raises(Invalid, match="no partition shards"):
        world.topic("other", config={"placement": "spread"})


def test_a_topics_partitions_are_even_over_the_shards(world):
    assert sorted(Counter(world.topic(partitions=7).shards).values()) == [2, 2, 3]


def test_small_topics_take_turns_at_the_shards(world):
    assert sorted(world.topic(name).shards for name in "abc") == [[0], [1], [2]]


def test_a_topic_can_ask_to_stay_at_home(world):
    topic = world.topic(config={"placement": "home"})

    change(world, topic, 2)
    world.restart()

    assert world.namespace.topics.find("t").placement == "home"


@pytest.mark.parametrize(("before", "after"), [("home", "spread"), ("spread", "home")])
def test_a_placement_cannot_change(world, before, after):
    topic = world.topic(config={"placement": before})

    with pytest.raises(Invalid, match="cannot change"):
        change(world, topic, config={"placement": after})


def test_more_shards_move_nothing_and_take_the_new_partitions():
    world = World()
    old = world.topic("old")
    set_shards(world, 1)
    topic = world.topic(partitions=2)

    set_shards(world, 2)
    change(world, topic, 4)

    assert (old.shards, topic.shards) == ([], [0, 0, 1, 1])


@pytest.mark.parametrize("count", [2, 0, 257])
def test_the_number_of_shards_cannot_fall_or_pass_its_limit(world, count):
    with pytest.raises(Invalid, match="from 3 to 256"):
        set_shards(world, count)


def test_a_lower_setting_takes_no_shard_away_and_a_higher_one_adds_some(world):
    set_shards(world, 0, "own")
    world.topic(partitions=3)
    world.produce("kept")

    for setting, expected in (0, 3), (5, 5):
        world.settings = type(world.settings)(partition_shards=setting)
        world.restart()
        assert [world.node.known[name].shard_count for name in ("/", "own")] == [expected, 0]
    assert world.partition().log.end == 1


def test_a_deleted_namespace_leaves_nothing_on_its_partition_shards(world):
    set_shards(world, 2, "blue")
    client = world.connect(namespace="blue")
    client.namespace.topics.create(client, "t", 2, TopicConfig({}, world.settings))
    world.broadcast("t", "gone", client=client)
    shards = world.node.known["blue"].partition_shard_names()
    assert all(rows(world, each) for each in shards)

    world.node.delete_namespace(world.client.user, "blue")
    world.clock.advance(1000)

    assert [rows(world, each) for each in shards] == [0, 0]


def test_a_deleted_topic_leaves_nothing_on_any_shard(world):
    shards = world.node.shards()
    world.topic("first", 3)
    before = [rows(world, each) for each in shards[1:]]
    world.topic(partitions=3)
    world.produce("gone")

    world.namespace.topics.delete(world.client, "t")
    world.clock.advance(1000)

    assert [rows(world, each) for each in shards[1:]] == before
    assert len(world.keys("marks")) <= 3


def test_the_node_with_the_home_shard_is_the_last_to_get_a_partition_shard():
    places = place_partition_shards(view({"home": 1}), "home", "abcde")

    assert Counter(places.values()) == {1: 1, 2: 2, 3: 2}


def test_a_diskless_topic_needs_an_object_store(world):
    with pytest.raises(Invalid, match="no object_store"):
        world.topic(config={"diskless.enable": "true"})


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"placement": "home"}, "only for a spread topic"),
        ({"cleanup.policy": "compact"}, "compacted"),
        ({"remote.storage.enable": "false"}, "may not move"),
    ],
)
def test_a_diskless_topic_is_spread_and_can_move_its_records(config, why):
    world = World(partition_shards=1, object_store="file:///unused")

    with pytest.raises(Invalid, match=why):
        world.topic(config={"diskless.enable": "true", **config})
