"""Stock clients that are closed when their test ends, whatever state it has left them in."""

from contextlib import ExitStack, suppress

import pika
import pytest
from paho.mqtt.client import MQTTv5

from compat.mqtt.paho_client import Paho


@pytest.fixture
def opened(launch):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def amqp(opened):
    """`amqp(broker)` gives a pika channel on a connection of its own."""

    def channel(broker):
        connection = pika.BlockingConnection(pika.URLParameters(broker.amqp_url))
        opened.enter_context(suppress(pika.exceptions.AMQPError))
        opened.callback(connection.close)
        opened.callback(broker.kill)  # a polite close would wait behind what is held up
        return connection.channel()

    return channel


@pytest.fixture
def mqtt(opened):
    def client(broker, protocol=MQTTv5):
        made = Paho(protocol=protocol)
        made.client.reconnect_delay_set(0.1, 0.1)
        opened.callback(made.close)
        return made.connect(broker.mqtt_host, broker.mqtt_port)

    return client
