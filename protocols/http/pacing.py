"""Counts large HTTP bodies in the node's memory budget, and makes requests wait for room in it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final

from broker.memory import MemoryBudget, Reservation
from broker.node import Node
from protocols.input import STALL_MS
from protocols.output import LEAST_SLICE_BYTES
from protocols.pacing import LARGE_INPUT_BYTES, SLOWEST_BYTES_PER_MS

if TYPE_CHECKING:
    from aiohttp import web

    from protocols.http.connection import HttpConnection

log = logging.getLogger("triwire.http")

# A smaller answer is handed to its socket at once.
LARGE_OUTPUT_BYTES: Final = LEAST_SLICE_BYTES


async def output_room(memory: MemoryBudget) -> None:
    """Wait until sockets have taken enough of their large output for more to be made."""
    while memory.output_full:
        drained = asyncio.Event()
        memory.when_output_drains(drained.set)
        try:
            await drained.wait()
        finally:
            memory.forget(drained.set)


class Pacing:
    """The memory that one request holds. Its client is dropped if it stalls while others wait."""

    def __init__(self, node: Node, connection: HttpConnection) -> None:
        self._clock = node.clock
        self._memory = node.memory
        self._connection = connection
        self._reservation: Reservation | None = None
        self._due = 0  # when all of the request's body should have come
        self._heard_at = 0

    async def expect(self, size: int) -> None:
        """Wait for room for a body of this size, and keep it until `release`."""
        if size >= LARGE_INPUT_BYTES and self._reservation is None:
            granted = asyncio.Event()
            self._reservation = Reservation(size, granted.set)
            self._memory.reserve(self._reservation)
            if not self._reservation.granted:
                await granted.wait()
            self.heard()
            self._due = self._heard_at + size // SLOWEST_BYTES_PER_MS
            self._memory.evictors[self._drop_slow_sender] = None

    def heard(self) -> None:
        """Some more of the body has come."""
        self._heard_at = self._clock.now()

    def received(self) -> None:
        self._memory.evictors.pop(self._drop_slow_sender, None)

    def release(self) -> None:
        self.received()
        reservation, self._reservation = self._reservation, None
        if reservation is not None:
            self._memory.release(reservation)

    @contextmanager
    def holding(self, body: bytes) -> Iterator[None]:
        """Count an answer as output, if it is large."""
        if len(body) < LARGE_OUTPUT_BYTES:
            yield
            return
        self._memory.output.add(body)
        try:
            yield
        finally:
            self._memory.output.remove(body)
            self._memory.output_shrank()

    async def write(self, response: web.StreamResponse, body: bytes) -> None:
        """Give the socket a slice at a time, as it drains."""
        self._memory.evictors[self._drop_slow_reader] = None
        try:
            for start in range(0, len(body), LEAST_SLICE_BYTES):
                self.heard()
                await response.write(body[start : start + LEAST_SLICE_BYTES])
        finally:
            del self._memory.evictors[self._drop_slow_reader]

    def _drop_slow_sender(self) -> None:
        overdue_ms = self._clock.now() - min(self._heard_at, self._due)
        if overdue_ms > STALL_MS and self._memory.intake_crowds:
            self._drop("it is too slow to send a large request")

    def _drop_slow_reader(self) -> None:
        if self._clock.now() - self._heard_at > STALL_MS and self._memory.output_crowds:
            self._drop("it has stopped reading")

    def _drop(self, why: str) -> None:
        text = "http client %s dropped: %s, and others wait for memory (max_memory_bytes)"
        log.warning(text, self._connection.host, why)
        self._connection.transport.abort()
