"""Consumers, prefetch and acknowledgements."""

import pytest

from compat.amqp.client import bodies, refused
from compat.waiting import eventually

TEN = [str(n) for n in range(10)]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_consumer_gets_the_backlog_and_then_new_messages_in_order(amqp, kind):
    queue = amqp.queue(x_queue_type=kind)
    amqp.publish(queue, *TEN[:5])
    inbox = amqp.consume(queue, tag="mine")
    amqp.publish(queue, *TEN[5:])

    assert amqp.received(inbox, 10) == TEN
    assert [delivery.tag for delivery in inbox] == list(range(1, 11))
    method = inbox[0].method
    assert (method.consumer_tag, method.exchange, method.routing_key) == ("mine", "", queue)
    assert not method.redelivered


def test_consumers_take_turns(amqp):
    queue = amqp.queue()
    first, second = amqp.consume(queue), amqp.consume(queue)

    amqp.publish(queue, *TEN)

    assert (amqp.received(first, 5), amqp.received(second, 5)) == (TEN[::2], TEN[1::2])


def test_get_counts_what_is_left(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "a", "b", delivery_mode=2)

    assert [amqp.get(queue).method.message_count for _ in range(2)] == [1, 0]
    assert amqp.get(queue) is None


@pytest.mark.parametrize("leave", [lambda c: c.channel.close(), lambda c: c.close()])
def test_what_was_unacknowledged_goes_back_to_its_place(amqp, other, leave):
    queue = amqp.queue()
    amqp.publish(queue, *TEN[:5])
    held = [other.get(queue) for _ in range(4)]
    other.channel.basic_ack(held[1].tag)

    leave(other)

    eventually(lambda: amqp.ready(queue) == 4)
    again = [amqp.get(queue) for _ in range(4)]
    assert bodies(again) == ["0", "2", "3", "4"]
    assert [delivery.method.redelivered for delivery in again] == [True, True, True, False]


def test_without_acknowledgements_nothing_comes_back_and_prefetch_does_not_apply(amqp):
    queue = amqp.queue()
    amqp.publish(queue, *TEN)
    amqp.channel.basic_qos(prefetch_count=1)

    assert amqp.received(amqp.consume(queue, auto_ack=True), 10) == TEN
    amqp.channel.close()

    assert amqp.ready(queue) == 0


@pytest.mark.parametrize(
    ("settle", "left"),
    [
        (lambda channel: channel.basic_ack(2), ["0", "2"]),
        (lambda channel: channel.basic_ack(2, multiple=True), ["2"]),
        (lambda channel: channel.basic_ack(0, multiple=True), []),
        (lambda channel: channel.basic_reject(2, requeue=False), ["0", "2"]),
        (lambda channel: channel.basic_nack(2, multiple=True, requeue=False), ["2"]),
        (lambda channel: channel.basic_nack(2, multiple=True), ["0", "1", "2"]),
    ],
    ids=["ack", "ack multiple", "ack all", "reject", "nack multiple", "requeue multiple"],
)
def test_settling(amqp, settle, left):
    queue = amqp.queue()
    amqp.publish(queue, *TEN[:3])
    for _ in range(3):
        amqp.get(queue)

    settle(amqp.channel)
    amqp.channel.basic_recover(requeue=True)

    assert amqp.drain(queue) == left


@pytest.mark.parametrize(("tag", "multiple"), [(0, False), (2, False), (2, True), (9, True)])
def test_an_unknown_tag_is_406_and_settles_nothing(amqp, tag, multiple):
    queue = amqp.queue()
    amqp.publish(queue, "held", "done")
    amqp.get(queue)
    amqp.channel.basic_ack(amqp.get(queue).tag)

    with refused(406, f"PRECONDITION_FAILED - unknown delivery tag {tag}"):
        amqp.channel.basic_ack(tag, multiple)
        amqp.sync()

    assert amqp.take(queue).body == b"held"


def test_prefetch_limits_each_consumer(amqp):
    queue = amqp.queue()
    amqp.publish(queue, *TEN)
    amqp.channel.basic_qos(prefetch_count=2)
    first, second = amqp.consume(queue), amqp.consume(queue)
    amqp.received(second, 2)
    assert amqp.ready(queue) == 6

    amqp.channel.basic_ack(first[0].tag)

    assert amqp.received(first, 3) == ["0", "1", "4"]
    assert amqp.ready(queue) == 5


def test_a_new_prefetch_applies_only_to_later_consumers(amqp):
    queue = amqp.queue()
    amqp.publish(queue, *TEN)
    amqp.channel.basic_qos(prefetch_count=1)
    amqp.received(amqp.consume(queue), 1)

    amqp.channel.basic_qos(prefetch_count=3)
    amqp.received(amqp.consume(queue), 3)

    assert amqp.ready(queue) == 6


