"""Streams, which are topics."""

import datetime

import kafka
import pytest
from pika.exceptions import ConnectionClosedByBroker

from compat.amqp.client import refused


@pytest.fixture
def stream(amqp):
    stream = amqp.queue(x_queue_type="stream", x_max_age="7D", x_max_length_bytes=10**9)
    amqp.publish(stream, "0", "1", "2")
    amqp.channel.basic_qos(prefetch_count=100)
    return stream


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        ("first", "0123"),
        ("last", "23"),
        ("next", "3"),
        (None, "3"),
        (1, "123"),
        ("1h", "0123"),
        (datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC), "0123"),
    ],
)
def test_a_consumer_starts_where_it_asks(amqp, stream, offset, expected):
    inbox = amqp.consume(stream, **({} if offset is None else {"x_stream_offset": offset}))

    amqp.publish(stream, "3")

    assert amqp.received(inbox, len(expected)) == list(expected)
    assert [d.headers["x-stream-offset"] for d in inbox] == [int(n) for n in expected]


def test_acknowledging_makes_room_and_removes_nothing(amqp, stream):
    amqp.channel.basic_qos(prefetch_count=1)
    inbox = amqp.consume(stream, x_stream_offset="first")
    for count in range(1, 4):
        assert len(amqp.received(inbox, count)) == count
        amqp.channel.basic_ack(inbox[-1].tag)

    assert amqp.received(amqp.consume(stream, x_stream_offset="first"), 1) == ["0"]


def test_a_stream_can_be_bound_and_deleted(amqp, stream):
    exchange = amqp.exchange("topic")
    amqp.channel.queue_bind(stream, exchange, "a.*")
    inbox = amqp.consume(stream)

    amqp.publish("a.b", "bound", exchange=exchange, mandatory=True, message_id="m")

    assert amqp.received(inbox, 1) == ["bound"]
    assert (inbox[0].method.routing_key, inbox[0].properties.message_id) == ("a.b", "m")
    amqp.channel.queue_delete(stream)
    assert not amqp.exists(stream)


def test_a_consumer_is_told_when_its_stream_is_deleted(amqp, other, stream):
    cancelled = []
    amqp.channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    amqp.consume(stream, tag="mine")

    other.channel.queue_delete(stream)

    assert amqp.until(lambda: cancelled) == ["mine"]


def test_a_stream_consumer_needs_a_prefetch(other, stream):
    with refused(406, "consumer prefetch count is not set for stream queue"):
        other.consume(stream)


@pytest.mark.parametrize(
    "use",
    [
        lambda amqp, stream: amqp.get(stream),
        lambda amqp, stream: amqp.consume(stream, auto_ack=True),
        lambda amqp, stream: amqp.channel.queue_purge(stream),
    ],
    ids=["get", "auto-ack", "purge"],
)
def test_what_only_a_queue_can_do_is_540(amqp, stream, use):
    with refused(540, "not supported by stream queue", ConnectionClosedByBroker):
        use(amqp, stream)


def test_a_stream_takes_no_queue_arguments(amqp):
    with refused(406, "invalid arg 'x-message-ttl'"):
        amqp.queue(x_queue_type="stream", x_message_ttl=1)


@pytest.mark.own
def test_a_wrong_age_or_offset_is_406(amqp, stream):
    with refused(406, "invalid arg 'x-stream-offset'"):
        amqp.consume(stream, x_stream_offset="middle")
    with refused(406, "invalid arg 'x-max-age'"):
        amqp.queue(x_queue_type="stream", x_max_age="old")


@pytest.mark.own
def test_kafka_reads_a_stream(server, stream):
    consumer = kafka.KafkaConsumer(
        stream,
        bootstrap_servers=server.kafka,
        auto_offset_reset="earliest",
        consumer_timeout_ms=30000,
    )
    records = [next(consumer) for _ in range(3)]
    consumer.close()

    assert [(r.partition, r.offset, r.value) for r in records] == [
        (0, n, b"%d" % n) for n in range(3)
    ]


@pytest.mark.own
def test_a_stream_attaches_to_a_topic_of_several_partitions(amqp, server, name):
    producer = kafka.KafkaProducer(bootstrap_servers=server.kafka)
    for partition in range(3):
        producer.send(name, b"%d" % partition, key=b"k", partition=partition).get(30)
    producer.close()
    amqp.queue(name, x_queue_type="stream")
    amqp.channel.basic_qos(prefetch_count=10)

    inbox = amqp.consume(name, x_stream_offset="first")

    assert sorted(amqp.received(inbox, 3)) == ["0", "1", "2"]
    assert inbox[0].headers == {"x-key": "k", "x-stream-offset": 0}
    with refused(406, "partition"):
        amqp.consume(name, x_stream_offset=0)
