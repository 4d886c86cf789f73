"""How `data.tar.xz` was made: `python -m tests.store.format_1.make`.

It stands for the directories that users have, so it is not made again when the code changes.
"""

import os
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import pika
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from paho.mqtt.client import MQTTv311
from paho.mqtt.packettypes import PacketTypes

from compat.launched import Launched
from compat.mqtt.paho_client import properties
from compat.waiting import eventually
from tests.store.format_1.clients import FLAGS, PASSWORD, amqp, kafka, mqtt, rest

ARCHIVE = Path(__file__).with_name("data.tar.xz")
DURABLE = pika.BasicProperties(delivery_mode=2)
CENTURY_MS = 100 * 365 * 24 * 3600 * 1000


def accounts(server):
    rest(server, "PUT", "namespaces/team", {"max_queues": 3})
    rights = {right: ["jobs"] for right in ("read", "write", "manage")}
    rest(server, "PUT", "users/alice", {"password": PASSWORD, "namespace": "team", **rights})
    rest(server, "PUT", "queues/jobs", {}, "alice")
    rest(server, "POST", "queues/jobs/messages", {"messages": [{"body": "job"}]}, "alice")


def queues(server):
    channel = amqp(server)
    arguments = {"x-max-priority": 3, "x-dead-letter-exchange": "graves"}
    channel.exchange_declare("graves", "fanout", durable=True)
    channel.queue_declare("work", durable=True, arguments=arguments)
    channel.queue_declare("dead", durable=True)
    channel.queue_bind("dead", "graves")
    channel.queue_declare("stream", durable=True, arguments={"x-queue-type": "stream"})
    for body in (b"acked", b"rejected", b"held", b"fresh"):
        channel.basic_publish("", "work", body, DURABLE)
    channel.basic_ack(channel.basic_get("work")[0].delivery_tag)
    channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    channel.basic_get("work")
    urgent = pika.BasicProperties(delivery_mode=2, priority=3, headers={"typed": 7})
    channel.basic_publish("", "work", b"urgent", urgent)
    delayed = pika.BasicProperties(delivery_mode=2, headers={"x-delay": str(CENTURY_MS)})
    channel.basic_publish("", "work", b"delayed", delayed)
    channel.connection.close()


def topics(server):
    admin = AdminClient(kafka(server))
    table = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    made = [
        NewTopic("orders", 1, config={"retention.ms": "-1"}),
        NewTopic("table", 1, config=table),
    ]
    entry = ConfigEntry(
        "share.auto.offset.reset", "earliest", incremental_operation=AlterConfigOpType.SET
    )
    group = ConfigResource("group", "sharers", incremental_configs=[entry])
    for future in (admin.create_topics(made) | admin.incremental_alter_configs([group])).values():
        future.result()
    rest(server, "PUT", "queues/cramped", {"subscriptions": ["orders"], "max_messages": 1})
    rest(server, "PUT", "topics/orders/groups/shared", {})
    rest(server, "PUT", "topics/orders/groups/radio", {"mode": "broadcasting"})
    rest(server, "POST", "topics/orders/groups/radio/receive", {"consumer": "one", "wait_ms": 0})
    producer = Producer(kafka(server, enable_idempotence=True, compression_type="zstd"))
    for topic, key, value in [
        ("table", "k", "old"),
        ("table", "k", "new"),
        ("orders", "k", "plain"),
    ]:
        producer.produce(topic, value, key)
    assert producer.flush(30) == 0
    eventually(lambda: oldest_value(server, "table") == b"new")
    received = rest(server, "POST", "topics/orders/groups/shared/receive", {"wait_ms": 9000})
    receipts = [message["receipt"] for message in received["messages"]]
    rest(server, "POST", "topics/orders/groups/shared/ack", {"receipts": receipts})


def oldest_value(server, topic):
    with closing(Consumer(kafka(server, group_id="none", enable_auto_commit=False))) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        return consumer.poll(30).value()


def cold_segments(server):
    """Bury a few live messages in dead ones, until the cleaner moves them."""
    channel = amqp(server)
    channel.queue_declare("cold", durable=True)
    channel.queue_declare("churn", durable=True)
    for number in range(8):
        channel.basic_publish("", "cold", b"%d" % number, DURABLE)
        channel.basic_publish("", "churn", bytes(70_000), DURABLE)
    channel.queue_delete("churn")
    channel.connection.close()
    eventually(lambda: any(server.data_dir.glob("segments/*.cold")))


def transactions(server):
    """One is committed, one aborted and one left open."""
    consumer = Consumer(kafka(server, group_id="readers"))
    consumer.subscribe(["orders"])
    eventually(lambda: consumer.poll(0.1) or consumer.assignment())
    producer = Producer(kafka(server, transactional_id="id", transaction_timeout_ms=10_000))
    producer.init_transactions()
    for offset, (value, end) in enumerate(
        [
            ("committed", producer.commit_transaction),
            ("aborted", producer.abort_transaction),
            ("open", list),
        ],
        1,
    ):
        producer.begin_transaction()
        producer.produce("orders", value)
        place = TopicPartition("orders", 0, offset)
        producer.send_offsets_to_transaction([place], consumer.consumer_group_metadata())
        assert producer.flush(30) == 0
        end()
    return consumer, producer


def sessions(server):
    address = server.mqtt_host, server.mqtt_port
    for client_id, pattern in [("sleeper", "devices/#"), ("sharer", "$share/crew/devices/#")]:
        sleeper = mqtt(client_id, MQTTv311, clean_session=False).connect(*address)
        sleeper.subscribe(pattern, 2)
        sleeper.close()
    publisher = mqtt("publisher")
    publisher.client.will_set("wills/publisher", b"gone", 1, retain=True)
    never = properties(PacketTypes.CONNECT, SessionExpiryInterval=2**32 - 1)
    publisher.connect(*address, properties=never)
    publisher.publish("devices/a", b"five", 2, properties=properties(ContentType="text/plain"))
    publisher.publish("retained/small", b"small", retain=True)
    publisher.publish("retained/large", b"large" * 1000, retain=True)
    old = mqtt("old", MQTTv311, clean_session=False).connect(*address)
    old.publish("devices/b", b"three")
    # A QoS 2 PUBLISH that is never released: paho does not know of it, and ignores its PUBREC.
    old.client.socket().sendall(b"\x34\x11\x00\x09devices/c\x00\x63once")
    old.publish("elsewhere", b"")
    return publisher, old


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(("-shm", "reserve")) else member


def main():
    flags = (*FLAGS, "--segment-size", "64KB", "--checkpoint-interval", "1s")
    with tempfile.TemporaryDirectory() as scratch, Launched(Path(scratch), flags) as server:
        for step in (accounts, queues, topics, cold_segments):
            step(server)
        # What follows is in the commit log only.
        server.restart("--checkpoint-interval", "1h")
        _connected = transactions(server), sessions(server)
        server.kill()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(server.data_dir, "data", filter=anonymous)
    os._exit(0)  # The clients would wait for the broker.


if __name__ == "__main__":
    main()
