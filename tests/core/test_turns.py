"""No burst of work can make a turn of the loop last as long as it likes."""

import pytest

from broker.delivery.consumer import Consumer
from broker.delivery.policy import Policy
from broker.messages import Death, DeliveryProperties
from broker.shard.journal import CONGESTED_BYTES, WRITER_BYTES
from broker.time import STRIDE, TURN_RECORDS
from protocols.amqp.codec.frames import content_frames, method_frame
from protocols.amqp.codec.methods import BasicPublish
from protocols.input import LARGE_READ_BYTES
from tests.fuzz.stage import AMQP_OPENING, Stage
from tests.mqtt.rig import Rig
from tests.mqtt.wire import frame

BURST = 100


def test_a_socket_waits_a_turn_after_a_large_read_that_took_time(monkeypatch):
    rig = Rig()
    writer, publish = rig(), rig.namespace.ingress.publish

    def slowly(*arguments):
        rig.clock.time += 1
        return publish(*arguments)

    monkeypatch.setattr(rig.namespace.ingress, "publish", slowly)
    rig.stepping = True

    writer.send(writer.publish_packet("a", b"small"))
    assert writer.socket.reading
    writer.send(writer.publish_packet("a", bytes(LARGE_READ_BYTES)))
    assert not writer.socket.reading
    rig.clock.run()
    assert writer.socket.reading


