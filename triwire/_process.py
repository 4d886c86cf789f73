"""Runs the server as a child process, so that the caller imports nothing of it."""

import os
import site
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

PROTOCOLS: Final = ("kafka", "amqp", "mqtt", "http")
READY: Final = "triwire ready "
START_SECONDS: Final = 60  # far beyond the usual half second, for an overloaded CI machine
STOP_SECONDS: Final = 30
HOME: Final = Path(__file__).parent.parent  # the checkout, or the folder it is installed in


class StartError(RuntimeError):
    """The broker did not start. The message is the broker's log."""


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
        return listeners_of(dict(word.split("=") for word in line.removeprefix(READY).split()))

    @property
    def running(self) -> bool:
        return self._child.poll() is None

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


def listeners_of(addresses: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    """Split each listener's `host:port`."""
    split = {name: address.rpartition(":") for name, address in addresses.items()}
    return {name: (host, int(port)) for name, (host, _, port) in split.items()}


def _path_to_this_copy() -> str:
    path = os.environ.get("PYTHONPATH", "")
    # An installed copy is found anyway, and its directory must stay behind the standard library.
    if str(HOME) in (*site.getsitepackages(), site.getusersitepackages()):
        return path
    return os.pathsep.join(filter(None, [str(HOME), path]))
