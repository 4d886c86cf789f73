"""What starting any peer takes: free ports, a process group, and a wait until it answers."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from compat.ports import HOST, reserve
from compat.waiting import eventually

START_SECONDS = 170


@dataclass
class Peer:
    """A running peer, with those attributes of `triwire.Broker` that its protocol has."""

    pid: int
    ready_seconds: float
    log_file: Path
    kafka: str = ""
    amqp_url: str = ""
    amqp_port: int = 0
    mqtt_host: str = HOST
    mqtt_port: int = 0
    http_url: str = ""

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")


def free_ports(count: int) -> list[int]:
    return [reserve() for _ in range(count)]


def accepts(port: int) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex((HOST, port)) == 0


@contextmanager
def running(command, log_file: Path, ready, env=None, **addresses):
    """Run a command until the block ends, giving a `Peer` with `addresses` once `ready()` holds."""
    began = time.monotonic()
    with log_file.open("ab") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=log_file.parent,
            env=os.environ | {key: str(value) for key, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(lambda: process.poll() is not None or ready(), START_SECONDS)
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} ended at once:\n{log_file.read_text()[-4000:]}")
        yield Peer(process.pid, time.monotonic() - began, log_file, **addresses)
    finally:
        # Its data is scratch, so there is nothing for a slow, clean stop to save.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
