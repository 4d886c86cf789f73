"""Bare clients of the shared broker, or of one that the test starts."""

from contextlib import ExitStack

import pytest

from tests.mqtt.wire import Clients


@pytest.fixture
def clients_of():
    with ExitStack() as stack:
        yield lambda server, version=5: stack.enter_context(Clients(server, version))


@pytest.fixture(params=[4, 5], ids=["v3.1.1", "v5"])
def connect(request, server, clients_of):
    return clients_of(server, request.param)


@pytest.fixture(params=[3, 4, 5], ids=["v3.1", "v3.1.1", "v5"])
def connect_any(request, server, clients_of):
    return clients_of(server, request.param)


@pytest.fixture
def connect3(server, clients_of):
    return clients_of(server, 3)


@pytest.fixture
def connect4(server, clients_of):
    return clients_of(server, 4)


@pytest.fixture
def connect5(server, clients_of):
    return clients_of(server, 5)
