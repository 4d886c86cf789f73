"""What a publisher sends, and what it is told."""

import datetime
import random
from decimal import Decimal

import pika
import pytest
from pika.exceptions import NackError, UnroutableError

from compat.amqp.client import refused

REPLY_QUEUE = "amq.rabbitmq.reply-to"


@pytest.mark.parametrize("delivery_mode", [None, 1, 2])
def test_every_property_arrives_as_sent(amqp, delivery_mode):
    sent = {
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "headers": {
            "text": "é",
            "bytes": b"\xff",
            "numbers": [1, -(2**40), Decimal("3.14")],
            "table": {"true": True, "void": None},
            "time": datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
        },
        "delivery_mode": delivery_mode,
        "priority": 3,
        "correlation_id": "c",
        "reply_to": "r",
        "expiration": "600000",
        "message_id": "m",
        "timestamp": 1700000000,
        "type": "t",
        "user_id": "guest",
        "app_id": "a",
        "cluster_id": "k",
    }
    queue = amqp.queue()

    amqp.publish(queue, **sent)

    assert vars(amqp.get(queue).properties) == sent


@pytest.mark.parametrize("size", [0, 1, 131064, 131065, 1_000_000])
def test_each_queue_gets_the_whole_body_whatever_its_size(amqp, size):
    body = random.Random(size).randbytes(size)
    exchange = amqp.exchange("fanout")
    queues = [amqp.bound(exchange) for _ in range(3)]

    amqp.publish("", body, exchange=exchange, delivery_mode=2)

    assert [amqp.get(queue, auto_ack=True).body == body for queue in queues] == [True] * 3


def test_a_message_over_the_limit_closes_only_its_channel(amqp):
    queue = amqp.queue()

    with refused(406, "message size 16777217 is larger than configured max size 16777216"):
        amqp.publish(queue, bytes(2**24 + 1))

    assert amqp.ready(queue) == 0


def test_an_unroutable_message_comes_back_only_if_mandatory(amqp, name):
    amqp.publish(name, "dropped")

    with pytest.raises(UnroutableError) as caught:
        amqp.publish(name, "returned", mandatory=True, message_id="m")

    (returned,) = caught.value.messages
    assert (returned.method.reply_code, returned.method.reply_text) == (312, "NO_ROUTE")
    assert (returned.method.routing_key, returned.body) == (name, b"returned")
    assert returned.properties.message_id == "m"


def test_a_route_follows_its_queue_through_declare_and_delete(amqp, name):
    with pytest.raises(UnroutableError):
        amqp.publish(name, mandatory=True)
    amqp.publish(amqp.queue(name), mandatory=True)
    amqp.channel.queue_delete(name)

    with pytest.raises(UnroutableError):
        amqp.publish(name, mandatory=True)


def test_publishing_to_a_deleted_exchange_is_404(amqp):
    exchange = amqp.exchange()
    amqp.publish("k", exchange=exchange)
    amqp.channel.exchange_delete(exchange)

    with refused(404, f"NOT_FOUND - no exchange '{exchange}' in vhost '/'"):
        amqp.publish("k", exchange=exchange)


def test_publishing_to_an_internal_exchange_is_403(amqp):
    exchange = amqp.exchange(internal=True)

    with refused(403, f"cannot publish to internal exchange '{exchange}' in vhost '/'"):
        amqp.publish("k", exchange=exchange)


def test_a_publisher_cannot_claim_another_user(amqp):
    with refused(406, "user_id property set to 'bob' but authenticated user was 'guest'"):
        amqp.publish("k", user_id="bob")


@pytest.mark.parametrize("expiration", ["soon", "-1", "", " 1", "1.5", "99999999999999"])
def test_a_wrong_expiration_is_406(amqp, expiration):
    with refused(406, f"PRECONDITION_FAILED - invalid expiration '{expiration}'"):
        amqp.publish("k", expiration=expiration)


def test_a_full_queue_nacks_while_one_with_room_keeps_the_message(amqp):
    exchange = amqp.exchange("fanout")
    full, roomy = amqp.queue(x_max_length=1, x_overflow="reject-publish"), amqp.bound(exchange)
    amqp.channel.queue_bind(full, exchange)
    amqp.publish("", "a", exchange=exchange)

    with pytest.raises(NackError):
        amqp.publish("", "b", exchange=exchange)

    assert (amqp.drain(full), amqp.drain(roomy)) == (["a"], ["a", "b"])


