"""Finds the loop's longest pause, by pinging from a process that has nothing else to do."""

import multiprocessing
import time
from multiprocessing.connection import Connection

from bench.raw.mqtt import MqttClient

PING, PONG = b"\xc0\0", b"\xd0\0"
GAP_SECONDS = 0.002


def _ping(port: int, parent: Connection) -> None:
    client, longest = MqttClient(port, 0, "", 0), 0.0
    parent.send(None)
    while not parent.poll(GAP_SECONDS):
        began = time.perf_counter()
        client.call(PING, PONG)
        longest = max(longest, time.perf_counter() - began)
    parent.send(longest)


class Probe:
    """After its `with` block, `longest` is the slowest answer in seconds."""

    def __init__(self, mqtt_port: int) -> None:
        self.longest = 0.0
        self._pipe, self._theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_ping, args=(mqtt_port, self._theirs), daemon=True
        )

    def __enter__(self) -> "Probe":
        self._process.start()
        self._theirs.close()
        self._pipe.recv()
        return self

    def __exit__(self, failure, *_) -> None:
        if failure is None:
            self._pipe.send(None)
            self.longest = self._pipe.recv()
        self._process.kill()
        self._process.join()
