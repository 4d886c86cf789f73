"""A real process whose disk fills, as stock clients see it. `max_disk` stands for the disk."""

import itertools
import queue

import pika
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from paho.mqtt.client import MQTTv311

from compat.waiting import eventually
from tests.http.rest import Rest, bodies

PATIENCE = 60
BALLAST = bytes(50_000)
PERSISTENT = pika.BasicProperties(delivery_mode=2)
QUOTA_EXCEEDED = 0x97
CONFIG = """
max_disk = "8MB"
[queues.ballast]
[queues.inbox]
subscriptions = ["in/>"]
[topics.old]
partitions = 1
[topics.new]
partitions = 1
"""


def alarms(rest):
    return [alarm["kind"] for alarm in rest.get("/v1/alarms")["alarms"]]


def producer(broker, **settings):
    return Producer({"bootstrap.servers": broker.kafka, "linger.ms": 0, **settings})


def produce(writer, topic, value):
    """Gives a list that will hold the error code, or None for success."""
    outcome = []
    writer.produce(
        topic, value, on_delivery=lambda error, _: outcome.append(error and error.code())
    )
    return outcome


def fill(broker, amqp):
    """Publish until the broker says that it is blocked, and give the number sent."""
    channel, blocked = amqp(broker), []
    channel.connection.add_on_connection_blocked_callback(lambda *_: blocked.append(True))
    for sent in range(1, 400):
        channel.basic_publish("", "ballast", BALLAST, PERSISTENT)
        channel.connection.process_data_events(0.005)
        if blocked:
            return sent
    raise AssertionError("the publisher was never blocked")


def test_each_protocol_is_told_consumers_go_on_and_publishing_resumes(launch, amqp, mqtt, opened):
    broker = launch(config=CONFIG)
    rest, patient, new, old = (
        Rest(broker.http_url),
        producer(broker),
        mqtt(broker),
        mqtt(broker, MQTTv311),
    )
    rest.send("/v1/topics/old", "before")
    reasons = queue.Queue()
    new.client.on_publish = lambda _client, _data, _id, reason, _: reasons.put(reason.value)
    sent = fill(broker, amqp)

    hasty = producer(broker, retries=0)
    refused, retried = produce(hasty, "new", b"refused"), produce(patient, "new", b"retried")
    hasty.flush(PATIENCE)
    assert refused == [KafkaError.KAFKA_STORAGE_ERROR]
    new.client.publish("in/5", b"refused", qos=1)
    assert reasons.get(timeout=PATIENCE) == QUOTA_EXCEEDED
    resent = old.client.publish("in/3", b"resent", qos=1)
    assert old.endings.get(timeout=PATIENCE).is_failure and not resent.is_published()
    rest.refused(507, "POST", "/v1/queues/inbox/messages", {"messages": [{"body": "refused"}]})
    assert alarms(rest) == ["disk"]

    reader = Consumer({"bootstrap.servers": broker.kafka, "group.id": "g"})
    opened.callback(reader.close)
    reader.assign([TopicPartition("old", 0, 0)])
    record = reader.poll(PATIENCE)
    assert record.value() == b"before"
    assert reader.commit(record, asynchronous=False)[0].error is None
    reader.close()
    drain = amqp(broker)
    for method, _, body in itertools.islice(
        drain.consume("ballast", inactivity_timeout=PATIENCE), sent
    ):
        assert body == BALLAST
        drain.basic_ack(method.delivery_tag)

    patient.flush(PATIENCE)
    resent.wait_for_publish(PATIENCE)
    assert (retried, resent.is_published()) == ([None], True)
    eventually(lambda: not alarms(rest))
    assert bodies(rest.receive("/v1/queues/inbox")) == ["resent"]
    assert rest.get("/v1/topics/new")["messages"] == 1


def test_eviction_takes_the_oldest_topic_data_and_raises_an_alarm(launch):
    broker = launch("--disk-full=evict", config=CONFIG)
    rest, writer = Rest(broker.http_url), producer(broker)
    rest.send("/v1/queues/inbox", "older than any")

    def write(topic, count):
        for _ in range(count):
            outcome = produce(writer, topic, BALLAST)
            writer.flush(PATIENCE)
            assert outcome == [None]

    write("old", 80)
    assert not alarms(rest)
    write("new", 75)

    eventually(lambda: rest.get("/v1/topics/old")["messages"] < 80)
    eventually(
        lambda: any("evicted" in each["detail"] for each in rest.get("/v1/alarms")["alarms"])
    )
    assert alarms(rest) == ["disk"]
    assert rest.get("/v1/topics/new")["messages"] == 75
    assert bodies(rest.receive("/v1/queues/inbox")) == ["older than any"]