def test_a_global_prefetch_is_shared_by_the_channel_and_can_be_raised(amqp):
    busy, starved = amqp.queue(), amqp.queue()
    amqp.publish(busy, "a", "b")
    amqp.publish(starved, *TEN)
    amqp.channel.basic_qos(prefetch_count=2, global_qos=True)
    amqp.received(amqp.consume(busy), 2)
    inbox = amqp.consume(starved)
    assert amqp.ready(starved) == 10

    amqp.channel.basic_ack(1)
    amqp.received(inbox, 1)
    amqp.channel.basic_qos(prefetch_count=4, global_qos=True)
    amqp.received(inbox, 3)

    assert amqp.ready(starved) == 7


def test_a_prefetch_per_consumer_lifts_the_global_one(amqp):
    queue = amqp.queue()
    amqp.publish(queue, *TEN)
    amqp.channel.basic_qos(prefetch_count=1, global_qos=True)
    amqp.channel.basic_qos(prefetch_count=3)

    amqp.received(amqp.consume(queue), 3)

    assert amqp.ready(queue) == 7


def test_recover_delivers_again_under_new_tags(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "a", "b")
    inbox = amqp.consume(queue)
    amqp.received(inbox, 2)

    amqp.channel.basic_recover(requeue=True)

    assert amqp.received(inbox, 4) == ["a", "b", "a", "b"]
    assert [(d.tag, d.method.redelivered) for d in inbox[2:]] == [(3, True), (4, True)]


def test_a_cancelled_consumer_gets_no_more_and_keeps_what_it_holds(amqp):
    queue = amqp.queue()
    inbox = amqp.consume(queue, tag="mine")
    amqp.publish(queue, "acknowledged", "requeued")
    amqp.received(inbox, 2)

    amqp.channel.basic_cancel("mine")
    amqp.publish(queue, "later")
    assert amqp.ready(queue) == 1
    amqp.channel.basic_ack(inbox[0].tag)
    amqp.channel.basic_nack(inbox[1].tag)

    assert amqp.drain(queue) == ["requeued", "later"]


def test_a_consumer_is_told_when_its_queue_is_deleted(amqp, other):
    queue = amqp.queue()
    cancelled = []
    amqp.channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    amqp.consume(queue, tag="mine")

    other.channel.queue_delete(queue)

    assert amqp.until(lambda: cancelled) == ["mine"]


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True)])
def test_an_exclusive_consumer_is_alone(amqp, other, first, second):
    queue = amqp.queue()
    amqp.consume(queue, exclusive=first, tag="first")

    with refused(403, f"ACCESS_REFUSED - queue '{queue}' in vhost '/' in exclusive use"):
        other.consume(queue, exclusive=second)

    amqp.channel.basic_cancel("first")
    other.consume(queue, exclusive=second)


def test_a_consumer_of_lower_priority_gets_only_the_overflow(amqp):
    queue = amqp.queue()
    amqp.channel.basic_qos(prefetch_count=2)
    low, high = amqp.consume(queue, x_priority=-1), amqp.consume(queue, x_priority=5)

    amqp.publish(queue, *TEN[:3])

    assert (amqp.received(high, 2), amqp.received(low, 1)) == (["0", "1"], ["2"])


@pytest.mark.parametrize("argument", [{"x_priority": "high"}, {"x_stream_offset": "first"}])
def test_a_wrong_consumer_argument_is_406(amqp, argument):
    with refused(406, "PRECONDITION_FAILED - invalid arg 'x-"):
        amqp.consume(amqp.queue(), **argument)


def test_standbys_take_over_in_order_of_arrival(amqp, other):
    queue = amqp.queue(x_single_active_consumer=True)
    active = other.consume(queue)
    standby, last = amqp.consume(queue), amqp.consume(queue)
    amqp.publish(queue, "a", "b", "c")
    assert other.received(active, 3) == ["a", "b", "c"]
    other.channel.basic_ack(active[0].tag)

    other.close()

    assert amqp.received(standby, 2) == ["b", "c"]
    assert last == []


def test_higher_priorities_go_first_and_the_maximum_caps_them(amqp):
    queue = amqp.queue(x_max_priority=5)
    for body, priority in [("none", None), ("1", 1), ("5", 5), ("9", 9), ("0", 0), ("3", 3)]:
        amqp.publish(queue, body, priority=priority)

    assert amqp.drain(queue) == ["5", "9", "3", "1", "none", "0"]


def test_a_queue_without_a_maximum_ignores_priorities(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "low", priority=1)
    amqp.publish(queue, "high", priority=9)

    assert amqp.drain(queue) == ["low", "high"]
