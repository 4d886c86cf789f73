"""Which of two frames comes first, and which consumer is served next."""

import pytest

from compat.waiting import eventually
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.frames import method_frame

PERSISTENT = b"\x10\0\2"


def kinds(methods):
    return [type(method) for method in methods]


def consume(wire, queue, tag="c", **flags):
    assert wire.call(m.BasicConsume(0, queue, tag, **flags)) == m.BasicConsumeOk(tag)


def fill(wire, queue, count):
    wire.call(m.QueueDeclare(queue=queue, durable=True))
    wire.pipeline(*[wire.publication(queue)] * count)
    eventually(lambda: wire.call(m.QueueDeclare(queue=queue, passive=True)).message_count == count)


@pytest.mark.parametrize("kind", ["classic", "quorum", "stream"])
def test_delete_ok_comes_before_the_cancel_of_the_channels_own_consumer(wire, name, kind):
    wire.call(m.QueueDeclare(queue=name, durable=True, arguments={"x-queue-type": kind}))
    wire.call(m.BasicQos(0, 1))
    consume(wire, name)

    wire.send(m.QueueDelete(queue=name))

    assert wire.until(m.BasicCancel) == [m.QueueDeleteOk(0), m.BasicCancel("c", nowait=True)]


@pytest.mark.own
def test_a_cancel_comes_before_its_tag_is_used_again(wire, queue):
    consume(wire, queue)

    wire.pipeline(
        m.QueueDelete(queue=queue, nowait=True),
        m.QueueDeclare(queue=queue, durable=True, nowait=True),
        m.BasicConsume(0, queue, "c"),
    )

    assert kinds(wire.until(m.BasicConsumeOk)) == [m.BasicCancel, m.BasicConsumeOk]


def test_a_cancel_does_not_overtake_a_publish(wire, queue):
    consume(wire, queue)

    wire.pipeline(wire.publication(queue, properties=PERSISTENT), m.BasicCancel("c"))

    assert kinds(wire.until(m.BasicCancelOk)) == [m.BasicDeliver, m.BasicCancelOk]


@pytest.mark.parametrize(
    ("request_kind", "answer"),
    [(m.QueuePurge, m.QueuePurgeOk(0)), (m.QueueDelete, m.QueueDeleteOk(0))],
)
def test_a_message_that_a_consumer_waits_for_is_not_dropped(wire, queue, request_kind, answer):
    consume(wire, queue)

    wire.pipeline(wire.publication(queue, properties=PERSISTENT), request_kind(queue=queue))

    either = (m.BasicDeliver, type(answer))
    first, second = wire.until(either) + wire.until(either)
    assert answer in (first, second)
    assert m.BasicDeliver in kinds([first, second])


def test_a_cancel_does_not_overtake_the_delivery_that_an_ack_makes_room_for(wire, name):
    fill(wire, name, 2)
    wire.call(m.BasicQos(0, 1))
    consume(wire, name)
    wire.until(m.BasicDeliver)

    wire.pipeline(m.BasicAck(1), m.BasicCancel("c"))

    assert kinds(wire.until(m.BasicCancelOk)) == [m.BasicDeliver, m.BasicCancelOk]


def test_a_return_comes_before_its_confirm(wire, name):
    wire.call(m.ConfirmSelect())

    wire.publish(name, mandatory=True)

    assert kinds(wire.until(m.BasicAck)) == [m.BasicReturn, m.BasicAck]


@pytest.mark.own  # RabbitMQ ignores them too, unless its close-ok wins the race
def test_frames_between_close_and_close_ok_are_ignored(wire, queue):
    wire.pipeline(m.ChannelClose(), m.BasicAck(7), wire.publication(queue), m.ChannelClose())

    assert [wire.method(), wire.method()] == [m.ChannelCloseOk()] * 2
    assert wire.call(m.ChannelOpen()) == m.ChannelOpenOk()
    assert wire.call(m.BasicGet(queue=queue)) == m.BasicGetEmpty()


