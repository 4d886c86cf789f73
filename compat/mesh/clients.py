"""kafka-python, pika and paho-mqtt, on their default settings, behind the same few verbs.

`publish` returns once the broker has acknowledged. `subscribe` takes one plain subject and `watch`
takes mesh patterns; both return an iterator of `Note`s that fails if the next one does not come.
"""

import queue
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

import pika
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PATIENCE = 30
END = b"the end"


def dotted(subject):
    """A subject as a Kafka topic or an amq.topic routing key spells it."""
    return subject.translate(str.maketrans("./", "/."))


def unique():
    return f"m{uuid.uuid4().hex[:12]}"


def until_end(inbox):
    """The bodies that come before END: waiting for it shows that no other is on its way."""
    return list(iter(lambda: next(inbox).body, END))


@dataclass
class Note:
    """The fields that cross protocols. `raw` is the message as the client library gave it."""

    body: bytes | None
    key: str | None = None
    headers: dict = field(default_factory=dict)
    content_type: str | None = None
    correlation_id: str | None = None
    reply_to: str | None = None
    raw: object = field(default=None, compare=False, repr=False)


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def _text(data):
    return data if data is None else data.decode(errors="surrogateescape")


class Kafka(ExitStack):
    def __init__(self, server):
        super().__init__()
        self._server = server

    def connect(self, kind, **options):
        client = kind(bootstrap_servers=self._server.kafka, **options)
        self.callback(client.close)
        return client

    @cached_property
    def admin(self):
        return self.connect(KafkaAdminClient)

    @cached_property
    def producer(self):
        return self.connect(KafkaProducer)

    def create(self, topic, configs=None, partitions=1):
        self.admin.create_topics({topic: {"num_partitions": partitions, "configs": configs or {}}})

    def publish(self, subject, note, timestamp_ms=None):
        """Use partition 0, so that a test's records keep their order."""
        headers = note.headers | _given(
            {
                "content-type": note.content_type,
                "correlation-id": note.correlation_id,
                "reply-to": note.reply_to,
            }
        )
        pairs = [(name, _bytes(value)) for name, value in headers.items()]
        key = _bytes(note.key)
        sent = self.producer.send(dotted(subject), note.body, key, pairs, 0, timestamp_ms)
        sent.get(PATIENCE)

    def subscribe(self, subject):
        self.create(dotted(subject))
        return self.read(dotted(subject))

    def watch(self, *patterns):
        topic = unique()
        self.create(topic, {"subscriptions": ",".join(patterns)})
        return self.read(topic)

    def read(self, topic, partitions=1):
        consumer = self.connect(
            KafkaConsumer, auto_offset_reset="earliest", consumer_timeout_ms=PATIENCE * 1000
        )
        consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        for record in consumer:
            headers = {name: _text(value) for name, value in record.headers}
            mapped = [headers.pop(h, None) for h in ("content-type", "correlation-id", "reply-to")]
            yield Note(record.value, _text(record.key), headers, *mapped, raw=record)
        raise TimeoutError(f"nothing more came to the topic {topic}")


class Amqp(ExitStack):
    def __init__(self, server):
        super().__init__()
        self._connection = pika.BlockingConnection(pika.URLParameters(server.amqp_url))
        self.callback(self._close)
        self.channel = self._connection.channel()
        self.channel.confirm_delivery()

    def _close(self):
        try:
            self._connection.close()
        except pika.exceptions.AMQPConnectionError:
            pass  # the test has stopped the broker

    def publish(self, subject, note, exchange="amq.topic", mandatory=False, delivery_mode=2):
        properties = pika.BasicProperties(
            content_type=note.content_type,
            correlation_id=note.correlation_id,
            reply_to=note.reply_to,
            headers=note.headers | _given({"x-key": note.key}) or None,
            delivery_mode=delivery_mode,
        )
        key = dotted(subject) if exchange == "amq.topic" else subject
        self.channel.basic_publish(exchange, key, note.body, properties, mandatory)

    def bind(self, exchange, *keys, arguments=None):
        """Declare a durable queue with these bindings, and return its name."""
        name = unique()
        self.channel.queue_declare(name, durable=True, arguments=arguments)
        for key in keys:
            self.channel.queue_bind(name, exchange, key)
        return name

    def subscribe(self, subject):
        return self.read(self.bind("amq.topic", dotted(subject)))

    def watch(self, *patterns):
        return self.read(self.bind("amq.mesh", *patterns))

    def read(self, name):
        channel = self._connection.channel()
        for method, sent, body in channel.consume(name, auto_ack=True, inactivity_timeout=PATIENCE):
            if method is None:
                raise TimeoutError(f"nothing more came to the queue {name}")
            headers = dict(sent.headers or {})
            mapped = sent.content_type, sent.correlation_id, sent.reply_to
            yield Note(body, headers.pop("x-key", None), headers, *mapped, raw=(method, sent))


class Mqtt(ExitStack):
    def __init__(self, server, version=paho.MQTTv5):
        super().__init__()
        self._answers = queue.SimpleQueue()
        self._messages = queue.SimpleQueue()
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=version)
        client.on_connect = client.on_subscribe = client.on_publish = self._answered
        client.on_message = lambda _client, _data, message: self._messages.put(message)
        client.connect(server.mqtt_host, server.mqtt_port)
        client.loop_start()
        self.callback(client.loop_stop)
        self.callback(client.disconnect)
        assert not self._answer().is_failure

    def _answered(self, _client, _data, _about, reason, _properties):
        self._answers.put(reason)

    def _answer(self):
        return self._answers.get(timeout=PATIENCE)

    def publish(self, subject, note, qos=1, retain=False):
        """Return the reason code of the acknowledgement."""
        properties = Properties(PacketTypes.PUBLISH)
        for pair in (note.headers | _given({"x-key": note.key})).items():
            properties.UserProperty = pair
        mapped = {
            "ContentType": note.content_type,
            "CorrelationData": _bytes(note.correlation_id),
            "ResponseTopic": note.reply_to,
        }
        for name, value in _given(mapped).items():
            setattr(properties, name, value)
        self._client.publish(subject, note.body, qos, retain, properties)
        return self._answer()

    def subscribe(self, *filters):
        self._client.subscribe([(each, 1) for each in filters])
        assert not any(reason.is_failure for reason in self._answer())
        return iter(self._next, None)

    def watch(self, *patterns):
        return self.subscribe(*(f"$mesh/{pattern}" for pattern in patterns))

    def _next(self):
        message = self._messages.get(timeout=PATIENCE)
        sent = vars(message.properties) if message.properties else {}
        headers = dict(sent.get("UserProperty", []))
        correlation = _text(sent.get("CorrelationData"))
        mapped = sent.get("ContentType"), correlation, sent.get("ResponseTopic")
        return Note(message.payload, headers.pop("x-key", None), headers, *mapped, raw=message)
