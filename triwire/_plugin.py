"""The pytest plugin, which provides the `triwire` fixture."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

import pytest

from triwire._broker import Broker
from triwire._run import BrokerProcess

# A broker with one of these reads files that a test may change, holds what another may need, or
# has data that a reset must not erase. So it ends with its test.
UNSHARED: Final = ("config", "data_dir", "store", "definitions", "testing", "oidc_jwks")
UNSHARED_ENDINGS: Final = ("_port", "_file", "_store")
REPORTED_EVENTS: Final = 40

_BROKER: Final = pytest.StashKey[Broker]()
_KEPT: Final = pytest.StashKey["KeptProcesses"]()


class KeptProcesses:
    """The idle processes of one pytest worker: one with no settings, and the last with any."""

    def __init__(self) -> None:
        self._idle: dict[bool, BrokerProcess] = {}

    def take(self, settings: Mapping[str, object]) -> BrokerProcess:
        process = self._idle.pop(bool(settings), None)
        if process is not None:
            if repr(process.settings) == repr(settings) and process.running:
                return process
            process.close()
        return BrokerProcess(settings)

    def give_back(self, process: BrokerProcess) -> None:
        names = process.settings
        if not any(name in UNSHARED or name.endswith(UNSHARED_ENDINGS) for name in names):
            with suppress(Exception):  # the test has broken it, or mocks HTTP: start another
                process.reset()
                self._idle[bool(names)] = process
                return
        process.close()

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "triwire(**settings): settings for the triwire fixture")
    kept = config.stash[_KEPT] = KeptProcesses()
    config.add_cleanup(kept.close)


@pytest.fixture
def triwire(request: pytest.FixtureRequest) -> Iterator[Broker]:
    """A broker that is as new, with its addresses and the controls of the test kit."""
    settings: dict[str, object] = {}
    for marker in request.node.iter_markers("triwire"):  # the closest comes first, and wins
        settings = marker.kwargs | settings
    kept = request.config.stash[_KEPT]
    process = kept.take(dict(sorted(settings.items())))
    try:
        broker = request.node.stash[_BROKER] = process.broker
        process.warm_up()
    except BaseException:
        process.close()
        raise
    yield broker
    del request.node.stash[_BROKER]
    kept.give_back(process)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Add the last trace events to the report of a test that has failed."""
    report = (yield).get_result()
    if report.failed and _BROKER in item.stash:
        with suppress(Exception):
            if events := item.stash[_BROKER]._trace()[-REPORTED_EVENTS:]:
                report.sections.append(("Triwire: the last trace events", "\n".join(events)))
