"""MQTT topics and Kafka's and AMQP's dotted names, which spell the same subjects."""

import pika
import pytest
from kafka import KafkaProducer

from compat.mqtt.paho_client import PATIENCE

pytestmark = pytest.mark.own


@pytest.fixture
def channel(server):
    with pika.BlockingConnection(pika.URLParameters(server.amqp_url)) as connection:
        yield connection.channel()


def bound(channel, exchange, key):
    """Yields the routing key and the properties of each message that a new binding gets."""
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind(queue, exchange, key)
    deliveries = channel.consume(queue, auto_ack=True, inactivity_timeout=PATIENCE)
    return ((method.routing_key, properties) for method, properties, _ in deliveries)


def test_a_dot_and_a_slash_stay_distinct_live_and_retained(paho, name):
    dotted, slashed = f"{name}/spBv1.0/x", f"{name}/spBv1/0/x"
    early, late, writer = paho(), paho(), paho()
    early.subscribe(dotted)
    for topic in (slashed, dotted):
        writer.publish(topic, topic, retain=True)
    late.subscribe(dotted)
    for got in (early.receive(), late.receive()):
        assert (got.topic, got.payload) == (dotted, dotted.encode())


@pytest.mark.parametrize(
    ("topic", "key"),
    [("{}/v1.0/x", "{}.v1/0.x"), ("/{}", ".{}"), ("{}//a b/", "{}..a b.")],
)
def test_an_unusual_topic_goes_to_amqp_and_comes_back(paho, channel, name, topic, key):
    topic, key, device = topic.format(name), key.format(name), paho()
    deliveries = bound(channel, "amq.topic", key)
    device.publish(topic, "out")
    assert next(deliveries)[0] == key
    device.subscribe(topic)
    channel.basic_publish("amq.topic", key, b"back")
    assert device.receive().topic == topic


def test_a_hash_matches_the_parent_level_and_the_meshs_arrow_does_not(paho, channel, name):
    hashed, arrowed, writer = paho(), paho(), paho()
    hashed.subscribe(f"{name}/#")
    arrowed.subscribe(f"$mesh/{name}/>")
    deliveries = bound(channel, "amq.topic", f"{name}.#")
    for topic in (name, f"{name}/a"):
        writer.publish(topic, "x")
    assert (hashed.receive().topic, next(deliveries)[0]) == (name, name)
    assert arrowed.receive().topic == f"{name}/a"


def test_timestamps_reach_amqp_in_seconds(server, channel, name):
    deliveries = bound(channel, "amq.mesh", name)
    producer = KafkaProducer(bootstrap_servers=server.kafka)
    producer.send(name, b"x", timestamp_ms=1_700_000_000_999).get(PATIENCE)
    producer.close()
    assert next(deliveries)[1].timestamp == 1_700_000_000
