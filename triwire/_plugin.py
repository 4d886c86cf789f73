"""The pytest plugin, which provides the `triwire` fixture."""

from collections.abc import Iterator

import pytest

from triwire._process import Broker, run


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "triwire(**settings): settings for the triwire fixture")


@pytest.fixture
def triwire(request: pytest.FixtureRequest) -> Iterator[Broker]:
    """A fresh broker with `.kafka`, `.amqp_url`, `.mqtt_host`, `.mqtt_port` and `.http_url`."""
    settings: dict[str, object] = {}
    for marker in request.node.iter_markers("triwire"):  # the closest comes first, and wins
        settings = marker.kwargs | settings
    with run(**settings) as broker:
        yield broker
