"""Stock clients that consume or transact through restarts, and keep a history to be checked."""

import queue

import pika
from confluent_kafka import KafkaException, Producer
from paho.mqtt import client as paho

from compat.crash.writers import PAUSE_SECONDS, AmqpWriter, Writer
from compat.mesh.clients import PATIENCE


class AmqpSettler(AmqpWriter):
    """Acknowledges in a transaction, whose answer says that the acknowledgement is durable."""

    queue = "settled"

    def __init__(self, server):
        super().__init__(server)
        self.seen = set()
        self.returned = []  # after they were settled
        self.unmarked = []  # came again, and not as redelivered

    def connect(self, connection):
        parameters = pika.URLParameters(self.server.amqp_url)
        self.channel = connection.enter_context(pika.BlockingConnection(parameters)).channel()
        self.channel.tx_select()

    def step(self):
        while (got := self.channel.basic_get(self.queue))[0]:
            method, _, body = got
            if body in self.acknowledged:
                self.returned.append(body)
            if body in self.seen and not method.redelivered:
                self.unmarked.append(body)
            self.seen.add(body)
            self.channel.basic_ack(method.delivery_tag)
            self.channel.tx_commit()
            self.acknowledged.append(body)


class MqttSession(Writer):
    """Subscribes once. From then on its stored session has to do."""

    def __init__(self, server):
        super().__init__(server)
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, "kept", clean_session=False)
        granted = queue.SimpleQueue()
        self.client.on_subscribe = lambda *_: granted.put(True)
        self.client.on_message = lambda _, __, message: self.acknowledged.append(message.payload)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.connect(server.mqtt_host, server.mqtt_port)
        self.client.subscribe("in/#", qos=1)
        while granted.empty():
            assert self.client.loop(PAUSE_SECONDS) == paho.MQTT_ERR_SUCCESS

    def connect(self, connection):
        self.client.loop_start()
        connection.callback(self.client.loop_stop)
        connection.callback(self.client.disconnect)

    def step(self):
        """paho's own thread does the work."""


class KafkaTransactions(Writer):
    """Writes each number to two topics, and aborts every third.

    With librdkafka: kafka-python 3.0 forgets a transactional request if its coordinator refuses
    the connection, and then waits for the answer for ever.
    """

    faults = (KafkaException,)
    topics = ("left", "right")

    @staticmethod
    def aborts(number):
        return number % 3 == 0

    def connect(self, connection):
        self.producer = Producer(
            {
                "bootstrap.servers": self.server.kafka,
                "transactional.id": "pairs",
                "reconnect.backoff.max.ms": 100,
                "log_level": 0,
            }
        )
        self.producer.init_transactions(PATIENCE)

    def step(self):
        number = next(self.numbers)
        self.producer.begin_transaction()
        for topic in self.topics:
            self.producer.produce(topic, b"%d" % number)
            self.producer.flush(PATIENCE)
        if self.aborts(number):
            self.producer.abort_transaction(PATIENCE)
        else:
            self.producer.commit_transaction(PATIENCE)
            self.acknowledged.append(number)
