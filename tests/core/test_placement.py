from broker.node.cluster import Cluster, place
from broker.store.cluster import ClusterView, Member, NodeInfo, ShardAssignment

SERVING = NodeInfo(link=("127.0.0.1", 1))


def view(owners, *, draining=(), dead=()):
    members = {
        id: Member(
            id,
            f"node-{id}",
            NodeInfo(SERVING.link, draining=id in draining),
            id not in dead,
            61_000 if id in dead else 0,
        )
        for id in (1, 2, 3)
    }
    return ClusterView(
        members, {shard: ShardAssignment(owner, 1) for shard, owner in owners.items()}, 0, 0, 0
    )


def test_free_shards_go_to_the_nodes_with_the_fewest():
    assert place(view({"a": 1, "b": None}), "abc") == {"a": 1, "b": 2, "c": 3}


def test_a_draining_or_dead_node_is_given_nothing():
    assert place(view({}, draining=[1], dead=[2]), "ab") == {"a": 3, "b": 3}


def test_one_shard_at_a_time_leaves_the_busiest_node():
    assert place(view(dict.fromkeys("abc", 1)), "abc") == {"a": 1, "b": 1, "c": None}


def test_nothing_moves_while_the_nodes_are_as_even_as_can_be():
    owners = {"a": 3, "b": 3, "c": 1, "d": 2}
    assert place(view(owners), "abcd") == owners


def test_a_node_silent_for_over_a_minute_is_missing(world):
    class Registry:
        id = 1

    Registry.view = view({}, dead=[2])
    assert [each.name for each in Cluster(Registry(), world.clock).missing()] == ["node-2"]
