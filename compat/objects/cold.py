"""A topic whose records are only in an object store, and the clients that read it."""

import os
import subprocess
import sys

from confluent_kafka import Consumer, TopicPartition

from compat.kafka.logs.topic import Topic
from compat.waiting import eventually
from tests.http.rest import Rest

VALUES = [b"record %03d" % n for n in range(40)]
PLAIN = {
    name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "TRIWIRE_"))
}


def flags(objects):
    return [f"--object-store={objects.url}", "--object-store-flush-ms=50", "--cache-bytes=0"]


def view(broker, name="t"):
    return Rest(broker.http_url).get(f"/v1/topics/{name}")


def moved(broker, name="t"):
    eventually(lambda: not view(broker, name)["local_bytes"])


def cold_topic(broker, **configs):
    """Two objects, each with half of the values. The nth has the timestamp 1,000 + n."""
    topic = Topic(broker.kafka, "t", 1, {"local_retention_ms": 0, **configs})
    for half in (range(20), range(20, 40)):
        topic.append(*(VALUES[n] for n in half), times=[1000 + n for n in half])
        eventually(lambda half=half: view(broker)["remote_bytes"] == view(broker)["bytes"])
    return topic


def consumer_of(broker, offset=0):
    consumer = Consumer({"bootstrap.servers": broker.kafka, "group.id": "readers"})
    consumer.assign([TopicPartition("t", 0, offset)])
    return consumer


def consumed(consumer, count=40):
    records = consumer.consume(count, 60)
    consumer.close()
    assert [each.error() for each in records if each.error()] == []
    return [each.value() for each in records]


def triwire(*words, env=None):
    """The exit status and the output of a command."""
    command = [sys.executable, "-m", "triwire", *map(str, words)]
    ended = subprocess.run(
        command, env=PLAIN | (env or {}), capture_output=True, text=True, timeout=100
    )
    return ended.returncode, ended.stdout + ended.stderr


def refusal(*words, env=None):
    """The one line with which `serve` refuses to start."""
    ports = [f"--{each}-port=0" for each in ("kafka", "amqp", "mqtt", "http")]
    status, output = triwire("serve", *ports, "--log-level=error", *words, env=env)
    assert (status, output.count("\n")) == (1, 1), output
    return output