def test_a_commit_is_congested_by_the_number_of_queues_in_it(world):
    names = [world.queue(f"q{n}").name for n in range(CONGESTED_BYTES // WRITER_BYTES)]

    for name in names:
        world.offer("", name)

    assert world.namespace.shard.journal.congested


@pytest.fixture
def stage(monkeypatch):
    """Each publish takes a millisecond, and the clock runs only when told to."""
    stage = Stage()
    publish = stage.namespace.router.publish

    def slowly(*arguments):
        stage.clock.time += 1
        return publish(*arguments)

    monkeypatch.setattr(stage.namespace.router, "publish", slowly)
    return stage


def burst(stage, protocol):
    """A connection that has sent `BURST` numbered messages in one read."""
    bodies = [b"%d" % n + b" " * 1000 for n in range(BURST)]
    if protocol == "mqtt":
        client = stage()
        pipe, packets = client.socket, [client.publish_packet("a", body) for body in bodies]
    else:
        pipe, method = stage.pipe("amqp"), method_frame(1, BasicPublish(routing_key="q"))
        pipe.sendall(b"".join(AMQP_OPENING))
        packets = [method + content_frames(1, b"\0\0", body, 4096) for body in bodies]
    stage.drain()
    pipe.rig.stepping = True
    pipe.sendall(b"".join(packets))
    return pipe


@pytest.mark.parametrize("protocol", ["amqp", "mqtt"])
def test_a_long_read_is_handled_over_several_turns_in_order(stage, protocol):
    pipe = burst(stage, protocol)

    assert 0 < stage.namespace.queues.by_name["q"].ready < BURST / 4
    assert not pipe.reading
    stage.clock.run()
    assert pipe.reading
    assert list(map(int, stage.drain())) == list(range(BURST))


@pytest.mark.parametrize("protocol", ["amqp", "mqtt"])
def test_what_waits_for_its_turn_is_not_lost_when_the_client_hangs_up(stage, protocol):
    pipe = burst(stage, protocol)

    pipe.protocol.connection_lost(None)

    assert list(map(int, stage.drain())) == list(range(BURST))


@pytest.mark.parametrize("protocol", ["amqp", "mqtt"])
def test_nor_is_it_lost_if_the_client_was_being_held_back(stage, protocol):
    pipe = burst(stage, protocol)
    pipe.protocol.pause("commit")
    stage.clock.run()

    pipe.protocol.connection_lost(None)

    assert list(map(int, stage.drain())) == list(range(BURST))


def test_a_slow_pass_over_a_queue_lets_other_work_in(world):
    world.queue()
    world.publish(*map(str, range(4 * STRIDE)))
    inbox, seen_by_others = [], []

    def slowly(delivery):
        world.clock.time += 1
        inbox.append(delivery.message().body)

    world.namespace.queues.by_name["q"].attach(Consumer(world.client, "slow", slowly))
    world.clock.soon(lambda: seen_by_others.append(len(inbox)))
    world.clock.run()

    assert seen_by_others == [STRIDE]
    assert list(map(int, inbox)) == list(range(4 * STRIDE))


def test_retries_that_fall_due_together_come_back_in_order_over_several_turns(world):
    count = 2 * TURN_RECORDS + 1
    queue = world.queue(redelivery_delay_ms=1000)
    world.publish(*map(str, range(count)))
    inbox, waiting = world.consume(), set()
    for delivery in list(inbox):
        delivery.retry()
    inbox.consumer.deliver = lambda delivery: (inbox.deliver(delivery), waiting.add(queue.waiting))

    world.clock.advance(1000)

    assert waiting == {TURN_RECORDS + 1, 1, 0}
    assert inbox.bodies[count:] == inbox.bodies[:count]


def test_dead_letters_wait_for_a_slow_disk(world):
    size, count = 100_000, 200
    world.queue(ttl_ms=1000, dead_message_queue="dead", respect_dmq_eligible=False)
    world.publish(*["x" * size] * count)
    world.store.commits.hold()

    world.clock.advance(2000)

    dead = world.namespace.queues.by_name["dead"]
    assert 0 < dead.ready * size < 3 * CONGESTED_BYTES
    world.store.commits.release()
    world.clock.run()
    assert dead.ready == count


def test_a_message_for_many_slow_sockets_is_written_over_several_turns():
    rig = Rig()
    writer, readers = rig(), [rig.subscribed("a", 0) for _ in range(4 * STRIDE)]
    for reader in readers:

        def write(data, pipe=reader.socket):
            rig.clock.time += 1
            pipe.unread += data

        reader.socket.write = write
    rig.stepping = True

    writer.send(writer.publish_packet("a", b"to all"), frame(0xC0))

    assert writer.socket.unread == frame(0xD0)
    assert sum(bool(reader.socket.unread) for reader in readers) == 2 * STRIDE
    rig.clock.run()
    assert [reader.receive().payload for reader in readers] == [b"to all"] * len(readers)


@pytest.mark.parametrize("durable", [True, False])
def test_what_a_greedy_consumer_held_comes_back_over_several_turns_and_ahead_of_the_rest(
    world, durable
):
    bodies = [str(number) for number in range(2 * TURN_RECORDS + 2)]
    queue = world.queue()
    greedy = world.consume()
    world.publish(*bodies[:-1], durable=durable)
    heir = world.consume()

    greedy.consumer.close()
    assert (queue.ready, queue.stalled()) == (TURN_RECORDS, True)
    world.publish(bodies[-1], durable=durable)

    assert heir.bodies == bodies
    assert not queue.stalled()


@pytest.fixture
def returning(world):
    """A queue whose messages are still on their way back from a consumer that has left."""
    queue, greedy = world.queue(), world.consume()
    dead = DeliveryProperties(deaths=(Death("elsewhere", "rejected", 1, 0, "", ("k",)),))
    world.publish(*["x"] * (3 * TURN_RECORDS), props=dead)
    greedy.consumer.close()
    return queue


def test_a_purge_takes_what_is_on_its_way_back(world, returning):
    assert returning.purge() == 3 * TURN_RECORDS

    assert world.consume().bodies == []


def test_a_deletion_counts_what_is_on_its_way_back(world, returning):
    assert world.namespace.queues.delete(world.client, "q") == 3 * TURN_RECORDS


def test_a_redrive_moves_what_is_on_its_way_back(world, returning):
    outcomes = []
    to = world.namespace.queues.private("to", Policy(), durable=False)

    world.namespace.redrive(world.client, returning, to, None, outcomes.append)
    world.clock.run()

    assert [each.moved for each in outcomes] == [3 * TURN_RECORDS]
