"""Queues in the console, with stock AMQP clients at the other end."""

import re
from urllib.parse import quote

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker
from playwright.sync_api import expect

from compat.waiting import eventually

pytestmark = pytest.mark.extended

MARKUP = "<img src=x onerror=alert(1)><b>a/b?#%</b>"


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


@pytest.fixture
def amqp(console):
    with connect(console) as connection:
        yield connection


def test_a_queue_from_its_making_to_a_redrive(console, amqp):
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

    consumers.picky = False
    console.complete("Redrive", {}, "Redrive")
    expect(console.toast).to_have_text("Redrove 1 message.")
    expect(console.fact("Ready")).to_have_text("0")
    consumers.await_total(11)
    assert sum(bodies.count("poison") for bodies in consumers.got.values()) == 3


def test_names_and_bodies_that_hold_html_show_as_text(console):
    console.open("queues")
    console.complete("New queue", {"Name": MARKUP}, "Create")
    expect(console.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    message = {"body": MARKUP, "key": MARKUP, "headers": {MARKUP: MARKUP}}
    console.rest("POST", f"queues/{quote(MARKUP, safe='')}/messages", messages=[message])

    console.follow("Queues")
    console.follow(MARKUP)
    console.follow("Messages")
    console.press(MARKUP)

    expect(console.dialog.get_by_role("region", name="Body")).to_have_text(MARKUP)
    expect(console.fact("Key")).to_have_text(MARKUP)
    expect(console.rows("Headers").locator("td")).to_have_text([MARKUP, MARKUP])
    expect(console.page.locator("b, img[src=x]")).to_have_count(0)


def test_errors_stand_beside_their_fields_and_nothing_is_overwritten(console):
    console.rest("PUT", "queues/taken", max_consumers=7)
    console.excuse(412)
    console.open("queues")
    console.press("New queue")

    for values, label, error in (
        ({}, "Name", "required"),
        ({"Name": "taken"}, "Name", "taken"),
        ({"Name": "."}, "Name", "cannot address"),
        ({"Name": "fresh", "Most consumers": "0"}, "Most consumers", "at least 1"),
        ({"Most consumers": "", "Time to live": "soon"}, "Time to live", "number and a unit"),
    ):
        console.fill(values)
        console.press("Create")
        console.expect_error(label, error)
        expect(console.field(label)).to_be_focused()

    console.fill({"Time to live": "1.5h", "Most bytes": "10 MiB"})
    console.press("Create")
    expect(console.fact("Time to live")).to_have_text("90 m")
    made = console.rest("GET", "queues/fresh")
    assert (made["ttl_ms"], made["max_bytes"]) == (5_400_000, 10 * 2**20)
    assert console.rest("GET", "queues/taken")["max_consumers"] == 7


def test_messages_are_paged_and_purging_and_deleting_ask_first(console):
    console.rest("PUT", "queues/jobs")
    console.rest("POST", "queues/jobs/messages", messages=[{"body": f"m{n}"} for n in range(30)])
    console.open("queues/jobs/messages")
    expect(console.rows("Messages")).to_have_count(25)
    console.press("Next")
    expect(console.column("Messages", 3)).to_have_text([f"m{n}" for n in range(25, 30)])

    console.press("Purge")
    expect(console.dialog).to_contain_text("30 messages")
    console.page.keyboard.press("Enter")  # on Cancel, which has the focus
    expect(console.page.get_by_role("button", name="Purge", exact=True)).to_be_focused()
    assert console.rest("GET", "queues/jobs")["ready"] == 30

    console.complete("Purge", {}, "Purge queue")
    expect(console.main).to_contain_text("No messages")
    console.excuse(404)  # a poll may cross the deletion
    console.complete("Delete", {}, "Delete queue")
    expect(console.main).to_contain_text("No queues yet")


def test_a_thousand_queues_are_paged_searched_and_sorted_while_live(console):
    queues = [{"name": f"q{number:04}", "vhost": "/", "durable": True} for number in range(1000)]
    console.rest("POST", "definitions", queues=queues)
    console.open("queues")
    console.press("Next")
    expect(console.main).to_contain_text(re.compile("51.100 of 1,000"))

    console.field("Search queues").press_sequentially("q09")
    expect(console.main).to_contain_text("of 100")
    console.rest("POST", "queues/q0901/messages", messages=[{"body": ""}] * 3)
    expect(console.column("queues", 2).nth(1)).to_have_text("3")
    console.page.keyboard.type("0")  # the update has left the focus and the text alone
    expect(console.rows("queues")).to_have_count(10)

    console.press("Backlog")
    expect(console.rows("queues").first).to_contain_text("q0901")
    console.page.reload()
    expect(console.field("Search queues")).to_have_value("q090")
    expect(console.rows("queues").first).to_contain_text("q0901")
