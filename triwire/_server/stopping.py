"""Brings the requests to stop and to reload onto the event loop."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress

from triwire._signals import Signals


def _on_the_loop(action: Callable[[], None]) -> Callable[[], None]:
    loop = asyncio.get_running_loop()

    def post() -> None:
        with suppress(RuntimeError):  # the loop has closed, so the process is ending already
            loop.call_soon_threadsafe(action)

    return post


def reload_event(signals: Signals) -> asyncio.Event:
    """An event that each SIGHUP sets."""
    asked = asyncio.Event()
    signals.on_reload = _on_the_loop(asked.set)
    return asked


class StopScope:
    """An `async with` block that a request to stop cancels. What follows it is never cancelled."""

    def __init__(self, signals: Signals, stop_with_stdin: bool) -> None:
        self._signals = signals
        self._stop_with_stdin = stop_with_stdin
        self._task: asyncio.Task[object] | None = None

    def arm(self) -> None:
        """Make a request to stop cancel the block, where before it ended the process at once."""
        self._signals.on_stop = _on_the_loop(self._cancel)
        if self._stop_with_stdin:
            asyncio.get_running_loop().add_reader(sys.stdin, self._input_closed)

    def _input_closed(self) -> None:
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self._cancel()

    def _cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def __aenter__(self) -> None:
        self._task = asyncio.current_task()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._signals.on_reload = lambda: None  # the listeners are about to close
        task, self._task = self._task, None
        while task is not None and task.uncancel():
            pass
        return kind is asyncio.CancelledError
