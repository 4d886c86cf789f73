"""Expiry, length limits and dead-letter exchanges."""

import datetime

import pytest
from pika.exceptions import NackError

from compat.amqp.client import bodies
from compat.waiting import eventually


def deaths(delivery):
    return [(d["queue"], d["reason"], d["count"]) for d in delivery.headers["x-death"]]


@pytest.mark.parametrize("which", ["first", "last"])
def test_a_headers_exchange_sorts_dead_letters_by_where_and_why_they_died(amqp, which):
    exchange = amqp.exchange("headers")
    queue = amqp.queue(x_dead_letter_exchange=exchange)
    wanted = {"x_match": "all-with-x", f"x_{which}_death_queue": queue}
    rejected = amqp.bound(exchange, **wanted, **{f"x_{which}_death_reason": "rejected"})
    expired = amqp.bound(exchange, **wanted, **{f"x_{which}_death_reason": "expired"})

    amqp.publish(queue, "late", expiration="0")
    amqp.publish(queue, "bad")
    amqp.channel.basic_reject(amqp.take(queue).tag, requeue=False)

    assert bodies([amqp.take(rejected), amqp.take(expired)]) == ["bad", "late"]


def test_a_rejected_message_says_where_and_why_it_died(amqp):
    exchange = amqp.exchange()
    queue, dead = amqp.dead_lettering()
    amqp.channel.queue_bind(queue, exchange, "k")
    headers = {"CC": ["cc"], "BCC": ["bcc"]}
    amqp.publish("k", exchange=exchange, headers=headers, expiration="600000", app_id="a")

    amqp.channel.basic_reject(amqp.get(queue).tag, requeue=False)

    letter = amqp.take(dead)
    assert (letter.method.exchange, letter.method.routing_key) == ("", dead)
    assert (letter.properties.expiration, letter.properties.app_id) == (None, "a")
    assert not letter.method.redelivered
    assert isinstance(letter.headers["x-death"][0].pop("time"), datetime.datetime)
    facts = {"queue": queue, "reason": "rejected", "exchange": exchange}
    assert letter.headers == {
        "CC": ["cc"],
        "x-death": [
            facts | {"count": 1, "routing-keys": ["k", "cc"], "original-expiration": "600000"}
        ],
        **{f"x-{when}-death-{k}": v for when in ("first", "last") for k, v in facts.items()},
    }


def test_a_dead_letter_keeps_its_key_unless_the_queue_gives_one(amqp):
    exchange = amqp.exchange()
    queue = amqp.queue(x_dead_letter_exchange=exchange, x_message_ttl=0)
    dead = amqp.bound(exchange, queue)

    amqp.publish(queue)

    letter = amqp.take(dead)
    assert (letter.method.exchange, letter.method.routing_key) == (exchange, queue)
    assert deaths(letter) == [(queue, "expired", 1)]


def test_a_missing_dead_letter_exchange_drops_the_message(amqp, name):
    queue = amqp.queue(x_dead_letter_exchange=name)
    amqp.publish(queue, "a", "b")

    amqp.channel.basic_reject(amqp.get(queue).tag, requeue=False)

    assert amqp.drain(queue) == ["b"]


@pytest.mark.parametrize(("queue_ttl", "own_ttl"), [(50, None), (50, "600000"), (600000, "50")])
def test_the_shorter_lifetime_counts(amqp, queue_ttl, own_ttl):
    queue, dead = amqp.dead_lettering(x_message_ttl=queue_ttl)

    amqp.publish(queue, expiration=own_ttl)

    assert deaths(amqp.take(dead)) == [(queue, "expired", 1)]
    assert amqp.ready(queue) == 0


def test_a_ttl_of_zero_delivers_to_a_waiting_consumer_and_expires_on_requeue(amqp):
    queue, dead = amqp.dead_lettering(x_message_ttl=0)
    inbox = amqp.consume(queue, tag="mine")
    amqp.publish(queue, "m", delivery_mode=2)
    assert amqp.received(inbox, 1) == ["m"]

    amqp.channel.basic_cancel("mine")
    amqp.channel.basic_nack(inbox[0].tag)

    assert deaths(amqp.take(dead)) == [(queue, "expired", 1)]


def test_a_message_expires_after_the_one_ahead_of_it_is_consumed(amqp):
    queue, dead = amqp.dead_lettering()
    amqp.publish(queue, "lasting")
    amqp.publish(queue, "expiring", expiration="200")

    assert amqp.get(queue, auto_ack=True).body == b"lasting"

    assert amqp.take(dead).body == b"expiring"


