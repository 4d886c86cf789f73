"""`published` shows what stock clients have sent."""

import threading

import confluent_kafka
import pika
import pytest

from compat.mesh.clients import Note

pytestmark = pytest.mark.own


def test_every_protocol_is_listed_in_order_and_nothing_is_consumed(kit, amqp, mqtt, kafka, rest):
    amqp.channel.exchange_declare("shop", "topic")
    queue, note = amqp.bind("shop", "#"), Note(b"\xffkettle", "k1", {"till": "3"})

    amqp.publish("order.paid", note, exchange="shop")
    mqtt.publish("order/packed", note)
    kafka.publish("order/sent", note)
    rest.send(f"/v1/queues/{queue}", "text")

    *sent, last = kit.published()
    assert [(m.protocol, m.exchange, m.subject) for m in sent] == [
        ("amqp", "shop", "order/paid"),
        ("mqtt", "amq.mesh", "order/packed"),
        ("kafka", "amq.mesh", "order/sent"),
    ]
    assert {(m.body, m.key, m.headers["till"]) for m in sent} == {(b"\xffkettle", "k1", "3")}
    assert (last.protocol, last.exchange, last.subject, last.body) == ("http", "", queue, b"text")
    assert [m.subject for m in kit.published("order/pa*")] == ["order/paid", "order/packed"]
    assert len(rest.receive(f"/v1/queues/{queue}")) == 2


def test_binary_headers_tombstones_and_properties_are_shown(kit, amqp, kafka):
    amqp.publish("orders", Note(b"x"), delivery_mode=2)
    kafka.producer.send("orders", None, b"\xff", [("id", b"\xfe")]).get(30)

    persistent, tombstone = kit.published()
    assert (persistent.properties["delivery_mode"], persistent.tombstone) == (2, False)
    assert (tombstone.key, tombstone.headers, tombstone.tombstone) == (
        "\udcff",
        {"id": "\udcfe"},
        True,
    )


def test_a_message_is_listed_unless_every_destination_refused_it(kit, amqp):
    full = {"x-max-length": 0, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "dead"}
    amqp.channel.exchange_declare("dead", "fanout")
    amqp.bind("dead", "")
    amqp.bind("amq.topic", "order.*", arguments=full)
    amqp.bind("amq.topic", "order.kept")

    for key in "order/kept", "order/lost":
        with pytest.raises(pika.exceptions.NackError):
            amqp.publish(key, Note(b"x"))

    assert [m.subject for m in kit.published()] == ["order/kept"]


def test_a_pattern_in_another_protocols_spelling_is_warned_of(kit, rest):
    rest.publish("order/paid", "x")

    with pytest.warns(RuntimeWarning, match="some messages match 'order/>'"):
        assert kit.published("order.#") == []


def test_it_waits_for_a_count(kit, rest):
    rest.publish("a", "1")
    threading.Timer(0.05, rest.publish, ["a", "2"]).start()

    assert [m.body for m in kit.published("a", count=2, timeout=30)] == [b"1", b"2"]


def test_a_shortfall_shows_what_happened_instead(kit, amqp):
    amqp.publish("order.payed", Note(b"one kettle"), exchange="amq.direct")

    with pytest.raises(AssertionError) as failure:
        kit.published("order/paid", count=1, timeout=0)

    assert "expected 1 message(s) on 'order/paid'" in str(failure.value)
    assert "'order/payed' b'one kettle'" in str(failure.value)
    assert "no binding of exchange 'amq.direct'" in str(failure.value)


def test_only_committed_transactions_count(kit):
    producer = confluent_kafka.Producer({"bootstrap.servers": kit.kafka, "transactional.id": "t"})
    producer.list_topics("orders", 30)
    producer.init_transactions(30)
    for body, end in (b"no", producer.abort_transaction), (b"yes", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce("orders", body)
        producer.flush(30)
        assert kit.published() == []
        end(30)

    assert [m.body for m in kit.published(count=1)] == [b"yes"]
