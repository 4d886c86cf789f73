"""What Triwire's queues do beyond RabbitMQ's, asked for by AMQP arguments and headers."""

import time

import pytest

from compat.amqp.client import bodies, refused, rest
from compat.waiting import eventually

pytestmark = pytest.mark.own

NEVER = 3_600_000  # milliseconds
ELIGIBLE = {"x-dmq-eligible": True}


def reasons(delivery):
    return [death["reason"] for death in delivery.headers["x-death"]]


def test_one_consumer_too_many_is_403_and_keeps_its_connection(amqp, other):
    queue = amqp.queue(x_max_consumers=1)
    amqp.consume(queue, tag="first")

    with refused(403, "max_consumers"):
        other.consume(queue)

    amqp.channel.basic_cancel("first")
    other.publish(queue, "m")
    assert amqp.received(amqp.consume(queue), 1) == ["m"]


@pytest.mark.parametrize("eligible", [True, "true"])
def test_the_delivery_limit_ends_in_the_dead_message_queue(amqp, name, eligible):
    queue = amqp.queue(x_delivery_limit=2, x_dead_message_queue=name)
    amqp.publish(queue, headers={"x-dmq-eligible": eligible})

    for count in (None, 1, 2):
        delivery = amqp.take(queue)
        assert delivery.headers.get("x-delivery-count") == count
        amqp.channel.basic_nack(delivery.tag)

    assert reasons(amqp.take(name)) == ["delivery_limit"]
    assert amqp.ready(queue) == 0


@pytest.mark.parametrize(("respect", "dead"), [(True, ["marked"]), (False, ["plain", "marked"])])
def test_only_eligible_messages_are_kept_unless_the_queue_says_otherwise(amqp, name, respect, dead):
    queue = amqp.queue(x_dead_message_queue=name, x_respect_dmq_eligible=respect)
    amqp.publish(queue, "plain")
    amqp.publish(queue, "marked", headers=ELIGIBLE)

    for _ in range(2):
        amqp.channel.basic_reject(amqp.get(queue).tag, requeue=False)

    assert amqp.drain(name) == dead


def test_an_expired_message_goes_to_the_dead_message_queue(amqp, name):
    amqp.publish(amqp.queue(x_message_ttl=10, x_dead_message_queue=name), headers=ELIGIBLE)

    assert reasons(amqp.take(name)) == ["expired"]


@pytest.mark.parametrize("durable", [False, True])
def test_a_dead_message_queue_can_be_declared_after_the_queue_that_names_it(amqp, name, durable):
    queue = amqp.queue(x_message_ttl=0, x_dead_message_queue=name)
    amqp.channel.queue_declare(name, durable=durable, arguments={"x-max-length": 10})

    amqp.publish(queue, headers=ELIGIBLE)

    assert reasons(amqp.take(name)) == ["expired"]
    with refused(406, "inequivalent arg 'x-max-length'"):
        amqp.channel.queue_declare(name, durable=durable)


def test_a_disconnect_counts_as_a_delivery(amqp, other, name):
    queue = amqp.queue(x_delivery_limit=0, x_dead_message_queue=name)
    amqp.publish(queue, headers=ELIGIBLE)
    other.get(queue)

    other.close()

    assert reasons(amqp.take(name)) == ["delivery_limit"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"x_dead_message_queue": "d", "x_dead_letter_exchange": "e"},
        {"x_max_consumers": 0},
        {"x_delivery_limit": -2},
        {"x_redelivery_delay": "soon"},
        {"x_redelivery_backoff": "0.5"},
        {"x_redelivery_backoff": "nan"},
        {"x_redeliver_to": "nobody"},
        {"x_ack_timeout": 0},
        {"x_respect_dmq_eligible": 1},
    ],
    ids=str,
)
def test_a_wrong_argument_is_406(amqp, name, arguments):
    with refused(406, "PRECONDITION_FAILED - invalid arg 'x-"):
        amqp.queue(name, **arguments)

    assert not amqp.exists(name)


def test_each_retry_waits_longer(amqp):
    queue = amqp.queue(x_redelivery_delay=50, x_redelivery_backoff=2)
    amqp.publish(queue)
    delivery = amqp.get(queue)

    for least in (0.05, 0.1, 0.2):
        began = time.monotonic()
        amqp.channel.basic_nack(delivery.tag)
        delivery = amqp.take(queue)
        assert time.monotonic() - began > least - 0.002  # the broker counts whole milliseconds


@pytest.mark.parametrize(("exclusive", "overtaking"), [(False, ["later"]), (True, [])])
def test_only_an_exclusive_queue_waits_for_a_retry(amqp, exclusive, overtaking):
    queue = amqp.queue(x_redelivery_delay=NEVER, x_single_active_consumer=exclusive)
    amqp.publish(queue, "retried", "later")

    amqp.channel.basic_nack(amqp.get(queue).tag)

    assert amqp.drain(queue) == overtaking


def test_a_retry_can_stay_with_its_consumer_while_that_is_connected(amqp, other):
    queue = amqp.queue(x_redeliver_to="same")
    mine, theirs = other.consume(queue), amqp.consume(queue)
    amqp.publish(queue, "m")
    for count in range(1, 4):
        other.received(mine, count)
        other.channel.basic_nack(mine[-1].tag)
    other.received(mine, 4)

    other.close()

    assert amqp.received(theirs, 1) == ["m"]


def test_an_unacknowledged_message_comes_again_and_the_late_ack_is_harmless(amqp):
    queue = amqp.queue(x_ack_timeout=50)
    amqp.publish(queue, "m")
    late = amqp.get(queue)
    eventually(lambda: amqp.ready(queue))

    amqp.channel.basic_ack(late.tag)
    amqp.sync()

    assert amqp.get(queue).method.redelivered


