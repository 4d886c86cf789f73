"""Stock clients under a user's quotas. A slow machine only makes these waits longer."""

import hashlib
import json
import time
from base64 import b64encode

import pytest
from pika.exceptions import AMQPConnectionError

from compat.cluster.nodes import entrance
from compat.security.clients import Http, Kafka, Mqtt, amqp, outcome
from compat.waiting import eventually
from tests.http.rest import PASSWORD

pytestmark = pytest.mark.extended

RATE = 50_000
BODY = b"x" * 5000
COUNT = 24
# One second's worth is free, and the last response is not waited for.
LEAST_SECONDS = COUNT * len(BODY) / RATE - 1.3
ALL = {"read": [">"], "write": [">"], "manage": [">"], "password": PASSWORD}


@pytest.fixture(scope="module")
def broker(request, tmp_path_factory):
    """The node of two that relays, so that the waits must hold through the link as well."""
    directory, python = tmp_path_factory.mktemp("quotas"), request.config.getoption("server_python")
    with entrance(directory, python, f'admin_password = "{PASSWORD}"', True) as (node, _):
        yield node


def by_kafka(broker, name):
    throttles = []
    with Kafka(broker, name) as writing, Kafka(broker, name) as reading:
        producer = writing.producer(throttle_cb=throttles.append)
        for _ in range(COUNT):
            writing.produce(name, BODY, producer=producer)
        consumer, records = reading.consumer(name, throttle_cb=throttles.append), []
        consumer.subscribe([name])
        eventually(lambda: records.extend(consumer.consume(COUNT, 0.05)) or len(records) >= COUNT)
    assert any(each.throttle_time > 0 for each in throttles)
    return [record.value() for record in records]


def by_amqp(broker, name):
    with amqp(broker, name) as writing, amqp(broker, name) as reading:
        writing.queue_declare(name, durable=True)
        for _ in range(COUNT):
            writing.basic_publish("", name, BODY)
        deliveries = reading.consume(name, auto_ack=True)
        return [next(deliveries)[2] for _ in range(COUNT)]


def by_mqtt(broker, name):
    with Mqtt(broker, name) as writing, Mqtt(broker, name) as reading:
        reading.watch(name)
        for _ in range(COUNT):
            writing.client.publish(name, BODY)
        return [reading.receive().payload for _ in range(COUNT)]


@pytest.mark.parametrize("quota", ["publish_bytes_per_second", "consume_bytes_per_second"])
@pytest.mark.parametrize("exchange", [by_kafka, by_amqp, by_mqtt])
def test_messages_take_as_long_as_the_rate_says_and_all_arrive(broker, name, exchange, quota):
    Http(broker, "admin").put(f"/v1/users/{name}", **ALL, **{quota: RATE})
    began = time.monotonic()

    assert exchange(broker, name) == [BODY] * COUNT

    assert time.monotonic() - began > LEAST_SECONDS


def test_one_connection_too_many_is_refused_on_every_protocol(broker, name):
    Http(broker, "admin").put(f"/v1/users/{name}", **ALL, max_connections=1)

    with Mqtt(broker, name):
        assert outcome(lambda: Mqtt(broker, name)) == 0x97
        with pytest.raises(AMQPConnectionError, match=r"530.*max_connections"), amqp(broker, name):
            pass


def test_an_imported_hash_logs_in_and_scram_works_from_then_on(broker, name):
    salt = b"salt"
    hashed = b64encode(salt + hashlib.sha256(salt + PASSWORD.encode()).digest()).decode()
    user = {"name": name, "password_hash": hashed, "tags": []}
    rights = {"user": name, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    definitions = json.dumps({"users": [user], "permissions": [rights]}).encode()
    Http(broker, "admin").ok("POST", "/v1/definitions", definitions)

    with amqp(broker, name) as channel:
        channel.queue_declare(name, durable=True)

    with Kafka(broker, name) as kafka:
        kafka.produce(name, producer=kafka.producer(**{"sasl.mechanism": "SCRAM-SHA-512"}))
