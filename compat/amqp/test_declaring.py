"""Declaring, purging and deleting queues."""

import pytest

from compat.amqp.client import refused
from compat.waiting import eventually, outrun


def test_declaring_again_reports_messages_and_consumers(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "a", "b", "c")
    amqp.channel.basic_qos(prefetch_count=1)
    amqp.received(amqp.consume(queue), 1)

    answer = amqp.channel.queue_declare(queue, durable=True).method

    assert (answer.queue, answer.message_count, answer.consumer_count) == (queue, 2, 1)


def test_the_broker_names_a_queue_that_has_no_name(amqp):
    first, second = amqp.queue("", exclusive=True), amqp.queue("", exclusive=True)

    assert first.startswith("amq.gen-")
    assert first != second


def test_an_empty_name_means_the_channels_last_queue(amqp):
    with refused(404, "NOT_FOUND - no previously declared queue"):
        amqp.get("")
    queue = amqp.queue()

    amqp.channel.queue_bind("", "amq.direct", "")
    amqp.publish(queue, "a", exchange="amq.direct")

    assert amqp.drain("") == ["a"]


def test_a_queue_may_be_neither_durable_nor_exclusive(amqp):
    assert amqp.exists(amqp.queue(durable=False))


@pytest.mark.parametrize("spelling", ["{} é/ü", "{}.*.#.>", "${}", "{}" + "x" * 240])
def test_a_name_may_hold_any_characters(amqp, name, spelling):
    queue = amqp.queue(spelling.format(name))
    amqp.publish(queue, "a")

    assert amqp.drain(queue) == ["a"]


def test_the_amq_prefix_is_reserved(amqp):
    with refused(403, "ACCESS_REFUSED - queue name 'amq.mine' contains reserved prefix 'amq.*'"):
        amqp.queue("amq.mine")


@pytest.mark.parametrize(
    "use",
    [
        lambda amqp, queue: amqp.ready(queue),
        lambda amqp, queue: amqp.get(queue),
        lambda amqp, queue: amqp.consume(queue),
        lambda amqp, queue: amqp.channel.queue_purge(queue),
        lambda amqp, queue: amqp.channel.queue_bind(queue, "amq.direct"),
    ],
    ids=["declare", "get", "consume", "purge", "bind"],
)
def test_a_missing_queue_is_404(amqp, name, use):
    with refused(404, f"NOT_FOUND - no queue '{name}' in vhost '/'"):
        use(amqp, name)


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x-message-ttl", -1),
        ("x-message-ttl", "1"),
        ("x-message-ttl", 2**40),
        ("x-message-ttl", None),
        ("x-expires", 0),
        ("x-max-length", -1),
        ("x-max-length", True),
        ("x-max-length-bytes", "many"),
        ("x-overflow", "explode"),
        ("x-max-priority", 256),
        ("x-dead-letter-exchange", 1),
        ("x-dead-letter-routing-key", "no exchange"),
        ("x-single-active-consumer", "true"),
        ("x-queue-type", "heap"),
        ("x-queue-mode", "eager"),
        ("x-max-age", "1D"),
    ],
)
def test_a_wrong_argument_is_406_and_makes_no_queue(amqp, name, argument, value):
    with refused(406, f"arg '{argument}'"):
        amqp.queue(name, **{argument: value})

    assert not amqp.exists(name)


@pytest.mark.parametrize(
    ("first", "again", "argument"),
    [
        ({}, {"durable": False}, "durable"),
        ({}, {"auto_delete": True}, "auto_delete"),
        ({}, {"x_message_ttl": 5}, "x-message-ttl"),
        ({"x_message_ttl": 5}, {}, "x-message-ttl"),
        ({"x_expires": 60000}, {"x_expires": 70000}, "x-expires"),
        ({}, {"x_max_length": 1}, "x-max-length"),
        ({}, {"x_max_priority": 3}, "x-max-priority"),
        ({"x_dead_letter_exchange": "a"}, {"x_dead_letter_exchange": ""}, "x-dead-letter-exchange"),
        ({}, {"x_queue_type": "quorum"}, "x-queue-type"),
        ({"x_queue_type": "quorum"}, {}, "x-queue-type"),
        ({}, {"x_queue_type": "stream"}, "x-queue-type"),
        ({"x_queue_type": "stream"}, {"x_queue_type": "classic"}, "x-queue-type"),
    ],
)
def test_a_conflicting_declaration_is_406_and_changes_nothing(amqp, first, again, argument):
    queue = amqp.queue(**first)

    words = f"PRECONDITION_FAILED - inequivalent arg '{argument}' for queue '{queue}' in vhost '/'"
    with refused(406, words):
        amqp.queue(queue, **again)

    assert amqp.queue(queue, **first) == queue


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ({"x_queue_type": "classic"}, {}),
        ({}, {"x_queue_type": "classic"}),
        ({"x_consumer_timeout": 100000}, {"x_consumer_timeout": 200000}),
        ({"x_unheard_of": 1}, {"x_unheard_of": "two"}),
        ({"x_single_active_consumer": False}, {"x_single_active_consumer": False}),
        ({"x_queue_mode": "lazy"}, {"x_queue_mode": "lazy"}),
        ({"exclusive": True}, {"exclusive": True, "durable": False}),
    ],
)
def test_an_equivalent_declaration_is_the_same_queue(amqp, first, again):
    queue = amqp.queue(**first)
    amqp.publish(queue)

    assert amqp.ready(amqp.queue(queue, **again)) == 1


