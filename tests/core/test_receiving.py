"""Consumers that pull: how much one answer holds, and how long one keeps its place."""

from broker.delivery import AckType
from broker.delivery.receivers import ABSENCE_MS
from broker.queues.definition import QueueDefinition
from broker.shared_groups.group import GroupDefinition


def ask(world, dispatcher, consumer="", count=10, wait_ms=0):
    """The answer's receipts by body, filled in once it has come."""
    answer = {}

    def done(pairs):
        answer.update({delivery.message().body.decode(): receipt for receipt, delivery in pairs})

    world.namespace.receivers.receive(world.client, dispatcher, consumer, count, wait_ms, done)
    world.clock.run()
    return answer


def settle(world, answer, outcome=AckType.ACK):
    world.namespace.receivers.settle(world.client, lambda _: True, list(answer.values()), outcome)
    world.clock.run()


def reader_of(world, topic):
    return world.namespace.shared_groups.create(
        world.client, topic, "g", GroupDefinition()
    ).reader()


def test_an_answer_holds_what_came_after_the_last_read(world):
    reader = reader_of(world, world.topic())
    world.broadcast("t", "1", "2", "3")
    assert list(ask(world, reader, "c", count=1)) == ["1"]
    world.broadcast("t", "4", "5")

    assert list(ask(world, reader, "c")) == ["2", "3", "4", "5"]


def test_an_answer_spans_pages(world):
    world.queue()
    bodies = [f"{number:20000}" for number in range(100)]
    world.publish(*bodies)
    world.restart()

    assert list(ask(world, world.namespace.queues.by_name["q"], count=100)) == bodies


def test_an_asker_who_leaves_between_pages_has_had_no_delivery(world):
    reader = reader_of(world, world.topic())
    world.broadcast("t", "1")
    world.broadcast("t", "2")

    answers = []
    world.namespace.receivers.receive(world.client, reader, "c", 10, 0, answers.append)()
    world.clock.run()

    assert not answers
    assert [delivery.delivery_count for delivery in world.consume(reader)] == [1, 1]


def test_a_named_receiver_keeps_its_place_on_an_exclusive_queue_for_a_while(world):
    ask(world, world.queue(access="exclusive"), "first")
    standby = world.consume()
    world.publish("1")
    assert not standby

    world.clock.advance(ABSENCE_MS)

    assert standby.bodies == ["1"]


def test_an_unnamed_receiver_has_a_place_only_while_it_holds_a_message(world):
    queue = world.queue(access="exclusive")
    ask(world, queue)
    assert not queue.consumers
    world.publish("1", "2")
    held = ask(world, queue, count=1)
    standby = world.consume()
    assert not standby

    settle(world, held)

    assert standby.bodies == ["2"]


def test_a_long_poll_gets_the_retry_that_was_kept_for_a_consumer_who_left(world):
    queue = world.queue(redeliver_to="same")
    inbox = world.consume()
    world.publish("1")
    inbox.consumer.paused = True
    inbox[0].retry()
    answer = ask(world, queue, "c", wait_ms=10_000)
    assert not answer

    inbox.consumer.close()
    world.clock.run()

    assert list(answer) == ["1"]


def test_a_receiver_only_postpones_an_auto_delete(world):
    queue = world.namespace.queues.create(world.client, "q", QueueDefinition(auto_delete=True))
    inbox = world.consume()
    ask(world, queue, "c")
    inbox.consumer.close()

    world.clock.advance(ABSENCE_MS)

    assert "q" not in world.namespace.queues.by_name
