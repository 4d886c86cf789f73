"""Starts a broker for tests, with the test kit on."""

import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from triwire._broker import KEYS, Broker
from triwire._process import PROTOCOLS, ServerProcess, StartError, listeners_of


@contextmanager
def run(**settings: object) -> Iterator[Broker]:
    """Run a fresh broker on free loopback ports for the length of a `with` block.

    Keywords are settings, named as in the config file. Messages are kept in memory unless
    `data_dir` is given. The broker's log is copied to standard error when it stops.
    """
    with closing(BrokerProcess(settings)) as process:
        yield process.broker


class BrokerProcess:
    """A broker's process, with the key to its test kit and a file for its log."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        self.settings = settings
        self._key = str(settings.get("testing_key") or secrets.token_urlsafe())
        self._scratch = tempfile.TemporaryDirectory(prefix="triwire-")
        self._log_shown = 0
        self._url = ""
        self._warm = False
        log_file = Path(self._scratch.name, "server.log")
        try:
            # A flag would show the key to every user of the machine.
            variables = {"TRIWIRE_TESTING_KEY": self._key}
            self._process = ServerProcess(_flags(settings), log_file, variables)
        except BaseException:
            self._scratch.cleanup()
            raise

    @property
    def broker(self) -> Broker:
        broker = addresses(self._process.listeners)
        KEYS.pop(self._url, None)  # a reset may have moved the port
        self._url, KEYS[broker.http_url] = broker.http_url, self._key
        return broker

    @property
    def running(self) -> bool:
        return self._process.running

    def warm_up(self) -> None:
        """Have it load its REST API now, so that a test's first control is as quick as the rest."""
        if not self._warm:
            self._warm = True
            with suppress(Exception):  # a test that mocks HTTP may need no control
                self.broker._call("GET", "faults")

    def reset(self) -> None:
        """Make it as new, and move any port to which a client might connect again by itself."""
        answer = self.broker._call("POST", "reset", {"shake_off": True})
        self._process.listeners = listeners_of(answer["listeners"])
        self._show_log()

    def close(self) -> None:
        with self._scratch:
            self._process.stop()
            KEYS.pop(self._url, None)
            self._show_log()

    def _show_log(self) -> None:
        log = self._process.log()
        sys.stderr.write(log[self._log_shown :])
        self._log_shown = len(log)


def addresses(listeners: Mapping[str, tuple[str, int]]) -> Broker:
    if disabled := [protocol for protocol in PROTOCOLS if protocol not in listeners]:
        raise StartError(f"a test broker needs its {disabled[0]} listener enabled")
    kafka, amqp, mqtt, http = (listeners[protocol] for protocol in PROTOCOLS)
    return Broker(
        kafka="{}:{}".format(*kafka),
        # Clients disagree on what a bare trailing slash means; all read %2F as the vhost "/".
        amqp_url="amqp://guest:guest@{}:{}/%2F".format(*amqp),
        amqp_port=amqp[1],
        mqtt_host=mqtt[0].strip("[]"),
        mqtt_port=mqtt[1],
        http_url="http://{}:{}".format(*http),
    )


def _flags(settings: Mapping[str, object]) -> list[str]:
    defaults: dict[str, object] = {f"{protocol}_port": 0 for protocol in PROTOCOLS}
    defaults |= {"host": "127.0.0.1", "log_level": "warning", "testing": True}
    if not settings.keys() & {"data_dir", "store"}:
        defaults["memory"] = True
    return [_flag(name, value) for name, value in {**defaults, **settings}.items()]


def _flag(name: str, value: object) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"--{name.replace('_', '-')}={value}"
