"""Tests of the order service. The fixture `triwire` comes with the package."""

import time
from contextlib import closing

import pika
import pytest
from orders import Books, PaymentFailed, Shop

KETTLE = {"id": 1, "item": "kettle", "price": 25}
TEAPOT = {"id": 2, "item": "teapot", "price": 13}


@pytest.fixture
def shop(triwire):
    with closing(Shop(triwire.amqp_url)) as shop:
        yield shop


def charges_of(shop):
    """Run the payment worker until its queue is empty, and return what it has charged."""
    charged = []
    shop.take_payments(charged.append, paid=set())
    return charged


def test_placing_an_order_publishes_it(triwire, shop):
    shop.place(KETTLE)

    [message] = triwire.published("order/placed", count=1)
    assert message.exchange == "shop"
    assert message.json() == KETTLE


def test_a_failing_payment_is_retried_for_ten_minutes_and_then_is_dead(triwire, shop):
    attempts = []

    def decline(order):
        attempts.append(order)
        raise PaymentFailed

    shop.place(KETTLE)
    shop.take_payments(decline, paid=set())
    for minutes in 1, 3, 6:
        assert shop.channel.basic_get("payments.dead")[0] is None
        triwire.advance(minutes * 60)
        shop.take_payments(decline, paid=set())

    assert attempts == [KETTLE] * 4
    _, properties, _ = shop.channel.basic_get("payments.dead")
    assert properties.headers["failures"] == 4


def test_an_order_that_is_delivered_twice_is_charged_once(triwire, shop):
    shop.place(KETTLE)

    with triwire.fault("duplicate", match="order/placed"):
        assert charges_of(shop) == [KETTLE]


def test_an_order_whose_confirm_is_lost_is_sent_again_and_charged_once(triwire, shop):
    triwire.fault("lose_ack", times=1)

    shop.place(KETTLE)

    assert len(triwire.published("order/placed")) == 2
    assert charges_of(shop) == [KETTLE]


def test_a_refused_order_is_sent_again(triwire, shop):
    triwire.fault("refuse", times=2)

    shop.place(KETTLE)

    assert len(triwire.published("order/placed")) == 1


def test_the_customer_is_told_when_the_broker_keeps_refusing(triwire, shop):
    with triwire.fault("refuse"), pytest.raises(pika.exceptions.NackError):
        shop.place(KETTLE)

    assert triwire.published() == []


def test_a_rebalance_counts_no_order_twice(triwire, shop):
    def poll_until(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            books.poll()

    with closing(Books(triwire.kafka)) as books:
        poll_until(lambda: books.assignments == 1)
        shop.place(KETTLE)
        charges_of(shop)
        poll_until(lambda: books.total)

        triwire.rebalance("books")
        poll_until(lambda: books.assignments == 2)
        shop.place(TEAPOT)
        charges_of(shop)
        poll_until(lambda: books.total > 25)

    assert books.total == 25 + 13


def test_orders_outlive_a_crash_of_the_broker(triwire, shop):
    shop.place(KETTLE)

    triwire.restart()
    shop.place(TEAPOT)  # which finds its connection gone, and makes another

    assert charges_of(shop) == [KETTLE, TEAPOT]
