"""The console loses, doubles and undoes nothing by surprise, and catches slips as they come."""

import pytest
from playwright.sync_api import expect

from compat.console.scenario import connect
from compat.http.test_operator_views import device
from tests.http.rest import PASSWORD

pytestmark = pytest.mark.extended


def test_a_new_queue_keeps_a_stock_clients_dead_message(console):
    console.open("queues")
    console.complete("New queue", {"Name": " jobs ", "Dead message queue": "dead"}, "Create")
    with connect(console) as amqp:
        channel = amqp.channel()
        channel.basic_publish("", "jobs", b"poison")
        channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
        channel.basic_consume("dead", lambda *_: None)

        console.open("queues/dead")
        console.press("Delete")
        expect(console.dialog).to_contain_text("with its 1 message. Its 1 consumer will be")
        expect(console.dialog).to_contain_text("It is the dead message queue of jobs.")

    console.excuse("net::")
    console.broker.restart()
    console.open()
    expect(console.fact("dead")).to_have_text(["1", "1"])


def test_an_edit_counts_what_it_drops_and_undoes_nobody_elses(console):
    queue = console.api.put("/v1/queues/q", overflow="drop-head", dead_letter_exchange="")
    console.api.send(queue, *["m"] * 200)
    console.excuse(404, 412)
    console.open("queues/q")
    console.press("Edit")
    expect(console.field("Dead-letter exchange")).to_have_value("amq.default")
    expect(console.field("Highest priority")).to_have_count(0)

    console.fill({"Most messages": "10", "Dead-letter exchange": ""})
    console.button("Save").dblclick()
    expect(console.dialog).to_contain_text("This drops 190 messages for good. Nothing is saved")
    assert console.api.get(queue)["ready"] == 200
    console.press("Drop 190 messages")
    expect(console.fact("Ready")).to_have_text("10")
    assert console.api.get(queue)["dead_letter_exchange"] is None

    console.press("Edit")
    console.fill({"Most messages": "50"})
    expect(console.dialog).to_contain_text("406")
    console.api.put(queue, max_messages=20)
    console.press("Save")
    expect(console.dialog).to_contain_text("it has been changed")
    console.api.delete(queue)
    console.press("Save")
    expect(console.dialog).to_contain_text("it has been deleted")
    assert console.api.get("/v1/queues")["total"] == 0
    expect(console.main.get_by_role("alert")).to_have_text("No queue 'q'.")
    expect(console.main.locator(".button:visible, .tiles:visible")).to_have_count(0)


def test_a_double_click_sends_once_and_a_refusal_names_its_cause(console):
    queue = console.api.put("/v1/queues/q", subscriptions=["s"])
    console.api.put("/v1/topics/small", subscriptions=["s"], config={"max.message.bytes": 5})
    console.excuse(429)
    console.open("send?subject=s")

    console.button("Send").dblclick(delay=150)
    expect(console.main).to_contain_text("Sent.")
    console.fill({"Body": "much too long"})
    console.press("Send")

    expect(console.column("Outcomes", 2)).to_contain_text(["max.message.bytes", "Kept a copy"])
    assert console.api.drain(queue) == ["", "much too long"]


def test_a_purges_count_follows_the_queue(console):
    console.api.send(console.api.put("/v1/queues/q"), "a")
    console.open("queues/q")
    console.press("Purge")
    expect(console.dialog).to_contain_text("1 message for good")
    console.api.send("/v1/queues/q", "b", "c")
    expect(console.dialog).to_contain_text("3 messages for good")


def test_a_broadcasting_group_offers_no_retry(console):
    group = console.api.put(f"{console.api.put('/v1/topics/t')}/groups/g", mode="broadcasting")
    console.api.receive(group, consumer="console")
    console.api.send("/v1/topics/t", "a")
    console.open("groups/t/g")
    console.press("Edit")
    expect(console.field("Time to acknowledge")).to_have_count(1)
    expect(console.field("Most redeliveries")).to_have_count(0)
    console.press("Cancel")

    console.follow("Receive")
    console.press("Receive")

    expect(console.rows("Received").locator(".button")).to_have_text(["Acknowledge", "Reject"])


