"""A small order service: it takes orders over AMQP, charges them, and keeps books from Kafka."""

import json
from concurrent.futures import wait

import confluent_kafka
import pika
from confluent_kafka.admin import AdminClient, NewTopic

# How long an order waits after each failed payment: ten minutes in all. Then it is dead.
RETRY_SECONDS = (60, 180, 360)
PERSISTENT = 2


class PaymentFailed(Exception):
    pass


class Shop:
    """One AMQP connection, with the exchange and the queues that the service needs."""

    def __init__(self, url):
        self._url = url
        self._connect()

    def _connect(self):
        self._connection = pika.BlockingConnection(pika.URLParameters(self._url))
        channel = self.channel = self._connection.channel()
        channel.confirm_delivery()
        channel.exchange_declare("shop", "topic", durable=True)
        channel.queue_declare("payments", durable=True)
        channel.queue_bind("payments", "shop", "order.placed")
        channel.queue_declare("payments.dead", durable=True)
        back = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "payments"}
        for rung, seconds in enumerate(RETRY_SECONDS):
            arguments = back | {"x-message-ttl": seconds * 1000}
            channel.queue_declare(f"payments.retry.{rung}", durable=True, arguments=arguments)

    def close(self):
        if self._connection.is_open:
            self._connection.close()

    def place(self, order, attempts=3):
        """Publish an order until it is confirmed. After a lost confirm, it is there twice."""
        try:
            self._publish("shop", "order.placed", order)
        except (pika.exceptions.NackError, pika.exceptions.AMQPConnectionError):
            if attempts == 1:
                raise
            if not self._connection.is_open:
                self._connect()
            self.place(order, attempts - 1)

    def take_payments(self, charge, paid):
        """Charge each waiting order whose id is not yet in the set `paid`."""
        while (delivery := self.channel.basic_get("payments"))[0]:
            method, properties, body = delivery
            order, failures = json.loads(body), (properties.headers or {}).get("failures", 0)
            if order["id"] not in paid:
                try:
                    charge(order)
                except PaymentFailed:
                    queue = f"retry.{failures}" if failures < len(RETRY_SECONDS) else "dead"
                    self._publish("", f"payments.{queue}", order, failures=failures + 1)
                else:
                    paid.add(order["id"])
                    # amq.topic is on the mesh, so this reaches the Kafka topic `order.paid`.
                    self._publish("amq.topic", "order.paid", order)
            self.channel.basic_ack(method.delivery_tag)

    def _publish(self, exchange, key, order, **headers):
        properties = pika.BasicProperties(
            content_type="application/json", delivery_mode=PERSISTENT, headers=headers
        )
        self.channel.basic_publish(exchange, key, json.dumps(order), properties)


class Books:
    """Adds up paid orders from Kafka. It commits its offsets before it gives up a partition."""

    def __init__(self, bootstrap):
        admin = AdminClient({"bootstrap.servers": bootstrap})
        wait(admin.create_topics([NewTopic("order.paid", 1)]).values())  # it may be there already
        self.total = 0
        self.assignments = 0
        self._uncommitted = False
        self._consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": "books",
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "heartbeat.interval.ms": 100,
            }
        )
        self._consumer.subscribe(["order.paid"], on_assign=self._assigned, on_revoke=self._commit)

    def close(self):
        self._consumer.close()

    def poll(self):
        record = self._consumer.poll(0.05)
        if record is not None and not record.error():
            self.total += json.loads(record.value())["price"]
            self._uncommitted = True

    def _assigned(self, consumer, partitions):
        self.assignments += 1

    def _commit(self, consumer, partitions):
        if self._uncommitted:
            consumer.commit(asynchronous=False)
            self._uncommitted = False