@pytest.mark.parametrize("kind", ["quorum", "stream"])
@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"durable": False}, "invalid property 'non-durable'"),
        ({"exclusive": True}, "invalid property 'exclusive-owner'"),
        ({"auto_delete": True}, "invalid property 'auto-delete'"),
        ({"name": ""}, "Cannot declare a server-named queue"),
    ],
)
def test_quorum_queues_and_streams_are_named_and_permanent(amqp, kind, given, words):
    with refused(406, words):
        amqp.queue(x_queue_type=kind, **given)


@pytest.mark.parametrize(
    "use",
    [
        lambda amqp, queue: amqp.queue(queue, exclusive=True),
        lambda amqp, queue: amqp.ready(queue),
        lambda amqp, queue: amqp.get(queue),
        lambda amqp, queue: amqp.consume(queue),
        lambda amqp, queue: amqp.channel.queue_purge(queue),
        lambda amqp, queue: amqp.channel.queue_delete(queue),
        lambda amqp, queue: amqp.channel.queue_bind(queue, "amq.direct"),
    ],
    ids=["declare", "passive", "get", "consume", "purge", "delete", "bind"],
)
def test_an_exclusive_queue_is_locked_to_other_connections(amqp, other, use):
    queue = amqp.queue(exclusive=True)

    with refused(405, "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue"):
        use(other, queue)


@pytest.mark.parametrize("exclusive", [True, False])
def test_exclusiveness_cannot_change(amqp, exclusive):
    queue = amqp.queue(exclusive=exclusive)

    with refused(405):
        amqp.queue(queue, exclusive=not exclusive)


def test_an_exclusive_queue_takes_anyones_messages_and_ends_with_its_connection(amqp, other):
    queue = amqp.queue(exclusive=True)
    other.publish(queue, "a")
    amqp.channel.close()
    assert amqp.drain(queue) == ["a"]

    amqp.close()

    eventually(lambda: not other.exists(queue))


def test_an_auto_delete_queue_ends_with_its_last_consumer(amqp):
    queue = amqp.queue(auto_delete=True)
    amqp.consume(queue, tag="first")
    amqp.consume(queue, tag="last")

    amqp.channel.basic_cancel("first")
    assert amqp.exists(queue)
    amqp.channel.basic_cancel("last")

    eventually(lambda: not amqp.exists(queue))


def test_an_unused_queue_expires_and_one_with_a_consumer_does_not(amqp, other):
    def consumed_queue(expires):
        queue = other.queue(x_expires=expires)
        other.consume(queue)
        return queue, expires

    used, expires = outrun(500, consumed_queue)
    unused = amqp.queue(x_expires=expires + 100)

    # Asking about a queue would count as using it. A publish does not.
    returned = []
    channel = amqp.connection.channel()
    channel.add_on_return_callback(lambda *_: returned.append(True))
    amqp.until(lambda: channel.basic_publish("", unused, b"", mandatory=True) or returned)

    assert amqp.exists(used)


def test_purging_leaves_what_is_unacknowledged(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "held", "b", "c")
    held = amqp.get(queue)

    assert amqp.channel.queue_purge(queue).method.message_count == 2
    amqp.channel.basic_nack(held.tag)

    assert amqp.drain(queue) == ["held"]


def test_deleting_counts_ready_messages_and_lets_held_ones_be_acknowledged(amqp):
    queue = amqp.queue()
    amqp.publish(queue, "held", "b")
    held = amqp.get(queue)

    assert amqp.channel.queue_delete(queue).method.message_count == 1
    amqp.channel.basic_ack(held.tag)
    amqp.sync()

    assert amqp.drain(amqp.queue(queue)) == []


def test_deleting_a_missing_queue_succeeds(amqp, name):
    assert amqp.channel.queue_delete(name).method.message_count == 0


def test_conditional_deletes(amqp, other):
    queue = amqp.queue()
    amqp.publish(queue)
    with refused(406, f"queue '{queue}' in vhost '/' not empty"):
        amqp.channel.queue_delete(queue, if_empty=True)
    other.consume(queue)
    with refused(406, f"queue '{queue}' in vhost '/' in use"):
        amqp.channel.queue_delete(queue, if_unused=True)

    assert amqp.exists(queue)