@pytest.mark.parametrize("limit", [{"x_max_length": 2}, {"x_max_length_bytes": 5}])
def test_a_full_queue_drops_its_head(amqp, limit):
    queue, dead = amqp.dead_lettering(**limit)

    amqp.publish(queue, "aa", "bb", "cc")

    letter = amqp.take(dead)
    assert (letter.body, deaths(letter)) == (b"aa", [(queue, "maxlen", 1)])
    assert amqp.drain(queue) == ["bb", "cc"]


def test_unacknowledged_messages_do_not_count_towards_the_length(amqp):
    queue = amqp.queue(x_max_length=1, x_overflow="reject-publish")
    amqp.publish(queue, "held")
    amqp.get(queue)

    amqp.publish(queue, "ready")

    assert amqp.drain(queue) == ["ready"]


def test_reject_publish_dlx_dead_letters_what_it_refuses(amqp):
    queue, dead = amqp.dead_lettering(x_max_length=1, x_overflow="reject-publish-dlx")
    amqp.publish(queue, "kept")

    with pytest.raises(NackError):
        amqp.publish(queue, "refused")

    assert (amqp.take(dead).body, amqp.drain(queue)) == (b"refused", ["kept"])


def test_a_retry_loop_keeps_one_counted_entry_per_queue_and_reason(amqp, name):
    work, wait = f"{name}-work", f"{name}-wait"
    amqp.queue(work, x_dead_letter_exchange="", x_dead_letter_routing_key=wait)
    amqp.queue(wait, x_dead_letter_exchange="", x_dead_letter_routing_key=work, x_message_ttl=1)
    amqp.publish(work, headers={"mine": [1, "two"]})

    for rounds, (method, *_) in enumerate(amqp.channel.consume(work, inactivity_timeout=30), 1):
        amqp.channel.basic_reject(method.delivery_tag, requeue=False)
        if rounds == 200:
            amqp.channel.cancel()
            break

    last = amqp.take(work)
    assert deaths(last) == [(wait, "expired", 200), (work, "rejected", 200)]
    assert (last.headers["x-first-death-queue"], last.headers["x-last-death-queue"]) == (work, wait)
    assert last.headers["mine"] == [1, "two"]


def test_a_loop_that_no_consumer_is_part_of_drops_the_message(amqp):
    exchange = amqp.exchange("fanout")
    looping = amqp.queue(x_dead_letter_exchange=exchange, x_message_ttl=1)
    amqp.channel.queue_bind(looping, exchange)
    watcher = amqp.bound(exchange)

    for body in ("first", "second"):
        amqp.publish(looping, body)
        assert amqp.take(watcher).body.decode() == body

    assert (amqp.drain(watcher), amqp.drain(looping)) == ([], [])


def test_the_x_death_that_a_client_publishes_is_not_counted_on(amqp):
    queue, dead = amqp.dead_lettering()
    claimed = [{"queue": queue, "reason": "rejected", "count": 5}]
    amqp.publish(queue, headers={"x-death": claimed})

    amqp.channel.basic_reject(amqp.get(queue).tag, requeue=False)

    assert deaths(amqp.take(dead)) == [(queue, "rejected", 1)]


@pytest.mark.parametrize(("limit", "deliveries"), [({"x_delivery_limit": 2}, 3), ({}, 21)])
def test_a_quorum_queue_counts_deliveries_up_to_its_limit(amqp, limit, deliveries):
    queue, dead = amqp.dead_lettering(x_queue_type="quorum", **limit)
    amqp.publish(queue)

    counts = []
    for _ in range(deliveries):
        delivery = amqp.take(queue)
        counts.append(delivery.headers.get("x-delivery-count"))
        amqp.channel.basic_nack(delivery.tag)

    assert counts == [None, *range(1, deliveries)]
    assert deaths(amqp.take(dead)) == [(queue, "delivery_limit", 1)]


@pytest.mark.parametrize("arguments", [{}, {"x_queue_type": "quorum", "x_delivery_limit": -1}])
def test_without_a_limit_a_message_is_tried_forever(amqp, arguments):
    queue = amqp.queue(**arguments)
    amqp.publish(queue)
    inbox = amqp.consume(queue)

    for count in range(1, 25):
        amqp.received(inbox, count)
        amqp.channel.basic_nack(inbox[-1].tag)

    assert amqp.received(inbox, 25) == ["m"] * 25


def test_a_classic_queue_adds_no_header_to_a_redelivery(amqp):
    queue = amqp.queue()
    amqp.publish(queue)

    amqp.channel.basic_nack(amqp.get(queue).tag)

    assert amqp.take(queue).properties.headers is None


def test_dead_letters_keep_their_order(amqp):
    queue, dead = amqp.dead_lettering()
    amqp.publish(queue, "a", "b", "c")
    held = [amqp.get(queue) for _ in range(3)]

    amqp.channel.basic_nack(held[-1].tag, multiple=True, requeue=False)

    eventually(lambda: amqp.ready(dead) == 3)
    assert amqp.drain(dead) == bodies(held)
