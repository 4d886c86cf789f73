"""A broker that runs short of hashing time or of file descriptors says so, and goes on serving."""

import asyncio
import resource
import socket
from contextlib import ExitStack

import pika
import pytest

from compat.cluster.conftest import database, nodes, postgres  # noqa: F401
from compat.overload.crowd import BUSY, CLOSED, IN, Crowd, enrol
from compat.test_listeners import Authority, listener
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic
from tests.mqtt import wire as mqtt

FILES = 256
SMALL_SEGMENTS = "--segment-size=64KB", "--cache-bytes=64KB"


def limit_files(broker):
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (FILES, FILES))


async def flood(crowd, at_once=FILES + 50):
    """More MQTT devices than there are files, so many at a time."""
    outcomes = []
    while len(outcomes) < FILES + 50:
        numbers = range(len(outcomes), len(outcomes) + at_once)
        outcomes += await asyncio.gather(*(crowd.attempt("mqtt", f"d{each}") for each in numbers))
    return outcomes


def pass_through(channel, count=100, size=40_000):
    """Write more segments than the process may have files, and read them back."""
    channel.queue_declare("q", durable=True)
    channel.confirm_delivery()
    for number in range(count):
        channel.basic_publish(
            "", "q", bytes([number % 256]) * size, pika.BasicProperties(delivery_mode=2)
        )
    for number in range(count):
        assert channel.basic_get("q", auto_ack=True)[2] == bytes([number % 256]) * size


async def test_a_login_storm_on_every_protocol_ends_with_everyone_in(launch):
    broker, names = launch(), [f"device-{number}" for number in range(80)]
    broker.stop()
    enrol(broker, names, "root")
    broker.restart("--max-waiting-logins=20")

    async with Crowd(broker) as crowd:
        _, admin = await asyncio.gather(crowd.storm(names), crowd.attempt("http", "root"))

    assert (admin, crowd.count(IN)) == (IN, len(names) + 1)
    assert broker.log().count("refused: the broker is busy") <= 4


async def test_out_of_files_only_the_surplus_is_refused_and_the_store_goes_on(launch, amqp):
    broker = launch(*SMALL_SEGMENTS)
    channel, rest = amqp(broker), Rest(broker.http_url)
    limit_files(broker)

    async with Crowd(broker) as crowd:
        outcomes = await flood(crowd)
        others = [await crowd.attempt(each, "late") for each in ("amqp", "http", "kafka")]
        problem = rest.refused(503, "POST", "/v1/publish", b" " * 500_000)
        with mqtt.Clients(broker, 5) as devices:
            connack = devices.attempt().connack
        with pytest.raises(pika.exceptions.AMQPConnectionError, match=r"320.*busy"):
            pika.BlockingConnection(pika.URLParameters(broker.amqp_url))
        assert rest.get("/healthz") == {"status": "ok"}
        pass_through(channel, count=FILES + 50, size=70_000)

    assert set(outcomes) == {IN, BUSY}
    assert outcomes.count(IN) > FILES // 3
    assert (others, connack.reason) == ([BUSY, BUSY, CLOSED], 0x88)
    assert f"{FILES} open files" in problem["detail"]
    assert 4 <= broker.log().count(f"{FILES} open files") < 20
    assert eventually(lambda: rest.ask("GET", "/v1/overview").status == 200)


@pytest.mark.parametrize("door", ["mqtt", "secure"])
def test_sockets_that_say_nothing_cannot_take_the_files_of_the_store(launch, amqp, door, tmp_path):
    broker = launch(*SMALL_SEGMENTS, config=listener("secure", "mqtt", Authority(tmp_path).tls))
    channel = amqp(broker)
    limit_files(broker)

    with ExitStack() as silent:
        for _ in range(FILES + 50):
            silent.enter_context(socket.create_connection(broker.listeners[door], 30))
        assert eventually(lambda: "have to wait" in broker.log())
        pass_through(channel)

    assert eventually(lambda: Rest(broker.http_url).ask("GET", "/v1/overview").status == 200)


@pytest.mark.extended
@pytest.mark.parametrize("short", ["entrance", "owner"])
async def test_out_of_files_a_node_keeps_its_relays_and_its_database(nodes, amqp, short):  # noqa: F811
    owner, entrance = nodes.add(), nodes.add()
    assert await asyncio.to_thread(nodes.owner) is owner
    channel = amqp(entrance)
    limit_files(entrance if short == "entrance" else owner)

    async with Crowd(entrance) as crowd:
        outcomes = await flood(crowd, at_once=6)  # a relay has only 3 s for its TLS handshake
        pass_through(channel)

    assert set(outcomes) == {IN, BUSY}
    assert await asyncio.to_thread(nodes.owner) is owner
    assert "Too many open files" not in owner.log() + entrance.log()


@pytest.mark.extended
async def test_a_storm_that_is_relayed_is_never_told_that_its_password_is_wrong(nodes):  # noqa: F811
    flags = f"--admin-password={PASSWORD}", "--max-waiting-logins=2"
    owner, entrance = nodes.add(*flags), nodes.add(*flags)
    assert await asyncio.to_thread(nodes.owner) is owner
    names = [f"device-{number}" for number in range(40)]
    for name in names:
        Rest(owner.http_url, basic("admin")).put(f"/v1/users/{name}", password=PASSWORD)

    async with Crowd(entrance) as crowd:
        await crowd.storm(names)

    assert crowd.count(IN) == len(names), crowd.answers
