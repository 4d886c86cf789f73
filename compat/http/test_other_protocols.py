"""REST seeing and steering what stock Kafka, AMQP and MQTT clients do."""

from contextlib import closing

import pika
import pytest
from flower.utils.broker import RabbitMQ
from kafka import KafkaConsumer, KafkaProducer
from paho.mqtt import client as mqtt
from paho.mqtt import publish, subscribe

from compat.waiting import eventually
from tests.http.rest import bodies, names

pytestmark = pytest.mark.own


@pytest.fixture
def channel(server):
    connection = pika.BlockingConnection(pika.URLParameters(server.amqp_url))
    channel = connection.channel()
    channel.confirm_delivery()
    yield channel
    if connection.is_open:
        connection.close()


def test_fields_cross_between_rest_and_amqp(rest, channel, name):
    queue = rest.put(f"/v1/queues/{name}", subscriptions=[f"{name}/>"])
    properties = pika.BasicProperties("text/plain", headers={"x-key": "k", "n": 7}, reply_to="r")
    channel.basic_publish("amq.topic", f"{name}.a", b"in", properties)
    (got,) = rest.receive(queue, auto_ack=True)
    assert (got["subject"], got["key"], got["headers"]) == (f"{name}/a", "k", {"n": "7"})
    assert (got["content_type"], got["reply_to"]) == ("text/plain", "r")
    rest.send(queue, "out", key="k", correlation_id="c")
    _, properties, body = channel.basic_get(name, auto_ack=True)
    assert (body, properties.correlation_id, properties.headers) == (b"out", "c", {"x-key": "k"})


def test_a_kafka_group_shows_its_lag_and_is_reset_once_it_is_empty(server, rest, name):
    topic = rest.put(f"/v1/topics/{name}", partitions=1)
    group = f"{topic}/groups/{name}"
    with closing(KafkaProducer(bootstrap_servers=server.kafka, compression_type="gzip")) as sender:
        for text, stamp in (b"a", 10_000), (b"b", 20_000), (b"c", 30_000):
            sender.send(name, text, timestamp_ms=stamp)
        sender.flush()
    assert bodies(rest.get(f"{topic}/messages", offset=1)["messages"]) == ["b", "c"]

    def member():
        options = {"group_id": name, "auto_offset_reset": "earliest", "enable_auto_commit": False}
        return closing(KafkaConsumer(name, bootstrap_servers=server.kafka, **options))

    with member() as consumer:
        assert [next(consumer).value for _ in range(3)] == [b"a", b"b", b"c"]
        consumer.commit()
        rest.send(topic, "d")
        view = rest.get(group)
        assert (view["kind"], view["consumers"], view["backlog"]) == ("kafka", 1, 1)
        rest.refused(409, "POST", f"{group}/reset", {"to": "earliest"})
    rest.refused(409, "PUT", group)
    rest.refused(409, "POST", f"{group}/receive")
    assert rest.post(f"{group}/reset", to="1970-01-01T00:00:15")["backlog"] == 3
    with member() as consumer:
        assert next(consumer).value == b"b"
    rest.delete(group)
    assert names(rest.get(f"{topic}/groups")) == []


def test_an_mqtt_session_and_its_connection_are_listed_and_ended(server, rest, name):
    def listed(what):
        return rest.get(f"/v1/{what}", search=name)["items"]

    device = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
    device.connect(server.mqtt_host, server.mqtt_port)
    device.subscribe(f"{name}/#", qos=1)
    eventually(lambda: any(each["subscriptions"] for each in listed("sessions")))
    (way,) = [
        each
        for each in rest.get("/v1/route", subject=f"{name}/a")["destinations"]
        if each["name"] == name
    ]
    assert (way["kind"], way["protocol"], way["pattern"]) == ("session", "mqtt", f"{name}/#")
    (connection,) = listed("connections")
    rest.delete(f"/v1/connections/{connection['id']}")
    rest.publish(f"{name}/a", "kept")
    (session,) = listed("sessions")
    assert (session["connected"], session["ready"]) == (False, 1)
    rest.delete(f"/v1/sessions/{name}")
    assert listed("sessions") == listed("connections") == []
    device.socket().close()


def test_a_message_retained_over_rest_reaches_a_later_websocket_client(server, rest, name):
    rest.publish(name, "kept", retain=True)
    host, port = server.listeners["http"]
    got = subscribe.simple(name, hostname=host, port=port, transport="websockets")
    assert (got.payload, got.retain) == (b"kept", True)
    rest.delete("/v1/retained", subject=name)


def test_a_websocket_client_sends_more_than_the_login_limit_once_it_is_in(server, rest, name):
    queue = rest.put(f"/v1/queues/{name}", subscriptions=[name])
    host, port = server.listeners["http"]
    publish.single(name, "x" * 1_500_000, 1, hostname=host, port=port, transport="websockets")
    assert rest.drain(queue) == ["x" * 1_500_000]


def test_an_application_can_declare_again_what_was_imported(rest, channel, name):
    ttl, stream = {"x-message-ttl": 60_000}, {"x-queue-type": "stream", "x-max-age": "1D"}
    rest.post(
        "/v1/definitions",
        exchanges=[{"name": name, "type": "headers"}],
        queues=[{"name": name, "arguments": ttl}, {"name": f"{name}.s", "arguments": stream}],
        bindings=[{"source": name, "destination": name, "arguments": {"x-match": "all", "n": 1}}],
    )
    channel.exchange_declare(name, "headers", durable=True)
    channel.queue_declare(name, durable=True, arguments=ttl)
    channel.queue_declare(f"{name}.s", durable=True, arguments=stream)
    for n in (1, 2):
        channel.basic_publish(name, "", str(n), pika.BasicProperties(headers={"n": n}))
    assert rest.drain(f"/v1/queues/{name}") == ["1"]


async def test_flower_reads_a_queues_length(server, rest, name):
    rest.send(rest.put(f"/v1/queues/{name}"), "a", "b")
    default_vhost = f"amqp://guest:guest@127.0.0.1:{server.amqp_port}//"
    (queue,) = await RabbitMQ(default_vhost, f"{server.http_url}/api/").queues([name])
    assert queue["messages"] == 2