def test_direct_reply_to_reaches_the_asking_channel(amqp, other):
    queue = amqp.queue()
    replies = amqp.consume(REPLY_QUEUE, auto_ack=True)
    amqp.publish(queue, "question", reply_to=REPLY_QUEUE, correlation_id="7")

    address = other.get(queue).properties.reply_to
    assert address.startswith(f"{REPLY_QUEUE}.")
    assert other.channel.queue_declare(address, passive=True).method.consumer_count == 1
    other.publish(address, "answer", mandatory=True, correlation_id="7")

    assert amqp.received(replies, 1) == ["answer"]
    assert replies[0].properties.correlation_id == "7"


@pytest.mark.own
def test_a_direct_reply_to_a_consumer_that_has_gone_is_unroutable(amqp, other):
    queue = amqp.queue()
    amqp.consume(REPLY_QUEUE, auto_ack=True)
    amqp.publish(queue, reply_to=REPLY_QUEUE)
    amqp.close()

    with pytest.raises(UnroutableError):
        other.publish(other.get(queue).properties.reply_to, mandatory=True)


def test_a_new_reply_consumer_has_a_new_address(amqp, other):
    queue = amqp.queue()
    for answer in ("first", "second"):
        replies = amqp.consume(REPLY_QUEUE, auto_ack=True, tag=answer)
        amqp.publish(queue, reply_to=REPLY_QUEUE)
        other.publish(other.get(queue).properties.reply_to, answer)

        assert amqp.received(replies, 1) == [answer]
        amqp.channel.basic_cancel(answer)


def test_direct_reply_to_needs_one_consumer_that_does_not_acknowledge(amqp):
    with refused(406, "fast reply consumer does not exist"):
        amqp.publish("k", reply_to=REPLY_QUEUE)
    with refused(406, "reply consumer cannot acknowledge"):
        amqp.consume(REPLY_QUEUE)
    amqp.consume(REPLY_QUEUE, auto_ack=True)
    with refused(406, "reply consumer already set"):
        amqp.consume(REPLY_QUEUE, auto_ack=True)


@pytest.fixture
def transaction(amqp):
    channel = amqp.connection.channel()
    channel.tx_select()
    return channel


def test_a_transaction_publishes_on_commit_and_not_after_rollback(amqp, transaction):
    queue = amqp.queue()
    transaction.basic_publish("", queue, "discarded")
    transaction.tx_rollback()
    for body in ("a", "b"):
        transaction.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
    amqp.sync(transaction)
    assert amqp.ready(queue) == 0

    transaction.tx_commit()

    assert amqp.drain(queue) == ["a", "b"]


def test_a_rolled_back_acknowledgement_leaves_the_message_held(amqp, transaction):
    queue = amqp.queue()
    amqp.publish(queue, "a", "b", "c")
    tags = [transaction.basic_get(queue)[0].delivery_tag for _ in range(3)]
    transaction.basic_ack(tags[0])
    transaction.tx_rollback()
    transaction.basic_ack(tags[1], multiple=True)
    transaction.tx_commit()
    transaction.basic_ack(tags[2])
    assert amqp.ready(queue) == 0

    transaction.close()

    assert amqp.take(queue).body == b"c"
    assert amqp.ready(queue) == 0


def test_recover_spares_what_an_open_transaction_has_acknowledged(amqp, transaction):
    queue = amqp.queue()
    amqp.publish(queue, "acknowledged", "held")
    transaction.basic_ack(transaction.basic_get(queue)[0].delivery_tag)
    transaction.basic_get(queue)

    transaction.basic_recover(requeue=True)
    transaction.tx_commit()

    assert amqp.drain(queue) == ["held"]


def test_a_transaction_that_meets_a_full_queue_is_406(amqp, transaction):
    queue = amqp.queue(x_max_length=0, x_overflow="reject-publish")
    transaction.basic_publish("", queue, "m")

    with refused(406, "partial tx completion"):
        transaction.tx_commit()


@pytest.mark.parametrize("ending", ["tx_commit", "tx_rollback"])
def test_ending_a_transaction_that_never_began_is_406(amqp, ending):
    with refused(406, "PRECONDITION_FAILED - channel is not transactional"):
        getattr(amqp.connection.channel(), ending)()


def test_confirms_and_transactions_exclude_each_other(amqp, transaction):
    with refused(406, "cannot switch from confirm to tx mode"):
        amqp.channel.tx_select()
    with refused(406, "cannot switch from tx to confirm mode"):
        transaction.confirm_delivery()