def test_slips_are_caught_as_they_are_typed(console):
    console.api.put("/v1/topics/t")
    console.open("topics/t/subscriptions")
    console.fill({"Pattern": "plant/+/#"})
    console.expect_error("Pattern", "one level is [*]")
    console.press("Use plant/*/>")
    console.press("Subscribe")
    expect(console.rows("Subscriptions").last).to_contain_text("plant/*/>")
    console.fill({"Pattern": "orders.*"})
    console.press("Subscribe")
    console.press("Keep as typed")
    console.press("Subscribe")
    expect(console.main).to_contain_text("did you mean 'orders/*'?")

    console.follow("Groups")
    console.press("New shared group")
    console.fill({"Name": "   ", "Tags": "paid, shipped", "Redelivery delay": "99999 days"})
    console.expect_error("Tags", "paid [|][|] shipped")
    console.expect_error("Redelivery delay", "at most 49710 d")
    console.press("Create")
    console.expect_error("Name", "required")

    console.excuse(400)
    for address, opener, label, typed, advice in (
        ("tail", None, "Pattern", "plant/#", "plant/>"),
        ("retained", None, "Pattern", "plant/+/heat", "plant/[*]/heat"),
        ("roles", "New role", "May read", "a/>\norders.*", "orders/[*]"),
        ("rules", "New rule", "Name", "orders*", "This prefix"),
        ("topics", "New topic", "Configs", "cleanup.polcy: compact", "did you mean cleanup.policy"),
    ):
        console.open(address)
        if opener:
            console.press(opener)
            console.fill({"Name": "new"})
        console.fill({label: typed})
        console.expect_error(label, advice)


def test_a_message_shows_its_bytes_and_a_topic_opens_where_they_are(console):
    topic = console.api.put("/v1/topics/t", partitions=5)
    console.api.send(topic, "\b\x01\x10\x02\x18\x00", None, key="\0\0\0*")
    place = console.api.send(topic, "", key="\0\0\0*")["messages"][0]
    assert place["partition"] > 0
    console.open("topics/t/messages")
    expect(console.column("Messages", 4)).to_have_text(["Binary, 6 B", "Tombstone", "Empty"])

    console.press("Binary, 6 B")

    expect(console.field("Body")).to_contain_text("08 01 10 02 18 00")
    expect(console.fact("Key")).to_contain_text("00 00 00 2a")
    expect(console.fact("Partition")).to_have_text(str(place["partition"]))
    console.field("Key, headers and properties as").get_by_role("button", name="Text").click()
    expect(console.fact("Key")).to_have_text("␀␀␀*")


def test_a_stream_is_among_the_queues_and_a_consumer_leads_to_its_connection(console):
    with connect(console) as amqp, connect(console):
        channel = amqp.channel()
        channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
        channel.queue_declare("jobs", durable=True)
        channel.basic_consume("jobs", lambda *_: None)
        console.api.send("/v1/queues/jobs", "later", headers={"x-delay": 3_600_000})
        console.open("queues")
        expect(console.rows("Streams")).to_contain_text(["log"])
        console.follow("jobs")
        console.follow("Delayed")
        expect(console.rows("Delayed messages")).to_contain_text(["later"])

        console.follow("Consumers")
        console.rows("consumers").get_by_role("link").click()

        expect(console.column("connections", 7)).to_have_text(["1"])


def test_an_exchange_is_made_bound_and_deleted(console):
    console.api.put("/v1/queues/q")
    console.excuse(404)
    console.open("exchanges")
    console.complete("New exchange", {"Name": "shop", "Type": "Topic"}, "Create")
    console.complete("New binding", {"Destination": "q", "Binding key": "order.#"}, "Bind")
    console.follow("q")
    console.follow("Subscriptions")
    expect(console.column("AMQP bindings", 2)).to_have_text(["order.#"])
    expect(console.main).not_to_contain_text("No subscriptions")

    console.follow("shop")
    console.complete("Remove the binding order.# from shop to q", {}, "Remove binding")
    expect(console.main).to_contain_text("No bindings")
    console.complete("Delete", {}, "Delete exchange")
    console.api.refused(404, "GET", "/v1/exchanges/shop")


