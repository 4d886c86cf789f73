"""Every stock client reads what every other publishes."""

import pytest
from paho.mqtt.client import MQTTv311

from compat.mesh.async_clients import AioKafka, AioPika, Amqtt
from compat.mesh.clients import END, Amqp, Kafka, Mqtt, Note, until_end

pytestmark = pytest.mark.own

CLIENTS = {
    "kafka-python": Kafka,
    "aiokafka": AioKafka,
    "pika": Amqp,
    "aio-pika": AioPika,
    "paho-mqtt": Mqtt,
    "amqtt": Amqtt,
}
EVERY_BYTE = bytes(range(256))


@pytest.mark.parametrize("reading", CLIENTS)
@pytest.mark.parametrize("publishing", CLIENTS)
def test_a_message_reaches_the_reader(connect, name, publishing, reading):
    inbox = connect(CLIENTS[reading]).subscribe(f"{name}/order/created")

    connect(CLIENTS[publishing]).publish(f"{name}/order/created", Note(EVERY_BYTE))

    assert next(inbox).body == EVERY_BYTE


def test_all_protocols_read_a_stream_once_and_in_order(connect, publisher, name):
    readers = [connect(Kafka), connect(Amqp), connect(Mqtt), connect(Mqtt, MQTTv311)]
    inboxes = [reader.subscribe(f"{name}/count") for reader in readers]
    bodies = [b"%d" % number for number in range(30)] + [EVERY_BYTE * 2000]

    for body in [*bodies, END]:
        publisher.publish(f"{name}/count", Note(body))

    assert [until_end(inbox) for inbox in inboxes] == [bodies] * len(readers)


def test_with_the_mesh_off_each_protocol_reads_only_its_own(launch):
    server = launch("--mesh", "off")
    with Kafka(server) as kafka, Amqp(server) as amqp, Mqtt(server) as mqtt:
        clients = {b"kafka": kafka, b"amqp": amqp, b"mqtt": mqtt}
        inboxes = {protocol: client.subscribe("a/b") for protocol, client in clients.items()}

        for protocol, client in clients.items():
            client.publish("a/b", Note(protocol))
        for client in clients.values():
            client.publish("a/b", Note(END))

        for protocol, inbox in inboxes.items():
            assert until_end(inbox) == [protocol]
