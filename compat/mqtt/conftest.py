"""paho-mqtt clients that are closed when the test ends."""

import pytest

from compat.mqtt.paho_client import Paho


@pytest.fixture
def new_paho():
    """Makes a client that is not yet connected."""
    made = []

    def make(*arguments, **options):
        made.append(Paho(*arguments, **options))
        return made[-1]

    yield make
    for client in made:
        client.close()


@pytest.fixture
def paho(server, new_paho):
    """Makes a client of the shared broker."""
    address = server.mqtt_host, server.mqtt_port
    return lambda *arguments, **options: new_paho(*arguments, **options).connect(*address)
