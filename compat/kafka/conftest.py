"""A bare connection to the shared broker."""

import pytest

from compat.kafka.wire import Wire


@pytest.fixture
def wire(server):
    with Wire(server.kafka) as connection:
        yield connection