@pytest.mark.parametrize("spelled", [int, str])
def test_a_short_delay_does_not_wait_behind_a_long_one(amqp, spelled):
    queue = amqp.queue()
    inbox = amqp.consume(queue)

    amqp.publish(queue, "long", headers={"x-delay": spelled(NEVER)})
    amqp.publish(queue, "short", headers={"x-delay": spelled(50)})

    assert amqp.received(inbox, 1) == ["short"]
    assert inbox[0].headers == {"x-delay": -50}


def test_several_patterns_feed_one_queue_in_publish_order_and_once(amqp, name):
    queue = amqp.bound("amq.mesh", f"{name}/*/new", f"{name}/ord*/>", f"!{name}/*/secret")
    subjects = ["orders/new", "bills/old", "orders/eu/paid", "orders/secret", "bills/new"]

    for subject in subjects:
        amqp.publish(f"{name}/{subject}", subject, exchange="amq.mesh")

    assert amqp.drain(queue) == ["orders/new", "orders/eu/paid", "bills/new"]


def test_a_subject_too_long_for_a_routing_key_is_skipped(amqp, server, name):
    pulled, pushed = (amqp.bound("amq.mesh", f"{name}/>") for _ in range(2))
    inbox = amqp.consume(pushed)
    messages = [{"subject": f"{name}/{level}", "body": level} for level in ("x" * 255, "short")]

    rest(server, "POST", "/v1/publish", {"messages": messages})

    assert (amqp.drain(pulled), amqp.received(inbox, 1)) == (["short"], ["short"])


def test_a_queue_made_over_rest_conflicts_only_with_the_arguments_given(amqp, server, name):
    rest(server, "PUT", f"/v1/queues/{name}", {"max_redeliveries": 3, "ttl_ms": NEVER})

    assert amqp.queue(name) == amqp.queue(name, x_delivery_limit=3)
    with refused(406, "received '4' but current is '3'"):
        amqp.queue(name, x_delivery_limit=4)


def test_counts_and_due_times_survive_a_kill(connect, launch):
    broker = launch()
    amqp = connect(broker)
    counted = amqp.queue(x_delivery_limit=2, x_dead_message_queue="dead")
    waiting = amqp.queue(x_redelivery_delay=NEVER)
    amqp.publish(counted, headers=ELIGIBLE)
    amqp.publish(waiting, "retried")
    for queue in (counted, counted, waiting):
        amqp.channel.basic_nack(amqp.take(queue).tag)
    amqp.publish(waiting, "long", headers={"x-delay": NEVER})
    amqp.publish(waiting, "short", headers={"x-delay": 500})

    broker.kill()
    broker.restart()

    amqp = connect(broker)
    last = amqp.get(counted)
    assert last.headers["x-delivery-count"] == 2
    amqp.channel.basic_nack(last.tag)
    assert reasons(amqp.take("dead")) == ["delivery_limit"]
    assert (amqp.take(waiting).body, amqp.drain(waiting)) == (b"short", [])


def test_after_a_crash_only_what_was_stored_before_it_is_marked_redelivered(connect, launch):
    broker = launch()
    amqp = connect(broker)
    queue = amqp.queue()
    amqp.publish(queue, "a", "b", delivery_mode=2)
    amqp.received(amqp.consume(queue), 2)

    broker.kill()
    broker.restart()

    amqp = connect(broker)
    amqp.publish(queue, "c", "d", delivery_mode=2)
    inbox = amqp.consume(queue)
    assert amqp.received(inbox, 4) == ["a", "b", "c", "d"]
    assert [delivery.method.redelivered for delivery in inbox] == [True, True, False, False]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_only_what_is_durable_survives_a_restart(connect, launch, ending):
    broker = launch()
    amqp = connect(broker)
    exchange = amqp.exchange("topic")
    durable = amqp.queue(x_max_priority=3, x_queue_mode="lazy")
    amqp.channel.queue_bind(durable, exchange, "a.*")
    gone = [amqp.queue(durable=False), amqp.queue(exclusive=True)]
    amqp.publish(durable, "acknowledged", "held", delivery_mode=2)
    amqp.publish(durable, "transient", delivery_mode=1)
    amqp.publish(durable, "no mode")
    amqp.channel.basic_ack(amqp.get(durable).tag)
    amqp.get(durable)
    amqp.sync()

    getattr(broker, ending)()
    broker.restart()

    amqp = connect(broker)
    amqp.publish("a.b", "urgent", exchange=exchange, priority=3)
    amqp.queue(durable, x_max_priority=3, x_queue_mode="lazy")
    left = list(iter(lambda: amqp.get(durable), None))
    assert bodies(left) == ["urgent", "held", "no mode"]
    assert left[1].method.redelivered
    assert not any(map(amqp.exists, gone))
    with refused(406, "inequivalent arg 'x-queue-mode'"):
        amqp.queue(durable, x_max_priority=3)


def test_a_committed_transaction_and_a_stream_survive_a_kill(connect, launch):
    broker = launch()
    amqp = connect(broker)
    queue, stream = amqp.queue(), amqp.queue(x_queue_type="stream")
    amqp.publish(queue, "relayed")
    relay = amqp.connection.channel()
    relay.tx_select()
    method, _, body = relay.basic_get(queue)
    relay.basic_publish("", stream, body)
    relay.basic_ack(method.delivery_tag)
    relay.tx_commit()

    broker.kill()
    broker.restart()

    amqp = connect(broker)
    amqp.channel.basic_qos(prefetch_count=1)
    assert amqp.received(amqp.consume(stream, x_stream_offset=0), 1) == ["relayed"]
    assert amqp.ready(queue) == 0
