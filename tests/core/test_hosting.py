"""What a node does about a roster, with no database behind it."""

from time import monotonic

from broker.node import Node
from broker.quotas import Limits
from broker.store.roster import Card, Holding, Member, Roster


class Registry:
    """Node 1 of two, holding all of these shards."""

    id = 1

    def __init__(self, shards):
        card = Card(link=("127.0.0.1", 1))
        members = {id: Member(id, f"node-{id}", card, True, 0) for id in (1, 2)}
        self.roster = Roster(members, dict.fromkeys(shards, Holding(1, 1)), 0, 0, monotonic() + 1e6)
        self.released = []

    def watch(self, changed):
        self.changed = changed

    def show(self, card):
        self.card = card

    def release(self, shard, epoch):
        self.released.append((shard, epoch))


def test_a_shard_that_is_held_but_neither_served_nor_wanted_is_given_up(world):
    world.node.put_namespace(world.node.users.anonymous, "blue", Limits())
    blue, registry = world.node.known["blue"].shard, Registry(world.node.shards())
    world.node.close(lambda: None)
    world.clock.run()

    node = Node(world.settings, world.clock, world.store, registry)

    assert (list(node.namespaces), registry.released) == (["/"], [(blue, 1)])
