"""What a node does about a roster and about deleted namespaces, with no database behind it."""

import pytest

from broker.errors import Unavailable
from broker.messages.message import DeliveryProperties
from broker.node.hosting import LOAD_AGAIN_MS, TO_WIPE_KIND, WIPE_AGAIN_MS
from broker.node.loading import BULK, HeldClock
from broker.node.node import WATCH_MS, Node
from broker.queues.definition import QueueDefinition
from broker.shard import keys
from broker.shard.quotas import Limits
from broker.store.cluster import CATALOGUE, ClusterView, Member, NodeInfo, ShardAssignment
from broker.store.interface import StoreError
from broker.store.memory import MemoryShard
from broker.store.postgres.preload import Preload


class Registry:
    """Node 1 of two, holding all of these shards."""

    id = 1

    def __init__(self, shards):
        info = NodeInfo(link=("127.0.0.1", 1))
        members = {id: Member(id, f"node-{id}", info, True, 0) for id in (1, 2)}
        self.view = ClusterView(members, dict.fromkeys(shards, ShardAssignment(1, 1)), 0, 0, 1e12)
        self.released = []

    def watch(self, changed):
        self.changed = changed

    def show(self, info):
        self.info = info

    def release(self, shard, epoch):
        self.released.append((shard, epoch))


def test_a_shard_that_is_held_but_neither_served_nor_wanted_is_given_up(world):
    world.node.put_namespace(world.node.users.anonymous, "blue", Limits())
    blue, registry = world.node.known["blue"].shard, Registry(world.node.shards())
    world.node.close(lambda: None)
    world.clock.run()

    node = Node(world.settings, world.clock, world.store, registry)

    assert (list(node.namespaces), registry.released) == (["/"], [(blue, 1)])


def clustered(world, assignments):
    """The world's node, started again as one of two. The other is given no free shard."""
    registry = Registry([])
    members = registry.view.members
    members[2] = members[2]._replace(info=NodeInfo(draining=True))
    registry.view.shards.update(assignments)
    world.node.catalogue.close()
    for namespace in world.node.namespaces.values():
        namespace.shard.journal.close()
    world.clock.forget()
    world.node = Node(world.settings, world.clock, world.store, registry)
    world.clock.run()
    return world.node


def rows(world, shard):
    opened = world.store.open(shard)
    return len(opened.load(b"", b"\xff")) + len(opened.logs())


def doomed(world):
    return world.store.open(CATALOGUE).load(*keys.under(TO_WIPE_KIND))


@pytest.fixture
def blue(world):
    """The shard of a namespace that holds a message."""
    world.node.put_namespace(world.client.user, "blue", Limits())
    client = world.connect(namespace="blue")
    client.namespace.queues.create(client, "q", QueueDefinition())
    world.publish("kept", client=client)
    return client.namespace.shard_name


def delete_up_to_the_wipe(world):
    """The deletion is durable, and the commit that would wipe the shard is lost."""
    world.store.commits.hold()
    world.node.delete_namespace(world.client.user, "blue")
    world.clock.run()
    world.store.commits.step()
    world.clock.run()
    wipe = world.store.commits.held.pop()
    world.store.commits.release()
    return wipe


def test_a_new_namespace_is_served_in_a_cluster_only_once_its_record_stands(world):
    node = clustered(world, {})
    world.store.commits.hold()

    node.put_namespace(node.users.anonymous, "new", Limits())
    world.clock.advance(WATCH_MS)
    assert "new" not in node.namespaces
    world.store.commits.release()
    world.clock.advance(WATCH_MS)

    assert "new" in node.namespaces


def test_the_node_that_loses_the_race_to_make_a_namespace_never_opens_a_shard_for_it(world):
    node, served = clustered(world, {}), []
    node.on_serve = served.append
    world.store.commits.fail()

    node.put_namespace(node.users.anonymous, "new", Limits())
    world.clock.advance(2 * WATCH_MS)

    assert (served, list(node.known)) == ([], ["/"])


def test_a_deleted_namespace_leaves_nothing(world, blue):
    world.node.delete_namespace(world.client.user, "blue")
    world.clock.run()

    assert (rows(world, blue), doomed(world)) == (0, [])


def test_a_deletion_that_a_crash_cut_off_is_finished_at_the_next_start(world, blue):
    delete_up_to_the_wipe(world)
    assert rows(world, blue)

    world.crash()

    assert (rows(world, blue), doomed(world), list(world.node.known)) == (0, [], ["/"])


def test_another_node_finishes_the_deletion_once_the_first_has_lost_its_lease(world, blue):
    delete_up_to_the_wipe(world)
    node = clustered(world, {blue: ShardAssignment(2, 1)})
    assert rows(world, blue)

    node.cluster.registry.view.shards[blue] = ShardAssignment(None, 1)
    world.clock.advance(WATCH_MS)

    assert (rows(world, blue), doomed(world)) == (0, [])


def test_a_wipe_that_fails_is_tried_again(world, blue):
    wipe = delete_up_to_the_wipe(world)
    world.store.commits.fail()
    wipe()

    world.clock.advance(WIPE_AGAIN_MS + WATCH_MS)

    assert (rows(world, blue), doomed(world)) == (0, [])


