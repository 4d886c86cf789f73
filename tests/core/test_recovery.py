import random

import pytest

from broker.errors import Unavailable
from broker.shard import keys
from broker.shard.formats import FORMAT, FORMAT_KEY
from broker.store.interface import StoreError
from tests.core.world import World


def test_a_restart_keeps_the_durable_and_unacknowledged_only(world):
    world.queue()
    world.queue("transient", durable=False)
    world.publish(*"abcd")
    world.publish("e", durable=False)
    inbox = world.consume(prefetch=3)
    inbox.consumer.cancel()
    inbox[1].ack()
    world.restart()
    assert list(world.namespace.queues.by_name) == ["q"]
    inbox = world.consume()
    assert inbox.bodies == ["a", "c", "d"]
    assert [delivery.redelivered for delivery in inbox] == [True, True, False]


def test_after_a_crash_whatever_may_have_been_delivered_says_so(world):
    world.queue()
    world.publish("a")
    world.consume()
    world.crash()
    assert world.consume()[0].redelivered


@pytest.mark.parametrize("durable", [True, False])
def test_a_backlog_beyond_the_cache_lives_in_the_store(durable):
    world = World(cache_bytes=50_000)
    queue = world.queue(durable=durable)
    bodies = [f"{number:0100}" for number in range(5000)]
    world.publish(*bodies, durable=durable)
    assert len(queue.cursors[0].ahead) < 200
    assert world.drain() == bodies
    world.clock.advance(10)
    assert (queue.cursors[0].log.size, world.node.memory.ready_bytes) == (0, 0)


def test_one_stuck_message_does_not_pin_what_is_acknowledged_after_it(world):
    queue = world.queue()
    inbox = world.consume()
    for _ in range(20):
        world.publish(*["x" * 100] * 200)
    whole = queue.cursors[0].log.size
    for delivery in inbox[1:]:
        delivery.ack()
    world.clock.advance(10)
    assert queue.cursors[0].log.size <= whole / 20
    world.restart()
    assert len(world.drain()) == 1


def test_a_deleted_queue_leaves_nothing_in_the_store(world):
    world.queue("other")
    shard = world.namespace.shard.journal.store
    before = shard.load(b"", b"\xff")
    world.queue(subscriptions=["a"])
    world.publish("a", "b")
    world.publish("c", headers={"x-delay": "1000"})
    world.consume(prefetch=1)
    world.clock.advance(10)
    world.namespace.queues.delete(world.client, "q")
    world.clock.advance(10)
    assert (shard.load(b"", b"\xff"), shard.logs()) == (before, {})


def test_a_failed_commit_drops_clients_acknowledges_nothing_and_reloads(world):
    world.queue()
    world.publish("kept")
    dropped, confirmed = [], []
    world.connect(drop=dropped.append)
    world.store.commits.fail()
    world.offer("lost")
    world.namespace.shard.journal.when_durable(lambda: confirmed.append(True))
    world.clock.run()
    assert (confirmed, type(dropped[0]), world.node.ready) == ([], Unavailable, False)
    world.clock.advance(1000)
    assert world.node.ready
    assert world.node.namespaces["/"].queues.by_name["q"].ready == 1


def test_records_of_a_later_format_are_refused(world):
    world.namespace.shard.journal.put(FORMAT_KEY, keys.pack(FORMAT + 1))
    with pytest.raises(StoreError, match="upgrade Triwire"):
        world.restart()


@pytest.mark.parametrize("seed", range(40))
def test_a_queue_agrees_with_a_list_through_any_history(seed):
    """Publishes, deliveries, answers, slow commits and restarts, with a cache of a few messages."""
    dice = random.Random(seed)
    world = World(cache_bytes=dice.choice([0, 2000, 10**6]))
    world.queue()
    model, held = {}, []  # the unsettled, in order: whether each is durable
    for step in range(150):
        move = dice.random()
        if move < 0.45:
            for part in range(dice.choice([1, 1, 30])):
                model[f"{step}.{part}"] = durable = dice.random() < 0.5
                world.offer(f"{step}.{part}", durable=durable)
        elif move < 0.6:
            world.store.commits.hold()
            world.store.commits.step()
            world.clock.advance(dice.choice([0, 10]))
        elif move < 0.75:
            world.store.commits.release()
            count = dice.randint(1, 40)
            out = {delivery.received.body.decode() for delivery in held}
            inbox = world.consume(prefetch=count)
            inbox.consumer.cancel()
            assert inbox.bodies == [body for body in model if body not in out][:count]
            held += inbox
        elif move < 0.96:
            dice.shuffle(held)
            for delivery in [held.pop() for _ in held[:25]]:
                if dice.random() < 0.7:
                    assert delivery.ack()
                    del model[delivery.received.body.decode()]
                else:
                    assert delivery.retry()
        else:
            world.store.commits.release()
            world.clock.advance(10)
            dice.choice([world.restart, world.crash])()
            model, held = {body: True for body, durable in model.items() if durable}, []
        assert world.namespace.queues.by_name["q"].ready == len(model) - len(held)
