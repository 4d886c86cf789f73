"""The soak's clients. Each yields after a round, with the number of messages that it got back.

Names and subjects are new each round, since what is kept for a name is what tends to leak.
"""

import itertools
from contextlib import closing

import pika
from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from bench.load import PATIENCE, LoadError, fresh_name
from bench.rest import rest
from tests.mqtt.wire import Clients, Will

BODY = b"x" * 300
ROUND = 20
CONFIG = """
segment_size = "2MB"
cache_bytes = "2MB"

[queues.dead]
[queues.work]
dead_message_queue = "dead"
respect_dmq_eligible = false
max_priority = 3
redelivery_delay_ms = 20
[queues.neglected]
subscriptions = ["plant/>"]
ttl_ms = "10s"
[topics.readings]
subscriptions = ["plant/>"]
config = { "retention.ms" = 20000 }
[topics.readings.groups.audit]
[topics.events]
config = { "retention.ms" = 20000 }
[topics.latest]
[topics.latest.config]
"cleanup.policy" = "compact"
"max.compaction.lag.ms" = 10000
"delete.retention.ms" = 20000  # or its transaction markers would pile up for a day
"""


def _amqp(broker):
    return pika.BlockingConnection(pika.URLParameters(broker.amqp_url))


def _take(channel, queue):
    method, _, _ = next(channel.consume(queue, inactivity_timeout=PATIENCE))
    if method is None:
        raise LoadError(f"a message is missing from {queue}")
    return method.delivery_tag


def amqp_work(broker):
    """Priorities, delays, retries and dead letters, on one connection all along."""
    with _amqp(broker) as connection:
        work, dead = connection.channel(), connection.channel()
        while True:
            for n in range(ROUND):
                headers = {"x-delay": 50} if n % 4 == 0 else None
                sent = pika.BasicProperties(
                    delivery_mode=1 + n % 3 % 2, priority=n % 3, headers=headers
                )
                work.basic_publish("", "work", BODY, sent)
            work.basic_reject(_take(work, "work"), requeue=True)
            work.basic_reject(_take(work, "work"), requeue=False)
            for _ in range(ROUND - 1):
                work.basic_ack(_take(work, "work"))
            dead.basic_ack(_take(dead, "dead"))
            yield ROUND


def amqp_visits(broker):
    """Connections that declare things, and leave with a message still in hand."""
    while True:
        name = fresh_name()
        with _amqp(broker) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            channel.exchange_declare(name, "topic", durable=True, auto_delete=True)
            channel.queue_declare(name, durable=True, arguments={"x-expires": 10_000})
            private = channel.queue_declare("", exclusive=True).method.queue
            for queue in (name, private):
                channel.queue_bind(queue, name, f"{name}.#")
            for _ in range(2):
                channel.basic_publish(
                    name, f"{name}.a", BODY, pika.BasicProperties(delivery_mode=2)
                )
            channel.basic_get(name)
            _take(channel, private)
        yield 2


def mqtt_readings(broker):
    """Every QoS into a lasting session, and through the mesh into a topic and a queue."""
    with Clients(broker, 5) as connect:
        writer, reader = connect(), connect.persistent("reader")
        reader.subscribe("plant/#", 2)
        while True:
            for n in range(ROUND):
                writer.publish(f"plant/{fresh_name()}/level", BODY, qos=n % 3)
                reader.receive()
            yield ROUND


def mqtt_visits(broker):
    """Sessions, wills, shared subscriptions and retained messages, all left to expire."""
    while True:
        name = fresh_name()
        with Clients(broker, 5) as connect:
            will = Will(f"{name}/gone", qos=1, properties={"will_delay": 1})
            device = connect.persistent(name, session_expiry=10, will=will, keep_alive=600)
            device.subscribe(f"{name}/#")
            device.subscribe(f"$share/{name}/{name}/jobs")
            writer = connect(version=4)
            writer.publish(f"{name}/jobs", BODY)
            device.receive(), device.peek()
            device.vanish()
            connect().publish(f"{name}/state", BODY, retain=True, message_expiry=5)
            writer.leave()
        yield 2


def _kafka(broker, **settings):
    return {"bootstrap.servers": broker.kafka, "log_level": 0, **settings}


def _member(broker, group, topic, protocol):
    settings = {"group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest"}
    consumer = Consumer(_kafka(broker, **settings, **{"enable.auto.commit": False}))
    consumer.subscribe([topic])
    return closing(consumer)


def _read_and_commit(consumer, count):
    for _ in range(count):
        record = consumer.poll(PATIENCE)
        if record is None or record.error():
            raise LoadError(f"a record is missing: {record and record.error()}")
    consumer.commit(asynchronous=False)
    return count


def kafka_events(broker):
    """Transactions, a fifth of them aborted, over a short-lived topic and a compacted one."""
    producer = Producer(_kafka(broker, **{"transactional.id": "soak"}))
    producer.init_transactions(PATIENCE)
    with _member(broker, "events", "events", "classic") as consumer:
        for turn in itertools.count(1):
            producer.begin_transaction()
            for n in range(ROUND):
                producer.produce("events", BODY, fresh_name())
                producer.produce("latest", BODY, f"key {(turn + n) % 100}")
            producer.flush(PATIENCE)
            if turn % 5:
                producer.commit_transaction(PATIENCE)
                yield _read_and_commit(consumer, ROUND)
            else:
                producer.abort_transaction(PATIENCE)


def kafka_visits(broker):
    """Topics, producers and groups of both protocols, each used once and deleted."""
    admin = AdminClient(_kafka(broker))
    for protocol in itertools.cycle(["classic", "consumer"]):
        name = fresh_name()
        admin.create_topics([NewTopic(name, 2)])[name].result()
        producer = Producer(_kafka(broker, **{"enable.idempotence": True}))
        producer.produce(name, BODY)
        if producer.flush(PATIENCE):
            raise KafkaException("a record was not acknowledged")
        with _member(broker, name, name, protocol) as consumer:
            _read_and_commit(consumer, 1)
        admin.delete_consumer_groups([name])[name].result()
        admin.delete_topics([name])[name].result()
        yield 1


def rest_calls(broker):
    """A shared group on the captured readings, and what monitoring asks for."""
    group = "/v1/topics/readings/groups/audit"
    while True:
        rest(broker, "POST /v1/publish", messages=[{"subject": fresh_name(), "body": "unheard"}])
        got = rest(broker, f"POST {group}/receive", max=500, consumer=fresh_name())["messages"]
        rest(broker, f"POST {group}/ack", receipts=[message["receipt"] for message in got])
        rest(broker, "GET /metrics")
        yield len(got)


# Each with the seconds from one of its rounds to the next.
CHORES = {
    amqp_work: 1,
    amqp_visits: 0.5,
    mqtt_readings: 1,
    mqtt_visits: 0.5,
    kafka_events: 0.5,
    kafka_visits: 2,
    rest_calls: 2,
}