def test_a_new_password_offers_to_end_what_outlives_the_old(admins_console):
    console = admins_console
    console.api.put("/v1/users/ann", password=PASSWORD, write=[">"])
    client = device(console.broker, "sensor", "ann")
    console.open("users/ann")
    console.log_in("admin")
    console.button("New access key").dblclick(delay=150)
    console.press("Close")

    console.press("Set password")
    expect(console.dialog).to_contain_text("1 live connection and 1 access key")
    ending = {"Close 1 connection": True, "Revoke 1 access key": True}
    console.fill({"Password": "Another-456", **ending})
    console.press("Save")

    expect(console.toast).to_have_text("The password is set.")
    assert console.api.get("/v1/users/ann")["access_keys"] == []
    assert console.api.get("/v1/connections")["total"] == 0
    client.loop(0.05)


def test_the_switcher_names_the_namespace_acted_on_and_a_reader_is_offered_no_change(
    admins_console,
):
    console = admins_console
    console.api.put("/v1/namespaces/shop")
    console.api.put("/v1/users/ann", password=PASSWORD, read=["jobs", "door"])
    console.api.publish("door", "open", retain=True)
    console.open("queues")
    console.log_in("admin")
    expect(console.field("Namespace")).to_have_value("/")
    console.api.put("/v1/users/admin", namespace="shop")
    console.complete("New queue", {"Name": "jobs"}, "Create")
    assert console.api.get("/v1/queues/jobs", namespace="/")["name"] == "jobs"
    at_home = console.api.using(namespace="/")
    at_home.post(f"{at_home.put('/v1/exchanges/secret')}/bindings", name="jobs")

    console.open("queues?namespace=shop")
    expect(console.field("Namespace")).to_have_value("shop")
    console.press("Log out")
    console.log_in("ann")
    expect(console.field("Namespace")).to_have_value("/")

    for address, sign, offered in (
        ("queues", "jobs", []),
        ("queues/jobs", "Receive", ["Receive"]),
        ("queues/jobs/subscriptions", "1 binding that you may not see", ["Receive"]),
        ("connections", "Only those that you may see", []),
        ("send", "You may not use this page", []),
        ("retained", "door", ["Filter"]),
        ("users/ann", "No access keys", ["Change password"]),
    ):
        console.open(address)
        expect(console.main).to_contain_text(sign)
        expect(console.main.locator(".button:visible")).to_have_text(offered)
    change = {"Current password": PASSWORD, "Password": "Another-456"}
    console.complete("Change password", change, "Save")
    expect(console.toast).to_have_text("The password is set.")


def test_a_form_outlasts_its_login(admins_console):
    console = admins_console
    console.api.put("/v1/users/ann", password=PASSWORD, manage=[">"])
    console.open("queues")
    console.log_in("ann")
    console.press("New queue")
    console.fill({"Name": "half-typed"})

    console.api.put("/v1/users/ann", password="Another-456")

    expect(console.page.get_by_role("dialog", name="Log in again")).to_contain_text("has expired")
    console.log_in("ann", "Another-456")
    expect(console.dialog).to_have_count(1)
    console.press("Create")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("half-typed")


def test_on_a_phone_a_rows_actions_are_in_view_and_a_next_page_starts_at_its_top(launch, visit):
    console = visit(launch(), viewport={"width": 360, "height": 700})
    for number in range(100):
        console.api.publish(f"devices/with/a/long/name/{number:03}", "on", retain=True)
    console.open("retained")
    expect(console.button("Clear devices/with/a/long/name/000")).to_be_in_viewport(ratio=1)
    expect(console.button("on").first).to_be_in_viewport(ratio=1)

    console.press("Next")

    expect(console.button("Clear devices/with/a/long/name/050")).to_be_in_viewport(ratio=1)
