"""The core's clock, on an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic_ns, time_ns
from typing import Final, TypeVar

from broker.clock import Timer

T = TypeVar("T")

NS_PER_MS: Final = 1_000_000
WALL_CHECK_MS: Final = 1000
THREADS: Final = 16  # enough that a burst of password hashing leaves one free for a commit


class LoopClock:
    """Follows the system's time forwards at once, and keeps its pace if that is set back."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._call_soon = loop.call_soon
        self._threads = ThreadPoolExecutor(THREADS, "aside")
        self._epoch = time_ns() // NS_PER_MS - monotonic_ns() // NS_PER_MS
        self._next_wall_check = 0

    def now(self) -> int:
        steady = monotonic_ns() // NS_PER_MS
        if steady >= self._next_wall_check:
            self._next_wall_check = steady + WALL_CHECK_MS
            self._epoch = max(self._epoch, time_ns() // NS_PER_MS - steady)
        return self._epoch + steady

    def soon(self, action: Callable[[], None]) -> None:
        self._call_soon(action)

    def after(self, delay_ms: int, action: Callable[[], None]) -> LoopTimer:
        return LoopTimer(self, self._loop, delay_ms, action)

    def aside(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self._threads.submit(self._work_aside, work, done)

    def _work_aside(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        try:
            result = work()
        except Exception as error:  # the pool would swallow it
            context = {"message": "work off the loop failed", "exception": error}
            self._loop.call_soon_threadsafe(self._loop.call_exception_handler, context)
        else:
            self._loop.call_soon_threadsafe(done, result)

    def close(self) -> None:
        """Wait for the work that has been put aside."""
        self._threads.shutdown()


class LoopTimer:
    """Never fires early, which the loop's own timers may by a millisecond."""

    def __init__(
        self,
        clock: LoopClock,
        loop: asyncio.AbstractEventLoop,
        delay_ms: int,
        action: Callable[[], None],
    ) -> None:
        self._clock = clock
        self._loop = loop
        self._due = clock.now() + delay_ms
        self._action = action
        self._handle: Timer | None = None
        self._wait(delay_ms)

    def _wait(self, delay_ms: int) -> None:
        self._handle = self._loop.call_later(delay_ms / 1000, self._fire)

    def _fire(self) -> None:
        early = self._due - self._clock.now()
        if early > 0:
            self._wait(early)
        else:
            self._handle = None
            self._action()

    def cancel(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
            self._handle = None
