"""What the test kit's routes are given by the process, and how its faults act on a request."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Protocol

from broker.settings import SECOND

if TYPE_CHECKING:
    from broker.testing import Kit


class Controls(Protocol):
    """`spared` is the transport of the request that asks, which must live to be answered."""

    key: str  # a bearer token that stands for an admin, or ""
    kit: Kit

    async def read_input(self) -> None:
        """Wait until what clients have already sent has been handled."""

    async def advance(self, ms: int) -> None: ...

    async def restart(self, spared: asyncio.BaseTransport) -> None: ...

    async def reset(self, spared: asyncio.BaseTransport, shake_off: bool) -> dict[str, str]:
        """Returns each listener's address."""

    def disconnect(self, spared: asyncio.BaseTransport, protocol: str | None) -> int:
        """Returns how many connections were cut."""

    def check_error(self, name: str) -> None:
        """Raise `Invalid` unless Kafka has an error of this name."""


class RequestSocket:
    """The `Socket` of a REST request."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self._late_ms = 0
        self._muted = False

    def delay(self, ms: int) -> None:
        self._late_ms = max(self._late_ms, ms)

    def mute(self) -> None:
        self._muted = True

    def abort(self) -> None:
        self.transport.abort()

    async def before_answer(self) -> None:
        if self._late_ms:
            await asyncio.sleep((self._late_ms + 1) / SECOND)  # the loop's timers may be 1 ms early
        if self._muted:
            self.abort()
