"""The pages that send, receive and watch messages, and those that show clients."""

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from playwright.sync_api import expect

from compat.waiting import eventually

pytestmark = pytest.mark.extended


def publish(console, subject, **message):
    console.rest("POST", "publish", messages=[{"subject": subject, **message}])


@pytest.fixture
def sensor(console):
    """An MQTT client with a lasting session, subscribed to `plant/#`."""
    client = Client(CallbackAPIVersion.VERSION2, "sensor", clean_session=False)
    granted = []
    client.on_subscribe = lambda *_: granted.append(True)
    client.connect(console.broker.mqtt_host, console.broker.mqtt_port)
    client.subscribe("plant/#", qos=1)
    eventually(lambda: client.loop(0.05) == 0 and granted)
    yield client
    client.socket().close()


def test_the_overview_follows_traffic_and_raises_alarms(launch, visit):
    console = visit(launch("--alarm-backlog=2"))
    console.rest("PUT", "queues/jobs")
    console.open()
    expect(console.fact("Alarms")).to_have_text("None")

    console.rest("POST", "queues/jobs/messages", messages=[{"body": "job"}] * 3)

    expect(console.page.get_by_role("region", name="Alarms")).to_contain_text("backlog of 3")
    expect(console.page.get_by_role("region", name="Backlog")).to_contain_text("3 messages")
    expect(console.column("Totals by protocol", 2)).to_have_text(["0", "0", "0", "3"])


def test_the_bytes_left_are_those_that_the_broker_counts(launch, visit):
    console = visit(launch("--http-max-message-bytes=40"))
    console.rest("PUT", "queues/jobs")
    console.excuse(413)
    console.open("send?to=queue&queue=jobs")

    console.fill({"Key": "k", "Content type": "a/b", "Headers": "h: v", "Body": "é" * 11})
    expect(console.main).to_contain_text("0 of 40 bytes left")
    console.press("Send")
    expect(console.main).to_contain_text("Sent to jobs")

    console.fill({"Key": "kk"})
    expect(console.main).to_contain_text("1 byte over the limit")
    console.press("Send")
    console.expect_error("Body", "size is 41")


def test_received_messages_are_answered_one_by_one(console):
    console.rest("PUT", "queues/jobs")
    messages = [{"body": '{"id":12345678901234567890}'}, {"body_base64": "/wBB"}]
    console.rest("POST", "queues/jobs/messages", messages=messages)
    console.open("receive?queue=jobs&max=2")
    console.press("Receive")

    console.press(messages[0]["body"])
    console.press("JSON")
    expect(console.field("Body")).to_have_text('{\n  "id": 12345678901234567890\n}')
    console.press("Close")
    console.press("Binary, 3 B")
    expect(console.field("Body")).to_contain_text("ff 00 41")
    console.press("Close")
    console.rows("Received").first.get_by_role("button", name="Acknowledge").click()
    console.rows("Received").last.get_by_role("button", name="Retry").click()

    expect(console.column("Received", 5)).to_have_text(["Acknowledged", "Given back"])
    left = console.rest("GET", "queues/jobs")
    assert (left["ready"], left["unacked"]) == (1, 0)


def test_a_tail_shows_what_matches_until_it_is_stopped(console):
    console.open("tail?pattern=plant/*")
    expect(console.main).to_contain_text("Watching")

    for subject in ("plant/a", "office/a", "plant/b"):
        publish(console, subject, body="21")

    expect(console.column("Messages", 2)).to_have_text(["plant/b", "plant/a"])
    console.press("Stop")
    expect(console.main).to_contain_text("Stopped 2 messages")


def test_a_subject_is_traced_to_every_protocol(console, sensor):
    console.rest("PUT", "queues/alerts", subscriptions=["plant/*/heat"])
    console.rest("PUT", "topics/history", subscriptions=["plant/>"])
    console.open("route")

    console.fill({"Subject": "plant/7/heat"})
    expect(console.column("Destinations", 1)).to_contain_text(["alerts", "sensor", "history"])
    expect(console.column("Destinations", 4)).to_have_text(["plant/*/heat", "plant/#", "plant/>"])
    console.fill({"Subject": "office"})
    expect(console.main).to_contain_text("Nowhere")

    console.open("exchanges")
    console.follow("amq.mesh")
    expect(console.column("bindings", 3)).to_have_text(["alerts"])


def test_connections_sessions_and_retained_messages_are_listed_and_ended(console, sensor):
    publish(console, "office/door", body="open", retain=True)

    console.open("connections")
    console.complete("Close sensor", {}, "Close connection")
    expect(console.main).to_contain_text("Nobody is connected")

    console.open("sessions")
    expect(console.column("sessions", 2)).to_have_text(["Away"])
    expect(console.column("sessions", 3)).to_contain_text(["plant/#"])
    console.complete("End sensor", {}, "End session")
    expect(console.main).to_contain_text("No sessions")

    console.open("retained")
    expect(console.column("Retained messages", 2)).to_have_text(["open"])
    console.complete("Clear office/door", {}, "Clear message")
    expect(console.main).to_contain_text("No retained messages")
