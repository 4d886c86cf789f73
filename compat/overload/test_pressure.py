"""Publishers that outrun the disk, and readers that stop, cost bounded memory and harm nobody."""

import os
import threading
import time
from pathlib import Path

import pika
import psutil
import pytest
from confluent_kafka import Producer
from paho.mqtt.client import CallbackAPIVersion, Client

from compat.kafka.logs.topic import Topic
from compat.waiting import eventually
from protocols.kafka.schemas.fetch import FETCH
from tests.http.rest import Rest
from triwire._process import HOME

MB = 2**20
BODY = bytes(64 * 1024)
COUNT = 1536  # 96 MB
MOST_GROWTH = 48 * MB
PATIENCE = 60
CONFIG = """
cache_bytes = "2MB"
[queues.sink]
subscriptions = ["flood"]
"""


def resident(broker):
    return psutil.Process(broker.pid).memory_info().rss


def flood_amqp(broker, amqp, mqtt):
    channel = amqp(broker)
    yield
    for _ in range(COUNT):
        channel.basic_publish("", "sink", BODY, pika.BasicProperties(delivery_mode=2))


def flood_mqtt(broker, amqp, mqtt):
    client = mqtt(broker).client
    client._max_inflight_messages = 0  # its setter refuses once connected
    yield
    for _ in range(COUNT):
        client.publish("flood", BODY, qos=1)


def flood_kafka(broker, amqp, mqtt):
    writer = Producer({"bootstrap.servers": broker.kafka, "acks": 0})
    writer.list_topics("flood", PATIENCE)
    yield
    for _ in range(COUNT):
        writer.produce("flood", BODY)
    writer.flush(PATIENCE)


def await_standstill(measure):
    """Until a figure is above zero and has stopped rising. Stopping early only weakens the test."""
    before = eventually(measure)
    time.sleep(0.3)
    while (now := measure()) > before:
        before = now
        time.sleep(0.3)


def published(rest):
    return sum(each["published"] for each in rest.get("/v1/overview")["protocols"].values())


@pytest.mark.parametrize("flood", [flood_amqp, flood_mqtt, flood_kafka])
def test_a_publisher_is_held_back_while_the_disk_is_stuck(
    flood, launch, amqp, mqtt, tmp_path, request
):
    path = [Path(__file__).with_name("stuck_disk")]
    path += [] if request.config.getoption("server_python") else [HOME]
    stuck = tmp_path / "stuck"
    env = {"PYTHONPATH": os.pathsep.join(map(str, path)), "STUCK_WHILE": str(stuck)}
    broker = launch(config=CONFIG, env=env)
    rest, bystander, steps = Rest(broker.http_url), mqtt(broker), flood(broker, amqp, mqtt)
    bystander.subscribe("aside", qos=0)
    next(steps)
    before = resident(broker)

    stuck.touch()
    publisher = threading.Thread(target=list, args=(steps,), daemon=True)
    publisher.start()
    await_standstill(lambda: published(rest))

    assert published(rest) < COUNT / 4
    assert resident(broker) - before < MOST_GROWTH
    bystander.publish("aside", b"still served", qos=0)
    assert bystander.receive().payload == b"still served"
    stuck.unlink()
    publisher.join(PATIENCE)
    eventually(lambda: rest.get("/v1/queues/sink")["ready"] == COUNT, PATIENCE)


def stalled_mqtt(broker, port, transport):
    """paho reads only inside `loop`, which is not called again."""
    client, subscribed = Client(CallbackAPIVersion.VERSION2, transport=transport), []
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect(broker.mqtt_host, port, keepalive=600)
    client.subscribe("flood", qos=0)
    eventually(lambda: client.loop(0.01) or subscribed)
    return client.socket()


def test_readers_that_stop_reading_delay_nobody(launch, amqp, mqtt, opened):
    broker = launch(config=CONFIG)
    rest, writer, healthy = Rest(broker.http_url), amqp(broker), mqtt(broker)
    topic = Topic(broker.kafka, "kept", 1, {})
    opened.callback(topic.wire.close)
    rest.put("/v1/topics/kept", subscriptions=["flood"])
    healthy.subscribe("flood", qos=0)
    amqp(broker).basic_consume("sink", print, auto_ack=True)
    opened.callback(stalled_mqtt(broker, broker.mqtt_port, "tcp").close)
    opened.callback(stalled_mqtt(broker, broker.listeners["http"][1], "websockets").close)
    opened.enter_context(rest.tail("flood"))
    before = resident(broker)

    for number in range(COUNT):
        writer.basic_publish("amq.topic", "flood", BODY)
        assert healthy.receive().payload == BODY
        if number == COUNT // 2:
            # Stock Kafka clients read in a thread of their own, so this one is bare.
            for _ in range(200):
                topic.wire.send(FETCH, topic.fetch_request())

    # Each of the five has its buffers, and all of them together take less than one copy would.
    assert resident(broker) - before < COUNT * len(BODY) * 3 // 4
    assert rest.get("/v1/queues/sink")["ready"] > COUNT / 2
