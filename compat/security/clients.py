"""librdkafka, pika and paho, logged in as a user. A refusal is raised with its protocol's code."""

import re
from contextlib import ExitStack, contextmanager
from functools import cached_property

import pika
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker

from compat.mqtt.paho_client import PATIENCE, Paho
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic

DONE = "done"


class Refused(Exception):
    pass


def outcome(act):
    """`DONE`, or the code with which the broker refused."""
    try:
        act()
    except Refused as refusal:
        return refusal.args[0]
    except KafkaException as error:
        return error.args[0].name()
    except ChannelClosedByBroker as error:
        return error.reply_code
    except AMQPConnectionError as error:
        return int(re.search(r"\b\d{3}\b", str(error))[0])
    return DONE


class Kafka(ExitStack):
    def __init__(self, server, user):
        super().__init__()
        self._failed_logins = []
        self._config = {
            "bootstrap.servers": server.kafka,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user or "nobody",
            "sasl.password": PASSWORD,
            "log_level": 0,
            "error_cb": self._note,
        }

    def _note(self, error):
        if error.code() == KafkaError._AUTHENTICATION:
            self._failed_logins.append(error)

    def _wait(self, condition):
        found = eventually(lambda: condition() or self._failed_logins)
        if self._failed_logins:
            raise KafkaException(self._failed_logins[0])
        return found

    def producer(self, **config):
        quick = {"linger.ms": 0, "topic.metadata.propagation.max.ms": 0}
        producer = Producer(self._config | quick | config)
        self.callback(producer.purge)
        return producer

    def consumer(self, group, **config):
        config |= {"auto.offset.reset": "earliest", "enable.auto.commit": False}
        quick = {"group.id": group, "fetch.wait.max.ms": 10}
        consumer = Consumer(self._config | config | quick)
        self.callback(consumer.close)
        return consumer

    @cached_property
    def admin(self):
        return AdminClient(self._config)

    def ask(self, futures):
        """The result of an admin call about one thing."""
        (future,) = futures.values() if isinstance(futures, dict) else [futures]
        self._wait(lambda: self.admin.poll(0) < 0 or future.done())
        return future.result()

    def produce(self, topic, value="sent", key=None, producer=None):
        producer, errors = self.producer() if producer is None else producer, []
        producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
        self._wait(lambda: producer.poll(0.01) and errors)
        if errors[0]:
            raise KafkaException(errors[0])

    def consume(self, topic, group, **config):
        """Join a group, read one record, and commit."""
        consumer = self.consumer(group, **config)
        consumer.subscribe([topic])
        (record,) = self._wait(lambda: consumer.consume(1, 0.01))
        if record.error():
            raise KafkaException(record.error())
        consumer.commit(record, asynchronous=False)
        return record.value()

    def reset(self, group, topic, offset):
        places = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, offset)])
        (place,) = self.ask(self.admin.alter_consumer_group_offsets([places])).topic_partitions
        if place.error:
            raise KafkaException(place.error)

    def lags(self, group):
        """A group's lag in each partition, asked for as an exporter does."""
        asked = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        return [
            self.ask(self.admin.list_offsets({each: OffsetSpec.latest()})).offset - each.offset
            for each in self.ask(asked).topic_partitions
        ]

    def transact(self, transactional_id, topic):
        self.ask(self.admin.describe_cluster())  # a failed login would only time a transaction out
        producer = self.producer(**{"transactional.id": transactional_id})
        producer.list_topics(timeout=PATIENCE)
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        self.produce(topic, producer=producer)
        producer.commit_transaction(PATIENCE)


@contextmanager
def amqp(server, user, vhost="/"):
    """A channel in confirm mode. With no user, pika sends guest/guest."""
    login = {"credentials": pika.PlainCredentials(user, PASSWORD)} if user else {}
    parameters = pika.ConnectionParameters(*server.listeners["amqp"], vhost, **login)
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


class Mqtt(Paho):
    def __init__(self, server, user, client_id="", will=None, **options):
        super().__init__(client_id, reconnect_on_failure=False)
        self.client.on_publish = lambda _, __, mid, reason, ___: self.answers.put(reason)
        if user:
            self.client.username_pw_set(user, PASSWORD)
        if will:
            self.client.will_set(*will, qos=1)
        self.connect(server.mqtt_host, server.mqtt_port, **options)
        if self.reason.is_failure:
            self.close()
        _check(self.reason)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, subject, body="sent", **options):
        self.client.publish(subject, body, qos=1, **options)
        _check(self.answers.get(timeout=PATIENCE))

    def watch(self, filter):
        _check(self.subscribe(filter))


def _check(reason):
    if reason.is_failure:
        raise Refused(reason.value)


class Http(Rest):
    """Asks for the default namespace, whichever is the user's own."""

    def __init__(self, server, user, namespace="/"):
        super().__init__(server.http_url, basic(user) if user else {}, namespace=namespace)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def ok(self, method, path, body=None, **query):
        response = self.ask(method, path, body, **query)
        if response.status >= 300:
            raise Refused(response.status, response.value)
        return response.value
