"""The console's main scenario, with stock AMQP clients at the other end."""

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker
from playwright.sync_api import expect

from compat.waiting import eventually


class Consumers:
    """AMQP consumers of one queue, which acknowledge all but the body `poison`."""

    def __init__(self, connection, queue, names):
        self.got = {name: [] for name in names}
        self.picky = True
        self._connection = connection
        for name in names:
            connection.channel().basic_consume(queue, self._take, consumer_tag=name)

    def _take(self, channel, delivery, _, body):
        self.got[delivery.consumer_tag].append(body.decode())
        if self.picky and body == b"poison":
            channel.basic_nack(delivery.delivery_tag)
        else:
            channel.basic_ack(delivery.delivery_tag)

    def await_total(self, total):
        def arrived():
            self._connection.process_data_events()
            return sum(map(len, self.got.values())) == total

        eventually(arrived)


def connect(console):
    return pika.BlockingConnection(pika.URLParameters(console.broker.amqp_url))


def queue_from_its_making_to_a_redrive(console):
    with connect(console) as amqp:
        _play(console, amqp)


def _play(console, amqp):
    console.open("queues")
    settings = {"Name": "orders", "Access": "Exclusive", "Most consumers": "3"}
    console.complete("New queue", settings, "Create")
    console.follow("Subscriptions")
    for pattern in ("orders/*/created", "refunds/>"):
        console.fill({"Pattern": pattern})
        console.press("Subscribe")
        expect(console.rows("Subscriptions").last).to_contain_text(pattern)

    consumers = Consumers(amqp, "orders", ["first", "second", "third"])
    with connect(console) as late, pytest.raises(ChannelClosedByBroker, match="403"):
        Consumers(late, "orders", ["fourth"])
    console.follow("Consumers")
    expect(console.fact("Consumers")).to_have_text("3 of 3")
    expect(console.column("consumers", 4)).to_have_text(["Active", "Standby", "Standby"])

    publisher = amqp.channel()
    for number in range(5):
        publisher.basic_publish("amq.topic", f"orders.shop{number}.created", b"order")
    consumers.await_total(5)
    expect(console.column("consumers", 5)).to_have_text(["5", "0", "0"])

    console.complete("Edit", {"Access": "Round robin"}, "Save")
    expect(console.column("consumers", 4)).to_have_text(["Active"] * 3)
    for _ in range(3):
        publisher.basic_publish("amq.topic", "refunds.eu.card", b"refund")
    consumers.await_total(8)
    expect(console.column("consumers", 5)).to_have_text(["6", "1", "1"])

    console.complete("Edit", {"Most redeliveries": "1", "Dead message queue": "dead"}, "Save")
    console.follow("Send")
    console.fill({"Body": "poison"})
    console.press("Send")
    consumers.await_total(10)
    console.follow("orders")
    console.follow("Summary")
    console.follow("dead")
    expect(console.rows("Messages")).to_contain_text(["Out of redeliveries in orders"])
    expect(console.column("Messages", 5)).to_have_text(["2"])

    consumers.picky = False
    console.complete("Redrive", {}, "Redrive")
    expect(console.toast).to_have_text("Redrove 1 message.")
    expect(console.fact("Ready")).to_have_text("0")
    consumers.await_total(11)
    assert sum(bodies.count("poison") for bodies in consumers.got.values()) == 3
