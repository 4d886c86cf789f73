"""Runs the server as a child process, so that the caller imports nothing of it."""

import os
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

PROTOCOLS: Final = ("kafka", "amqp", "mqtt", "http")
READY: Final = "triwire ready "
START_SECONDS: Final = 60  # far beyond the usual half second, for an overloaded CI machine
STOP_SECONDS: Final = 30
HOME: Final = Path(__file__).parent.parent  # the checkout, or the folder it is installed in


class StartError(RuntimeError):
    """The broker did not start. The message is the broker's log."""


@dataclass(frozen=True, kw_only=True)
class Broker:
    """The addresses at which a running broker listens."""

    kafka: str
    amqp_url: str
    amqp_port: int
    mqtt_host: str
    mqtt_port: int
    http_url: str


@contextmanager
def run(**settings: object) -> Iterator[Broker]:
    """Run a fresh broker on free loopback ports for the length of a `with` block.

    Keywords are settings, named as in the config file. Messages are kept in memory unless
    `data_dir` is given. The broker's log is copied to standard error when it stops.
    """
    defaults: dict[str, object] = {f"{protocol}_port": 0 for protocol in PROTOCOLS}
    defaults |= {"host": "127.0.0.1", "log_level": "warning"}
    if not settings.keys() & {"data_dir", "store"}:
        defaults["memory"] = True
    flags = [_flag(name, value) for name, value in (defaults | settings).items()]
    with tempfile.TemporaryDirectory(prefix="triwire-") as scratch:
        process = ServerProcess(flags, Path(scratch, "server.log"))
        try:
            yield process.broker
        finally:
            process.stop()
            sys.stderr.write(process.log())


def _flag(name: str, value: object) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"--{name.replace('_', '-')}={value}"


class ServerProcess:
    """A `triwire serve` child that is ready once constructed, and ends when its parent does."""

    def __init__(
        self,
        flags: Sequence[str],
        log_file: Path,
        variables: Mapping[str, str] | None = None,
        python: str | None = None,
    ) -> None:
        """`python` is an interpreter with a Triwire of its own; by default this copy is run."""
        self._log_file = log_file
        command = [python or sys.executable, "-P", "-m", "triwire", "serve", "--stop-with-stdin"]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TRIWIRE_")}
        inherited["PYTHONPATH"] = "" if python else _path_to_this_copy()
        with log_file.open("ab") as log:
            # -P keeps the working directory, with any broker.py in it, off the child's path.
            # The system closes the child's input however this process ends, SIGKILL included.
            self._child = subprocess.Popen(
                [*command, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=inherited | dict(variables or {}),
            )
        self.pid = self._child.pid
        try:
            self.listeners = self._await_ready()
        except BaseException:
            self.kill()
            raise

    def _await_ready(self) -> dict[str, tuple[str, int]]:
        assert self._child.stdout is not None
        watchdog = threading.Timer(START_SECONDS, self._child.kill)
        watchdog.start()
        try:
            line = self._child.stdout.readline().decode()
        finally:
            watchdog.cancel()
        if not line.startswith(READY):
            raise StartError(self.log().strip() or f"not ready within {START_SECONDS} s")
        listeners = {}
        for word in line.removeprefix(READY).split():
            name, _, address = word.partition("=")
            host, _, port = address.rpartition(":")
            listeners[name] = (host, int(port))
        return listeners

    @property
    def broker(self) -> Broker:
        if disabled := [protocol for protocol in PROTOCOLS if protocol not in self.listeners]:
            raise StartError(f"a test broker needs its {disabled[0]} listener enabled")
        kafka, amqp, mqtt, http = (self.listeners[protocol] for protocol in PROTOCOLS)
        return Broker(
            kafka="{}:{}".format(*kafka),
            # Clients disagree on what a bare trailing slash means; all read %2F as the vhost "/".
            amqp_url="amqp://guest:guest@{}:{}/%2F".format(*amqp),
            amqp_port=amqp[1],
            mqtt_host=mqtt[0].strip("[]"),
            mqtt_port=mqtt[1],
            http_url="http://{}:{}".format(*http),
        )

    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def stop(self) -> int:
        """Ask for a clean stop, kill if it does not come, and return the exit status."""
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(STOP_SECONDS)
        return self.kill()

    def kill(self) -> int:
        with self._child:
            self._child.kill()
        return self._child.returncode


def _path_to_this_copy() -> str:
    path = os.environ.get("PYTHONPATH", "")
    # An installed copy is found anyway, and its directory must stay behind the standard library.
    if str(HOME) in (*site.getsitepackages(), site.getusersitepackages()):
        return path
    return os.pathsep.join(filter(None, [str(HOME), path]))
