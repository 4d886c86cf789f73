"""Topics and their groups in the console."""

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from playwright.sync_api import expect

from compat.http.test_open_transactions import open_transaction

pytestmark = pytest.mark.extended


def fill_topic(console, count):
    messages = [{"body": f"m{number}"} for number in range(count)]
    console.rest("POST", "topics/events/messages", messages=messages)


def test_a_topic_is_made_edited_and_browsed_by_offset_and_time(console):
    console.open("topics")
    settings = {"Name": "events", "Partitions": "1", "Retention": "72h"}
    console.complete("New topic", settings | {"Configs": "max.message.bytes: 5000"}, "Create")
    fill_topic(console, 60)
    assert console.rest("GET", "topics/events")["retention_hours"] == 72

    console.follow("Partition 0")
    bodies = console.column("Messages", 4)
    expect(bodies.last).to_have_text("m59")
    console.press("Older")
    expect(bodies.first).to_have_text("m10")
    console.fill({"Offset": "57"})
    console.press("Show")
    expect(bodies).to_have_text(["m57", "m58", "m59"])
    console.fill({"From": "A time", "Local time": "2001-01-01T00:00"})
    console.press("Show")
    expect(bodies.first).to_have_text("m0")

    console.complete("Edit", {"Retention": "for ever", "Configs": ""}, "Save")
    console.follow("Settings")
    expect(console.fact("Retention")).to_have_text("For ever")
    assert console.rest("GET", "topics/events")["config"] == {"retention.ms": "-1"}


def test_groups_of_both_kinds_show_their_lag_and_are_reset(console):
    console.rest("PUT", "topics/events", partitions=1)
    fill_topic(console, 10)
    consumer = KafkaConsumer(bootstrap_servers=console.broker.kafka, group_id="analytics")
    consumer.commit({TopicPartition("events", 0): OffsetAndMetadata(4, "", -1)})
    consumer.close()

    console.open("topics/events/groups")
    console.complete("New shared group", {"Name": "billing"}, "Create")
    console.follow("Receive")
    console.fill({"At most": "3", "Acknowledge automatically": True})
    console.press("Receive")
    expect(console.column("Received", 5)).to_have_text(["Acknowledged"] * 3)

    console.open("groups")
    expect(console.column("groups", 4)).to_have_text(["6", "7"])
    console.follow("billing")
    console.complete("Reset", {"Move to": "The earliest message"}, "Reset group")
    expect(console.fact("Lag")).to_have_text("10")

    console.follow("Groups")
    console.follow("analytics")
    console.complete("Reset", {"Move to": "Offsets", "Offsets": "0: 9"}, "Reset group")
    expect(console.fact("Lag")).to_have_text("1")
    console.follow("Consumers")
    expect(console.main).to_contain_text("No consumers")


def test_an_open_transaction_is_named_while_it_holds_records_back(console):
    console.rest("PUT", "topics/events", partitions=1)
    producer = open_transaction(console.broker, "events", "invoicing")
    fill_topic(console, 10)

    console.open("topics")
    expect(console.page.get_by_text("Open transaction")).to_be_visible()
    console.follow("events")
    expect(console.column("Open transactions", 2)).to_have_text(["invoicing"])
    expect(console.column("Open transactions", 6)).to_have_text(["11"])
    producer.abort_transaction(30)

    expect(console.page.get_by_text("Held back by open transactions")).to_be_hidden()
