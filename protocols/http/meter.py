"""Turns running totals into rates, at no cost while nobody is looking."""

from collections.abc import Hashable
from typing import Final, NamedTuple

from broker.node import Node
from broker.settings import SECOND

# Past this it starts afresh, so that the totals of deleted queues do not pile up.
MAX_READINGS: Final = 250_000


class Reading(NamedTuple):
    at: int
    total: int
    rate: float


class Meter:
    def __init__(self, node: Node) -> None:
        self._clock = node.clock
        self._start = Reading(node.started_at, 0, 0.0)
        self._readings: dict[Hashable, Reading] = {}

    def rate(self, key: Hashable, total: int) -> float:
        """Return the rate per second since the last reading, or since the broker started.

        A reading less than a second old is reused.
        """
        now, last = self._clock.now(), self._readings.get(key, self._start)
        if now - last.at < SECOND:
            return last.rate
        if len(self._readings) >= MAX_READINGS:
            self._readings.clear()
        rate = round(max(0, total - last.total) * SECOND / (now - last.at), 2)
        self._readings[key] = Reading(now, total, rate)
        return rate
