"""How a message's fields are translated between protocols."""

import json
import time
from dataclasses import replace
from decimal import Decimal

import pika
import pytest

from compat.mesh.clients import END, Amqp, Kafka, Mqtt, Note, until_end

pytestmark = pytest.mark.own


def test_every_field_crosses(publisher, reader, name):
    inbox = reader.subscribe(name)
    sent = Note(b"{}", "k-1", {"trace": "é-7", "empty": ""}, "application/json", "c-1", "answers/7")

    publisher.publish(name, sent)

    captured = isinstance(reader, Kafka) and not isinstance(publisher, Kafka)
    added = {"x-subject": name} if captured else {}
    assert next(inbox) == replace(sent, headers=sent.headers | added)


def test_amqp_properties_reach_amqp_untouched_while_others_listen(amqp, mqtt, kafka, name):
    inboxes = [client.subscribe(name) for client in (amqp, mqtt, kafka)]
    sent = pika.BasicProperties(
        headers={"count": 7, "price": Decimal("1.5"), "nested": {"a": [True, None]}},
        app_id="shop",
        message_id="m-1",
        priority=3,
        timestamp=1_700_000_000,
        delivery_mode=2,
    )

    amqp.channel.basic_publish("amq.topic", name, b"body", sent)

    notes = [next(inbox) for inbox in inboxes]
    assert vars(notes[0].raw[1]) == vars(sent)


@pytest.mark.parametrize("kind", [Kafka, Mqtt])
def test_typed_amqp_values_become_text(amqp, connect, name, kind):
    inbox = connect(kind).subscribe(name)
    nested = {"list": [1, "two"], "table": {"on": True}}

    amqp.publish(name, Note(b"", headers={"count": -7, "flag": True, "nested": nested}))

    headers = next(inbox).headers
    assert (headers["count"], headers["flag"]) == ("-7", "true")
    assert json.loads(headers["nested"]) == nested


@pytest.mark.parametrize("kind", [Amqp, Mqtt])
def test_a_tombstone_becomes_an_empty_body(kafka, connect, name, kind):
    inbox = connect(kind).subscribe(name)

    kafka.publish(name, Note(None, key="gone"))

    assert next(inbox) == Note(b"", key="gone")


def test_mqtt_readers_do_without_what_mqtt_cannot_carry(kafka, mqtt, name):
    inbox = mqtt.subscribe(name)
    headers = {"binary": b"\xff\xfe", "nul": b"a\0b", "long": "x" * 70_000, "fine": "yes"}

    kafka.publish(name, Note(b"body", b"\xff", headers, reply_to="wild/#"))

    assert next(inbox) == Note(b"body", headers={"fine": "yes"})


def test_amqp_readers_do_without_what_amqp_cannot_carry(kafka, amqp, name):
    inbox = amqp.subscribe(name)
    headers = {"n" * 300: "long name", "huge": "x" * 200_000, "binary": b"\xff\xfe"}

    kafka.publish(name, Note(b"body", headers=headers, content_type="t" * 300))

    note = next(inbox)
    note.headers.pop("content-type", None)  # too long for the property, it may stay a header
    assert note == Note(b"body", headers={"binary": b"\xff\xfe"})


def test_a_kafka_timestamp_reaches_amqp_in_seconds(kafka, amqp, name):
    inbox = amqp.subscribe(name)

    kafka.publish(name, Note(b""), timestamp_ms=1_700_000_000_999)

    assert next(inbox).raw[1].timestamp == 1_700_000_000


def test_to_kafka_an_amqp_message_has_the_time_of_its_arrival(kafka, amqp, name):
    inbox, before = kafka.subscribe(name), time.time()

    amqp.channel.basic_publish("amq.topic", name, b"", pika.BasicProperties(timestamp=1))

    assert next(inbox).raw.timestamp // 1000 >= int(before) - 1


def test_to_mqtt_a_durable_message_is_qos_1_and_any_other_qos_0(kafka, amqp, mqtt, name):
    inbox = mqtt.subscribe(name)

    amqp.publish(name, Note(b"transient"), delivery_mode=1)
    amqp.publish(name, Note(b"persistent"), delivery_mode=2)
    kafka.publish(name, Note(b"record"))

    received = [next(inbox).raw for _ in range(3)]
    assert {m.payload: m.qos for m in received} == {b"transient": 0, b"persistent": 1, b"record": 1}


def test_to_amqp_only_qos_0_is_transient(amqp, mqtt, name):
    inbox = amqp.subscribe(name)

    for qos in (0, 1, 2):
        mqtt.publish(name, Note(b""), qos=qos)

    assert [next(inbox).raw[1].delivery_mode for _ in range(3)] == [1, 2, 2]


def test_a_delay_from_any_protocol_holds_a_message_in_a_queue_once(publisher, amqp, name):
    inbox = amqp.subscribe(name)

    publisher.publish(name, Note(b"held", headers={"x-delay": "3600000"}))
    publisher.publish(name, Note(b"brief", headers={"x-delay": "50"}))

    note = next(inbox)
    assert (note.body, int(note.headers["x-delay"])) == (b"brief", -50)


def test_any_protocol_can_mark_a_message_for_the_dead_message_queue(publisher, amqp, name):
    dead = amqp.bind("amq.mesh")
    amqp.bind("amq.mesh", name, arguments={"x-message-ttl": 0, "x-dead-message-queue": dead})

    publisher.publish(name, Note(b"discarded"))
    for body in (b"kept", END):
        publisher.publish(name, Note(body, headers={"x-dmq-eligible": "true"}))

    assert until_end(amqp.read(dead)) == [b"kept"]
