"""Bodies that leave memory and come back are never missing, out of order or all there at once."""

import random

import pytest

from broker.delivery.consumer import Consumer
from broker.queues.browse import Browse
from tests.core.world import World

CACHE_BYTES = 100_000
BODIES = [f"{number:<50000}" for number in range(60)]


@pytest.fixture
def world():
    return World(cache_bytes=CACHE_BYTES)


def numbers(bodies):
    return [int(body) for body in bodies]


def test_a_message_that_is_taken_and_not_yet_sent_keeps_its_body(world):
    queue = world.queue()
    world.publish(*BODIES)
    inbox = world.consume()
    inbox.consumer.cancel()
    puller = Consumer(world.client, "puller")
    queue.attach(puller)
    inbox[50].retry()
    queue.take(puller, 1)
    world.clock.run()
    (taken,) = queue.take(puller, 1)

    inbox[20].retry()
    queue.take(puller, 1)
    world.clock.run()

    assert taken.message().body.split() == [b"50"]


def test_a_message_that_is_browsed_keeps_its_body_though_it_is_then_delivered(world):
    queue = world.queue()
    world.publish(*BODIES)
    inbox, seen = world.consume(prefetch=30), []
    Browse(world.client, queue, 3, seen.extend).start(0, 30)
    world.clock.run()

    inbox.consumer.prefetch = 0
    inbox.consumer.wake()
    world.clock.run()

    assert numbers(each.item.message().body for each in seen) == [30, 31, 32]


def test_retries_that_are_kept_for_a_consumer_come_in_order(world):
    world.queue(redeliver_to="same")
    world.publish(*BODIES)
    inbox = world.consume()
    for delivery in inbox[:20]:
        delivery.ack()
    world.publish("60")

    for delivery in inbox[-2:]:
        delivery.retry()
    world.clock.run()

    assert numbers(inbox.bodies[61:]) == [59, 60]


def test_retries_that_are_kept_for_a_busy_consumer_stay_in_the_store(world):
    world.queue(redeliver_to="same")
    world.publish(*BODIES)
    inbox = world.consume()
    inbox.consumer.prefetch = 1

    for delivery in inbox[1:]:
        delivery.retry()
    world.clock.run()

    assert world.node.memory.unsettled.size < 8 * CACHE_BYTES
    inbox.consumer.prefetch = 0
    inbox.consumer.wake()
    world.clock.run()
    assert numbers(inbox.bodies[60:]) == list(range(1, 60))


def test_reading_dead_letters_back_leaves_their_neighbours_in_the_store(world):
    world.queue(dead_message_queue="dead", respect_dmq_eligible=False)
    world.publish(*BODIES)
    inbox = world.consume()
    inbox.consumer.cancel()

    for delivery in inbox:
        delivery.retry() if delivery.offset % 4 else delivery.reject()
    world.clock.run()

    assert world.node.memory.unsettled.size < 10 * CACHE_BYTES
    assert numbers(world.drain("dead")) == list(range(0, 60, 4))


@pytest.mark.parametrize("seed", range(6))
def test_whatever_consumers_do_each_message_ends_once_and_memory_is_given_back(seed):
    chance, world = random.Random(seed), World(cache_bytes=CACHE_BYTES >> seed % 3 * 2)
    queue = world.queue(
        dead_message_queue="dead",
        respect_dmq_eligible=False,
        redeliver_to=chance.choice(["any", "same"]),
        access=chance.choice(["exclusive", "non-exclusive"]),
        redelivery_delay_ms=chance.choice([0, 50]),
        max_redeliveries=chance.choice([None, 2]),
        ttl_ms=chance.choice([None, 500]),
        max_messages=chance.choice([None, 20]),
    )
    inboxes, acked, sent = [], [], 0
    for _ in range(300):
        held = [each for inbox in inboxes for each in inbox if each.held]
        step = chance.choices(range(8), [6, 1, 1, 3, 4, 2, 4, 1])[0]
        if step == 0:
            for _ in range(chance.choice([1, 4])):
                size = chance.choice([10, 10_000, 40_000, 300_000])
                world.offer(f"{sent:<{size}}", durable=chance.random() < 0.5)
                sent += 1
        elif step == 1:
            inboxes.append(world.consume(prefetch=chance.choice([0, 1, 10])))
        elif step == 2 and inboxes:
            inboxes.pop(chance.randrange(len(inboxes))).consumer.close()
        elif step == 3 and held:
            delivery = chance.choice(held)
            acked += [delivery.received.body] * delivery.ack()
        elif step in (4, 5):
            for delivery in chance.sample(held, min(len(held), 3)):
                delivery.retry() if step == 4 else delivery.reject()
        elif step == 6:
            world.clock.advance(chance.choice([0, 20, 150]))
        elif step == 7:
            chance.choice([world.store.reads.hold, world.store.reads.release])()
        assert all(each.received.body for inbox in inboxes for each in inbox)
    world.store.reads.release()
    for inbox in inboxes:
        inbox.consumer.close()
    world.clock.advance(1000)

    ended = numbers(acked + world.drain(queue) + world.drain("dead"))

    assert sorted(ended) == list(range(sent))
    memory = world.node.memory
    assert (memory.unsettled.count, memory.unsettled.size, memory.ready_bytes) == (0, 0, 0)
    assert world.namespace.stored_bytes() == 0


def test_large_messages_wait_in_memory_for_a_consumer_that_is_a_little_behind():
    world = World()
    world.queue()
    world.consume(prefetch=1)
    commits = world.store.commits.count

    world.publish(*BODIES * 4, durable=False)

    assert world.store.commits.count == commits


def test_a_backlog_of_large_messages_is_drained_in_few_reads():
    world = World()
    world.queue()
    world.publish(*BODIES * 4)
    world.crash()
    reads = world.store.reads.count

    inbox = world.consume()

    assert numbers(inbox.bodies) == [*range(60)] * 4
    assert world.store.reads.count - reads <= 9
