"""A transport that writes late, for the test kit's `latency` fault."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from broker.time import Clock


class LateTransport:
    """Stands in for a transport. What is written after `delay` goes once that is over, in order."""

    def __init__(self, transport: asyncio.Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock
        self._held: deque[list[Callable[[], None]]] = deque()  # for each delay under way

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def delay(self, ms: int) -> None:
        self._held.append([])
        self._clock.after(ms, self._release)

    def write(self, data: bytes) -> None:
        self._in_turn(partial(self._transport.write, data))

    def writelines(self, pieces: Iterable[bytes]) -> None:
        self._in_turn(partial(self._transport.writelines, pieces))

    def close(self) -> None:
        self._in_turn(self._transport.close)

    def _in_turn(self, action: Callable[[], None]) -> None:
        if self._held:
            self._held[-1].append(action)
        else:
            action()

    def _release(self) -> None:
        for action in self._held.popleft():
            if not self._transport.is_closing():
                action()
