"""Raw connections that are closed when their test ends."""

import pytest

from protocols.amqp.codec import methods as m
from tests.amqp.wire import Wire


@pytest.fixture
def dial():
    """`dial(broker)` gives a `Wire` on which nothing has been said."""
    wires = []

    def dialled(broker):
        wires.append(Wire(broker.amqp_port))
        return wires[-1]

    yield dialled
    for wire in wires:
        wire.close()


@pytest.fixture
def wire(dial, server):
    """An open connection, with channel 1 open."""
    return dial(server).open()


@pytest.fixture
def queue(wire, name):
    return wire.call(m.QueueDeclare(queue=name, durable=True)).queue
