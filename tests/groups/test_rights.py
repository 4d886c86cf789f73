"""Whose a group is, and what its members may read."""

import pytest

from broker.errors import Denied
from broker.groups.share import ShareMembership
from broker.groups.share_consumer import FetchLimit, ShareConsumer
from broker.shared_groups.group import GroupDefinition
from tests.groups.members import Classic, Modern, commit, committed, group, user

ATTEMPTS = {
    "join": lambda world, client: Classic(world, client=client).join(),
    "subscribe": lambda world, client: Modern(world, "m", client=client).join("t"),
    "share": lambda world, client: ShareConsumer(world.namespace.groups, client, "g", "m"),
    "commit": lambda world, client: commit(world, 9, client=client),
    "lag": lambda world, client: world.namespace.groups.lag(client, "g"),
    "reset": lambda world, client: world.namespace.groups.reset(client, "g", "t", {0: 9}),
    "delete": lambda world, client: world.namespace.groups.delete(client, "g"),
    "delete offsets": lambda world, client: world.namespace.groups.delete_offsets(client, "g", "t"),
    "configure": lambda world, client: world.namespace.groups.configs.configure(client, "g", {}),
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_another_reader_of_the_topic_cannot_touch_a_group(world, attempt):
    commit(world, 1, client=user(world, "alice", read=["t"]))
    world.crash()

    with pytest.raises(Denied):
        ATTEMPTS[attempt](world, user(world, "bob", read=[">"]))

    assert (committed(world), group(world).members) == (1, {})


def test_a_group_is_listed_for_its_maker_and_for_those_who_manage_its_name(world):
    clients = [
        user(world, "alice", read=["t"]),
        user(world, "operator", manage=["g"]),
        user(world, "bob", read=[">"]),
    ]
    commit(world, 1, client=clients[0])

    assert [len(world.namespace.groups.visible(client)) for client in clients] == [1, 1, 0]


def test_configs_hold_a_name_for_the_user_who_set_them(world):
    configs = {"share.auto.offset.reset": "earliest"}
    world.namespace.groups.configs.configure(user(world, "alice", read=["t"]), "g", configs)

    with pytest.raises(Denied):
        commit(world, 1, client=user(world, "bob", read=["t"]))


def test_an_operators_configs_leave_the_name_to_its_first_user(world):
    configs = {"share.auto.offset.reset": "earliest"}
    world.namespace.groups.configs.configure(user(world, "operator", manage=[">"]), "g", configs)

    commit(world, 1, client=user(world, "alice", read=["t"]))

    assert group(world).owner == "alice"


def test_a_group_made_over_rest_stays_its_makers_when_kafka_members_come(world):
    alice, bob = user(world, "alice", read=["t"]), user(world, "bob", read=[">"])
    world.namespace.shared_groups.create(
        alice, world.namespace.topics.find("t"), "g", GroupDefinition()
    )
    world.topic("u")

    with pytest.raises(Denied):
        Modern(world, "m", kind=ShareMembership, client=bob).join("u")
    Modern(world, "m", kind=ShareMembership).join("t")

    assert group(world).owner == "alice"


def test_an_offset_needs_the_right_to_read_its_topic(world):
    assert isinstance(commit(world, 1, client=user(world, "alice", write=["t"])), Denied)
    assert "g" not in world.namespace.groups


def test_a_named_topic_needs_the_right_to_read_it(world):
    with pytest.raises(Denied):
        Modern(world, "m", client=user(world, "alice", read=["u"])).join("t")

    assert "g" not in world.namespace.groups


def test_a_regex_matches_only_what_the_member_may_read_now(world):
    world.topic("u", 1)
    member = Modern(world, "m", client=user(world, "alice", read=["u"])).join(regex=".*")
    assert member.partitions == [0]

    member.client = user(world, "alice", read=["other"])

    assert member.heartbeat().partitions == []


def test_a_share_member_stops_getting_messages_when_its_right_is_revoked(world):
    alice = user(world, "alice", read=["t"])
    Modern(world, "m", kind=ShareMembership, client=alice).join("t")
    share_consumer, partition = (
        ShareConsumer(world.namespace.groups, alice, "g", "m"),
        world.namespace.topics.find("t").partition(0),
    )
    share_consumer.acquire(partition, FetchLimit(1, 1))

    alice.become(user(world, "alice").user)

    with pytest.raises(Denied):
        share_consumer.acquire(partition, FetchLimit(1, 1))