@pytest.mark.own
def test_a_channel_may_be_reopened_without_waiting_for_close_ok(wire):
    wire.pipeline(m.ChannelClose(), m.ChannelOpen())

    assert wire.until(m.ChannelOpenOk) == [m.ChannelCloseOk(), m.ChannelOpenOk()]


def test_a_request_is_answered_before_the_connection_closes(wire, name):
    wire.pipeline(m.QueueDeclare(queue=name, durable=True), method_frame(0, m.ConnectionClose()))

    assert kinds(wire.until(m.ConnectionCloseOk)) == [m.QueueDeclareOk, m.ConnectionCloseOk]


@pytest.mark.own  # in RabbitMQ it is a race
def test_a_channels_close_is_answered_before_the_connections(wire):
    wire.pipeline(m.ChannelClose(), method_frame(0, m.ConnectionClose()))

    assert wire.until(m.ConnectionCloseOk) == [m.ChannelCloseOk(), m.ConnectionCloseOk()]


def test_a_new_consumer_is_served_after_those_that_were_waiting(wire, queue):
    def served():
        wire.publish(queue)
        return wire.until(m.BasicDeliver)[-1].consumer_tag

    consume(wire, queue, "a")
    consume(wire, queue, "b")
    first = served()
    consume(wire, queue, "c")

    assert [first, served(), served(), served()] == ["a", "b", "a", "c"]


def test_the_standby_of_the_highest_priority_takes_over(wire, name):
    single = {"x-single-active-consumer": True}
    wire.call(m.QueueDeclare(queue=name, durable=True, arguments=single))
    for tag, priority in (("active", 0), ("early", 0), ("high", 5), ("late", 5)):
        consume(wire, name, tag, arguments={"x-priority": priority})

    for tag in ("active", "high", "late", "early"):
        wire.publish(name)
        assert wire.until(m.BasicDeliver)[-1].consumer_tag == tag
        wire.call(m.BasicCancel(tag))


def test_reopening_a_failed_channel_before_close_ok_is_504(wire, name):
    assert wire.call(m.BasicGet(queue=name)).reply_code == 404

    assert wire.call(m.ChannelOpen()).reply_code == 504


def test_queues_take_turns_at_a_global_window(wire, name):
    wire.call(m.BasicQos(0, 1, whole_channel=True))
    for tag in "abc":
        fill(wire, name + tag, 100)
    wire.pipeline(*(m.BasicConsume(0, name + tag, tag, nowait=True) for tag in "abc"))

    served = set()
    for _ in range(100):  # RabbitMQ draws lots for each place
        delivery = wire.until(m.BasicDeliver)[-1]
        served.add(delivery.consumer_tag)
        wire.send(m.BasicAck(delivery.delivery_tag))

    assert served == {"a", "b", "c"}


def test_a_full_global_window_holds_back_a_no_ack_consumer(wire, name):
    fill(wire, name, 1)
    fill(wire, name + "-free", 3)
    wire.call(m.BasicQos(0, 1, whole_channel=True))
    consume(wire, name)
    wire.until(m.BasicDeliver)

    consume(wire, name + "-free", "free", no_ack=True)

    assert wire.call(m.QueueDeclare(queue=name + "-free", passive=True)).message_count == 3
    wire.send(m.BasicAck(1))
    assert [wire.until(m.BasicDeliver)[-1].consumer_tag for _ in range(3)] == ["free"] * 3


def test_a_full_global_window_lets_direct_replies_through(wire, queue):
    reply_to = b"\2\0\x15amq.rabbitmq.reply-to"
    wire.call(m.BasicQos(0, 1, whole_channel=True))
    consume(wire, "amq.rabbitmq.reply-to", "replies", no_ack=True)
    consume(wire, queue)
    wire.publish(queue, properties=reply_to)
    wire.expect(m.BasicDeliver)
    properties, _ = wire.content()

    wire.publish(properties[3:].decode())

    assert wire.expect(m.BasicDeliver).consumer_tag == "replies"
