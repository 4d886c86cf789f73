"""The container image, built and driven through a Docker engine where one runs."""

from types import SimpleNamespace

import docker
import pytest

from compat.mesh.clients import Amqp, Mqtt, Note
from compat.toolchains import CHECKOUT
from compat.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.own]


@pytest.fixture
def engine():
    try:
        client = docker.from_env()
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine runs here: {error}")
    yield client
    client.close()


def addresses_of(container, starts):
    eventually(lambda: container.logs().count(b"triwire ready") == starts)
    container.reload()
    amqp, mqtt = (int(container.ports[f"{port}/tcp"][0]["HostPort"]) for port in (5672, 1883))
    return SimpleNamespace(
        amqp_url=f"amqp://guest:guest@127.0.0.1:{amqp}/%2F", mqtt_host="127.0.0.1", mqtt_port=mqtt
    )


def test_the_image_keeps_a_message_across_a_restart(engine, request):
    image, _ = engine.images.build(path=str(CHECKOUT), rm=True)
    container = engine.containers.run(
        image.id,
        detach=True,
        environment={"TRIWIRE_ALLOW_ANONYMOUS": "on"},
        ports={f"{port}/tcp": ("127.0.0.1", None) for port in (5672, 1883)},
    )
    request.addfinalizer(lambda: container.remove(v=True, force=True))
    server = addresses_of(container, starts=1)
    with Amqp(server) as amqp, Mqtt(server) as mqtt:
        queue = amqp.bind("amq.mesh", "a/>")
        mqtt.publish("a/b", Note(b"kept"))

    container.restart()

    with Amqp(addresses_of(container, starts=2)) as amqp:
        assert next(amqp.read(queue)).body == b"kept"
    assert b"(compiled," in container.exec_run("triwire --version").output
