"""Stock clients that keep writing through restarts, and note what the broker acknowledged."""

import itertools
import queue
import threading
import time
from contextlib import ExitStack, closing

import pika
from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, NoError
from paho.mqtt import client as paho

from compat.mesh.clients import PATIENCE
from compat.peers.process import accepts

PAUSE_SECONDS = 0.005  # between steps: bounds what a long run leaves to be checked
IN_FLIGHT = 10
STEPS_BETWEEN_KILLS = 3
QUICK_RETURN = {"reconnect_backoff_max_ms": 100}


class Writer(threading.Thread):
    """Repeats `step` with a new number each time, reconnecting after any of `faults`."""

    faults = ()

    def __init__(self, server):
        super().__init__(name=type(self).__name__, daemon=True)
        self.server = server
        self.acknowledged = []
        self.numbers = itertools.count()
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.is_set():
            try:
                with ExitStack() as connection:
                    self.connect(connection)
                    while not self.stopping.wait(PAUSE_SECONDS):
                        self.step()
            except self.faults:
                while not (accepts(self.server.mqtt_port) or self.stopping.is_set()):
                    time.sleep(PAUSE_SECONDS)

    def await_progress(self):
        goal = len(self.acknowledged) + STEPS_BETWEEN_KILLS
        deadline = time.monotonic() + 2 * PATIENCE
        while len(self.acknowledged) < goal:
            assert self.is_alive() and time.monotonic() < deadline, f"{self.name} has stopped"
            time.sleep(PAUSE_SECONDS)

    def stop(self):
        self.stopping.set()
        self.join(PATIENCE)


class KafkaRecords(Writer):
    """One idempotent producer all along, so its retries cross the restarts."""

    def __init__(self, server):
        super().__init__(server)
        self.offsets = {}  # by number

    def connect(self, connection):
        self.producer = KafkaProducer(bootstrap_servers=self.server.kafka, **QUICK_RETURN)
        connection.callback(self.producer.close)

    def step(self):
        numbers = itertools.islice(self.numbers, IN_FLIGHT)
        for number, sent in [(n, self.producer.send("in.kafka", b"kafka %d" % n)) for n in numbers]:
            self.offsets[number] = sent.get().offset
            self.acknowledged.append(number)


class MqttMessages(Writer):
    """One client all along, which sends again by itself what was not acknowledged."""

    def connect(self, connection):
        self.acks = queue.SimpleQueue()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.client.on_publish = lambda _client, _data, packet_id, *_: self.acks.put(packet_id)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.connect(self.server.mqtt_host, self.server.mqtt_port)
        self.client.loop_start()
        connection.callback(self.client.loop_stop)
        connection.callback(self.client.disconnect)

    def step(self):
        numbers = itertools.islice(self.numbers, IN_FLIGHT)
        sent = {self.client.publish("in/mqtt", b"mqtt %d" % n, qos=1).mid: n for n in numbers}
        while sent:
            self.acknowledged.append(sent.pop(self.acks.get()))


class AmqpWriter(Writer):
    faults = (pika.exceptions.AMQPConnectionError, pika.exceptions.ConnectionWrongStateError)

    def connect(self, connection):
        parameters = pika.URLParameters(self.server.amqp_url)
        self.channel = connection.enter_context(pika.BlockingConnection(parameters)).channel()
        self.channel.confirm_delivery()


class AmqpMessages(AmqpWriter):
    def step(self):
        number = next(self.numbers)
        persistent = pika.BasicProperties(delivery_mode=2)
        self.channel.basic_publish("amq.topic", "in.amqp", b"amqp %d" % number, persistent)
        self.acknowledged.append(number)


class AmqpDeclarations(AmqpWriter):
    def step(self):
        number = next(self.numbers)
        self.channel.exchange_declare(f"exchange-{number}", "fanout", durable=True)
        self.channel.queue_declare(f"queue-{number}", durable=True)
        self.channel.queue_bind(f"queue-{number}", f"exchange-{number}")
        self.acknowledged.append(number)
        self.stopping.wait(10 * PAUSE_SECONDS)


class KafkaAdmin(Writer):
    faults = (KafkaError,)

    def connect(self, connection):
        admin = KafkaAdminClient(bootstrap_servers=self.server.kafka, **QUICK_RETURN)
        self.admin = connection.enter_context(closing(admin))


class KafkaTopics(KafkaAdmin):
    def step(self):
        number = next(self.numbers)
        self.admin.create_topics({f"topic-{number}": {"num_partitions": 1}})
        self.acknowledged.append(number)
        self.stopping.wait(10 * PAUSE_SECONDS)


class KafkaCommits(KafkaAdmin):
    """Each commit is to a group of its own, so that a later one cannot hide its loss."""

    partition = TopicPartition("in.kafka", 0)

    def step(self):
        number = next(self.numbers)
        offsets = {self.partition: OffsetAndMetadata(number, "", -1)}
        if self.admin.alter_group_offsets(f"group-{number}", offsets) == {self.partition: NoError}:
            self.acknowledged.append(number)
