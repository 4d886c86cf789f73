"""A till publishes orders over MQTT; a Kafka group totals them, and an AMQP worker ships them.

Nothing copies messages between the three: each client talks to the same broker in its own protocol.
"""

import itertools
import json
from collections import Counter

import pika
from kafka import KafkaAdminClient, KafkaConsumer
from paho.mqtt import publish

import triwire

ORDERS = [
    {"id": 1, "shop": "lisbon", "item": "kettle", "price": 30},
    {"id": 2, "shop": "oslo", "item": "teapot", "price": 25},
    {"id": 3, "shop": "lisbon", "item": "mug", "price": 8},
]


def declare(broker):
    """A topic and a queue, both subscribed to the orders of every shop."""
    admin = KafkaAdminClient(bootstrap_servers=broker.kafka)
    admin.create_topics({"orders": {"configs": {"subscriptions": "shop/*/order"}}})
    admin.close()
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        channel = connection.channel()
        channel.queue_declare("shipping", durable=True)
        channel.queue_bind("shipping", "amq.topic", "shop.*.order")


def till(broker):
    messages = [(f"shop/{order['shop']}/order", json.dumps(order), 1) for order in ORDERS]
    publish.multiple(messages, hostname=broker.mqtt_host, port=broker.mqtt_port)
    print(f"mqtt: published {len(messages)} orders")


def accounting(broker):
    consumer = KafkaConsumer(
        "orders",
        bootstrap_servers=broker.kafka,
        group_id="accounting",
        auto_offset_reset="earliest",
    )
    takings = Counter()
    for record in itertools.islice(consumer, len(ORDERS)):
        order = json.loads(record.value)
        takings[order["shop"]] += order["price"]
    consumer.close()
    for shop, total in sorted(takings.items()):
        print(f"kafka: {shop} took {total}")


def shipping(broker):
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        channel = connection.channel()
        for delivery, _, body in itertools.islice(channel.consume("shipping"), len(ORDERS)):
            print(f"amqp: shipped a {json.loads(body)['item']} for {delivery.routing_key}")
            channel.basic_ack(delivery.delivery_tag)


if __name__ == "__main__":
    with triwire.run() as broker:
        for step in (declare, till, accounting, shipping):
            step(broker)
