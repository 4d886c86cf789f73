"""A client of each protocol on the shared server."""

import pytest

from compat.mesh.clients import Amqp, Kafka, Mqtt

PROTOCOLS = {"kafka": Kafka, "amqp": Amqp, "mqtt": Mqtt}


@pytest.fixture
def connect(request, server):
    """Make a client of some class, which is closed after the test."""

    def client_of(kind, *options):
        client = kind(server, *options)
        request.addfinalizer(client.close)
        return client

    return client_of


@pytest.fixture
def kafka(connect):
    return connect(Kafka)


@pytest.fixture
def amqp(connect):
    return connect(Amqp)


@pytest.fixture
def mqtt(connect):
    return connect(Mqtt)


@pytest.fixture(params=PROTOCOLS)
def publisher(request, connect):
    return connect(PROTOCOLS[request.param])


@pytest.fixture(params=PROTOCOLS)
def reader(request, connect):
    return connect(PROTOCOLS[request.param])
