"""What waits in queues stays in the store once the cache is full, and comes back whole."""

import random

import pytest

from broker.messages.message import DeliveryProperties
from tests.core.world import World

CACHE_BYTES = 1024 * 1024
LARGE = "x" * 200_000


@pytest.fixture
def world():
    return World(cache_bytes=CACHE_BYTES)


def fan_out(world, **policy):
    return [world.queue(f"q{number}", ["s"], **policy).name for number in range(40)]


@pytest.mark.parametrize("restart", [False, True])
def test_queues_with_no_consumer_do_not_each_hold_a_large_message(world, restart):
    names = fan_out(world)
    world.broadcast("s", LARGE, "small")
    if restart:
        world.restart()

    assert world.node.memory.ready_bytes < 2 * CACHE_BYTES
    assert all(world.drain(name) == [LARGE, "small"] for name in names)


def test_a_head_that_was_let_go_still_expires_on_time(world):
    fan_out(world)
    world.broadcast("s", LARGE, props=DeliveryProperties(ttl_ms=1000))
    world.restart()

    world.clock.advance(999)
    assert world.namespace.shard.discards["expired"] == 0
    world.clock.advance(1)
    assert world.namespace.shard.discards["expired"] == 40


def test_a_head_that_was_let_go_is_still_dropped_for_room(world):
    names = fan_out(world, max_messages=2)
    for body in (LARGE, LARGE + "2", "3"):
        world.broadcast("s", body)

    assert world.namespace.shard.discards["maxlen"] == 40
    assert all(world.drain(name) == [LARGE + "2", "3"] for name in names)


def test_many_large_retries_wait_without_their_messages(world):
    world.queue(redelivery_delay_ms=1000)
    bodies = [f"{number}{LARGE}" for number in range(100)]
    world.publish(*bodies)
    inbox = world.consume()
    for delivery in inbox:
        delivery.retry()
    waiting = inbox[0].cursor.ack_state.deliveries()
    assert sum(len(delivery.envelope.data) for delivery in waiting) < 5 * 1024 * 1024
    inbox.clear()

    world.clock.advance(1000)

    assert inbox.bodies == bodies
    assert {delivery.delivery_count for delivery in inbox} == {2}


@pytest.mark.parametrize("seed", range(4))
def test_order_holds_while_queues_compete_for_the_cache(world, seed):
    chance = random.Random(seed)
    expected = {name: [] for name in fan_out(world)[:12]}
    for step in range(300):
        name = chance.choice(list(expected))
        if chance.random() < 0.75:
            for part in range(chance.randint(1, 6)):
                body = f"{step}.{part}".ljust(chance.choice([10, 5000, 100_000]))
                world.offer(body, key=name, durable=chance.random() < 0.6)
                expected[name].append(body)
        else:
            inbox = world.consume(name, prefetch=chance.randint(1, 8))
            inbox.consumer.cancel()
            assert inbox.bodies == expected[name][: inbox.consumer.prefetch]
            for delivery in inbox[: chance.randint(0, 8)]:
                delivery.ack()
                expected[name].pop(0)
            inbox.consumer.close()
        if chance.random() < 0.5:
            world.clock.advance(chance.choice([0, 10]))

    assert {name: world.drain(name) for name in expected} == expected
