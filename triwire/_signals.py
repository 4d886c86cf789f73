"""Takes the server's signals, from the first line of start-up to the end of the process.

They are blocked in every thread, and one thread waits for them. Handlers would leave gaps: before
the event loop exists, while start-up blocks it, and after it has closed.
"""

import os
import signal
import threading
from collections.abc import Callable

HANDLED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def block() -> None:
    """Keep the signals pending. Call it before any thread starts, so that each inherits this."""
    signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)


def unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)


class Signals:
    """Calls `on_stop` for SIGTERM and SIGINT, and `on_reload` for SIGHUP, on its own thread."""

    def __init__(self) -> None:
        # Until the store is open nothing needs saving, and recovery can be cut off at any point.
        self.on_stop: Callable[[], object] = lambda: os._exit(0)
        self.on_reload: Callable[[], object] = lambda: None
        block()
        threading.Thread(target=self._wait, name="signals", daemon=True).start()

    def _wait(self) -> None:
        while True:
            if signal.sigwait(HANDLED) == signal.SIGHUP:
                self.on_reload()
            else:
                self.on_stop()
