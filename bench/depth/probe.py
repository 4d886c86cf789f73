"""Finds the loop's longest pause, by pinging from a process that has nothing else to do.

A virtual machine's host may take a core away for 100 ms. So a process sleeps on each core, and
the time by which one oversleeps is not held against the broker.
"""

import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection

from bench.raw.mqtt import MqttClient

PING, PONG = b"\xc0\0", b"\xd0\0"
GAP_SECONDS = 0.002
# Far longer than a process that sleeps has to wait for a busy core.
STALL_SECONDS = 0.03

Span = tuple[float, float]


def _ping(port: int, parent: Connection) -> None:
    client, spans = MqttClient(port, 0, "", 0), []
    parent.send(None)
    while not parent.poll(GAP_SECONDS):
        began = time.monotonic()
        client.call(PING, PONG)
        spans.append((began, time.monotonic()))
    parent.send(spans)


def _sleep(core: int, parent: Connection) -> None:
    os.sched_setaffinity(0, {core})
    parent.send(None)
    stalls, began = [], time.monotonic()
    while True:
        over = parent.poll(GAP_SECONDS)
        now = time.monotonic()
        if now - began > STALL_SECONDS:
            stalls.append((began + GAP_SECONDS, now))
        if over:
            break
        began = now
    parent.send(stalls)


def unstalled(span: Span, stalls: list[Span]) -> float:
    """The seconds of a span that lie in none of the stalls, which are in order of their starts."""
    seconds, (at, end) = 0.0, span
    for start, stop in stalls:
        if start < end and stop > at:
            seconds += max(0, start - at)
            at = stop
    return seconds + max(0, end - at)


class Probe(ExitStack):
    """After its `with` block, `slowest` is the slowest answer and `pause` is that less stalls."""

    def __init__(self, mqtt_port: int) -> None:
        super().__init__()
        self.slowest = self.pause = 0.0
        self._sleepers = [self._start(partial(_sleep, core)) for core in os.sched_getaffinity(0)]
        self._pinger = self._start(partial(_ping, mqtt_port))

    def __exit__(self, failure, *details) -> None:
        try:
            if failure is None:
                pings = _finish(self._pinger)
                stalls = sorted(stall for pipe in self._sleepers for stall in _finish(pipe))
                self.slowest = max((end - began for began, end in pings), default=0)
                self.pause = max((unstalled(ping, stalls) for ping in pings), default=0)
        finally:
            super().__exit__(failure, *details)

    def _start(self, work: Callable[[Connection], None]) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        spawner = multiprocessing.get_context("spawn")
        process = spawner.Process(target=work, args=(theirs,), daemon=True)
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        theirs.close()
        ours.recv()
        return ours


def _finish(pipe: Connection) -> list[Span]:
    pipe.send(None)
    return pipe.recv()
