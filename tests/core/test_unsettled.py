"""An unsettled message keeps its place in memory, and its body comes back from the store."""

import pytest

from broker.memory.budget import OVERHEAD_BYTES
from broker.shared_groups.group import GroupDefinition
from tests.topics.logs import Logs

CACHE_BYTES = 100_000
BODIES = [f"{number:050000}" for number in range(40)]


@pytest.fixture
def world():
    return Logs(cache_bytes=CACHE_BYTES)


def held_bytes(deliveries):
    return sum(len(delivery.envelope.data) for delivery in deliveries)


@pytest.mark.parametrize("durable", [True, False])
def test_bodies_leave_memory_and_come_back_for_the_next_consumer(world, durable):
    world.queue()
    inbox = world.consume()
    for body in BODIES:
        world.publish(body, durable=durable)
    assert inbox.bodies == BODIES
    assert held_bytes(inbox) < 6 * CACHE_BYTES

    inbox.consumer.close()

    assert world.drain() == BODIES
    assert (world.node.memory.unsettled.count, world.node.memory.unsettled.size) == (0, 0)
    assert world.namespace.stored_bytes() == 0


def test_a_transient_body_that_was_written_does_not_outlast_a_restart(world):
    world.queue()
    world.consume()
    world.publish(*BODIES, durable=False)
    world.publish("kept")

    world.crash()

    assert world.namespace.queues.by_name["q"].ready == 1
    assert world.drain() == ["kept"]


@pytest.mark.parametrize("crash", [False, True])
def test_a_rejected_message_is_dead_lettered_whole(world, crash):
    world.queue(dead_message_queue="dead", respect_dmq_eligible=False)
    world.publish(*BODIES)
    inbox = world.consume()
    world.store.reads.hold()

    for delivery in inbox:
        delivery.reject()
    world.clock.advance(10)
    if crash:
        world.crash()
    world.store.reads.release()
    world.clock.run()

    assert world.drain() == []
    assert world.drain("dead") == BODIES


def test_a_retry_that_is_kept_for_its_consumer_gets_its_body_back(world):
    world.queue(redeliver_to="same")
    world.publish(*BODIES)
    inbox, other = world.consume(), world.consume()

    inbox[-1].retry()
    world.clock.run()

    assert (inbox.bodies[len(BODIES) :], other) == (BODIES[-1:], [])


def test_a_group_drops_a_retry_whose_record_retention_has_taken(world):
    topic = world.topic()
    for body in BODIES:
        world.produce(body)
    reader = world.namespace.shared_groups.create(
        world.client, topic, "g", GroupDefinition()
    ).reader()
    inbox = world.consume(reader)
    world.partition().trim(len(BODIES) - 1)

    for delivery in inbox[-2:]:
        delivery.retry()
    world.clock.run()

    assert inbox.bodies[len(BODIES) :] == BODIES[-1:]


def test_a_deleted_queue_gives_its_share_back(world):
    queue = world.queue()
    world.publish(*BODIES)
    world.consume()

    world.namespace.queues.remove(queue)

    memory = world.node.memory
    assert (memory.unsettled.count, memory.unsettled.size, memory.ready_bytes) == (0, 0, 0)


def test_a_consumer_that_never_acknowledges_is_stopped_at_its_share_and_others_go_on():
    world = Logs(max_memory_bytes=4000 * OVERHEAD_BYTES)
    world.queue()
    world.publish(*map(str, range(1500)))

    hoarder = world.consume()
    world.clock.advance(250)

    assert len(hoarder) == 1002
    assert "unacknowledged" in world.node.memory.alarm
    assert len(world.consume(prefetch=10)) == 10
    for delivery in list(hoarder):
        delivery.ack()
    world.clock.advance(6000)
    assert (len(hoarder), world.node.memory.alarm) == (1490, "")
