"""A broker with the test kit, run by the interpreter under test, and stock clients of it."""

from contextlib import ExitStack

import pytest

from compat.launched import Launched
from compat.mesh.clients import Amqp, Kafka, Mqtt
from tests.http.rest import Rest
from triwire._run import addresses


@pytest.fixture(scope="session")
def testing_server(request, tmp_path_factory):
    python, flags = request.config.getoption("server_python"), ["--memory", "--testing"]
    with Launched(tmp_path_factory.mktemp("testing"), flags, python=python) as running:
        yield running


@pytest.fixture
def kit(testing_server):
    broker = addresses(testing_server.listeners)
    broker.reset()
    return broker


@pytest.fixture
def rest(kit):
    return Rest(kit.http_url)


@pytest.fixture
def enter():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def amqp(kit, enter):
    return enter(Amqp(kit))


@pytest.fixture
def mqtt(kit, enter):
    return enter(Mqtt(kit))


@pytest.fixture
def kafka(kit, enter):
    return enter(Kafka(kit))
