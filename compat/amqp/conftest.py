"""Connections that are closed when their test ends."""

from contextlib import suppress

import pytest
from pika.exceptions import AMQPError

from compat.amqp.client import Client


@pytest.fixture
def connect(name):
    """`connect(broker)`, or `connect(url)`, gives a new `Client`."""
    clients = []

    def opened(broker):
        clients.append(Client(getattr(broker, "amqp_url", broker), f"{name}-{len(clients)}"))
        return clients[-1]

    yield opened
    for client in clients:
        with suppress(AMQPError):  # its broker may be gone already
            client.close()


@pytest.fixture
def amqp(connect, server):
    return connect(server)


@pytest.fixture
def other(connect, server):
    """A second connection."""
    return connect(server)
