"""amqtt, the asyncio client, on its default settings."""

from contextlib import asynccontextmanager

import pytest
from amqtt.client import MQTTClient

from compat.mqtt.paho_client import PATIENCE


@asynccontextmanager
async def connected(server, client_id=None, **options):
    client = MQTTClient(client_id)
    await client.connect(f"mqtt://{server.mqtt_host}:{server.mqtt_port}", **options)
    try:
        yield client
    finally:
        await client.disconnect()


@pytest.mark.parametrize("qos", [0, 1, 2])
async def test_messages_arrive_in_order(server, name, qos):
    async with connected(server) as reader, connected(server) as writer:
        assert await reader.subscribe([(f"{name}/#", qos)]) == [qos]
        for number in range(10):
            await writer.publish(f"{name}/a/b", b"%d" % number, qos)
        got = [await reader.deliver_message(PATIENCE) for _ in range(10)]
    assert [(one.topic, int(one.data), one.qos) for one in got] == [
        (f"{name}/a/b", number, qos) for number in range(10)
    ]


@pytest.mark.own
async def test_a_websocket_needs_no_path(server, name):
    client = MQTTClient()
    await client.connect(server.http_url.replace("http", "ws", 1))
    await client.subscribe([(name, 1)])
    await client.publish(name, b"x", 1)
    assert (await client.deliver_message(PATIENCE)).data == b"x"
    await client.disconnect()


async def test_a_retained_message_waits_for_a_subscriber(server, name):
    async with connected(server) as writer:
        await writer.publish(name, b"kept", 1, retain=True)
    async with connected(server) as reader:
        await reader.subscribe([(name, 1)])
        got = await reader.deliver_message(PATIENCE)
    assert (got.data, got.publish_packet.retain_flag) == (b"kept", True)


async def test_unsubscribing_stops_only_that_filter(server, name):
    async with connected(server) as client:
        await client.subscribe([(f"{name}/a", 1), (f"{name}/b", 1)])
        await client.unsubscribe([f"{name}/a"])
        await client.publish(f"{name}/a", b"dropped", 1)
        await client.publish(f"{name}/b", b"wanted", 1)
        assert (await client.deliver_message(PATIENCE)).data == b"wanted"


async def test_a_persistent_session_collects_messages_while_away(server, name):
    async with connected(server, name, cleansession=False) as reader:
        await reader.subscribe([(name, 1)])
    async with connected(server) as writer:
        await writer.publish(name, b"waiting", 1)
    async with connected(server, name, cleansession=False) as reader:
        assert (await reader.deliver_message(PATIENCE)).data == b"waiting"