def test_a_deletion_that_could_not_be_stored_wipes_nothing(world, blue):
    world.store.commits.hold()
    world.store.commits.fail()
    world.node.delete_namespace(world.client.user, "blue")
    world.clock.run()

    world.store.commits.held.pop(0)()  # the catalogue's; it is reloaded before the shard closes
    world.clock.advance(WATCH_MS)
    world.store.commits.release()
    world.clock.advance(WATCH_MS)

    assert world.node.namespaces["blue"].queues.by_name["q"].ready == 1


@pytest.fixture
def openings(world):
    """Makes the store remote. Each opening waits in this list, and ends when it is called."""
    waiting = []

    def open_soon(name, _bulk, done):
        waiting.append(lambda error=None: done(error or world.store.open(name)))

    world.store.open_soon = open_soon
    return waiting


def taking_over(world):
    """A running node that has just found the default namespace free."""
    node = clustered(world, {"default": ShardAssignment(2, 0)})
    node.cluster.show(link=("127.0.0.1", 1))
    node.cluster.registry.view.shards["default"] = ShardAssignment(None, 0)
    node.review()
    return node


@pytest.fixture
def slow_loads(world, monkeypatch):
    """Each look at stored keys takes a millisecond."""
    load = MemoryShard.load

    def slowly(shard, start, stop):
        world.clock.time += 1
        return load(shard, start, stop)

    monkeypatch.setattr(MemoryShard, "load", slowly)


def test_a_takeover_takes_many_turns_in_which_nothing_expires_or_is_served(
    world, openings, slow_loads
):
    for number in range(20):
        world.queue(f"q{number}", ttl_ms=60_000)
    world.publish("late", key="q0")
    node = taking_over(world)
    world.clock.time += 60_000
    commits, turns = world.store.commits.count, 0

    openings.pop()()
    while "/" not in node.namespaces:
        assert not node.ready and world.store.commits.count == commits
        with pytest.raises(Unavailable, match="being loaded"):
            world.connect()
        world.clock.turn()
        turns += 1
    world.clock.advance(WATCH_MS)

    assert turns > 4 and node.ready
    assert node.namespaces["/"].shard.discards["expired"] == 1


def test_a_load_is_given_up_when_another_node_takes_the_shard(world, openings, slow_loads):
    for number in range(20):
        world.queue(f"q{number}")
    node, commits = taking_over(world), world.store.commits.count
    openings.pop()()

    node.cluster.registry.view.shards["default"] = ShardAssignment(2, 1)
    world.clock.advance(WATCH_MS)

    assert (node.namespaces, world.store.commits.count, node.ready) == ({}, commits, True)


def test_a_read_that_fails_during_a_load_makes_it_start_again(world, openings, slow_loads):
    for number in range(20):
        world.topic(f"t{number}")
        world.queue(f"q{number}")
    node = taking_over(world)
    world.store.reads.fail()
    openings.pop()()
    world.clock.advance(WATCH_MS)
    assert not node.ready

    openings.pop()()
    world.clock.run()

    assert node.ready and len(node.namespaces["/"].queues.by_name) == 20


def test_an_opening_that_fails_is_tried_again_after_a_rest(world, openings):
    node = taking_over(world)
    openings.pop()(StoreError("away"))
    world.clock.advance(LOAD_AGAIN_MS - 1)
    assert (openings, node.ready) == ([], False)

    world.clock.advance(WATCH_MS + 1)
    openings.pop()()

    assert node.ready


def test_a_node_is_not_ready_until_a_failed_namespace_has_committed_again(world, openings):
    node = taking_over(world)
    world.store.commits.fail()
    openings.pop()()
    world.clock.advance(WATCH_MS)
    with pytest.raises(Unavailable, match=r"being reloaded: .+"):
        world.connect()

    world.store.commits.hold()
    openings.pop()()
    world.clock.run()
    assert "/" in node.namespaces and not node.ready
    world.store.commits.release()
    world.clock.run()
    assert node.ready


def test_loading_asks_for_no_key_that_is_not_fetched_ahead(world, monkeypatch):
    world.queue("q", ["a/>"], max_priority=2)
    world.topic()
    world.publish("later", props=DeliveryProperties(delay_ms=60_000))
    asked, load = [], MemoryShard.load
    monkeypatch.setattr(MemoryShard, "load", lambda *call: asked.append(call[1:]) or load(*call))

    world.crash()

    assert world.namespace.queues.by_name["q"].delayed == 1
    assert asked and [each for each in asked if Preload([], BULK).get(*each) is None] == []


def test_a_timer_that_fell_due_on_a_held_clock_can_still_be_cancelled(world):
    held, rung = HeldClock(world.clock), []
    timers = [held.after(1, lambda number=number: rung.append(number)) for number in range(2)]
    world.clock.advance(1)
    timers[0].cancel()
    assert rung == []

    held.release()
    world.clock.run()

    assert rung == [1]
