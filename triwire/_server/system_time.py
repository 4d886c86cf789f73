"""Reads the machine's clocks, all in milliseconds."""

import os
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final, NamedTuple

from broker.time import NS_PER_MS

# On macOS CLOCK_MONOTONIC counts sleep, and `time.monotonic` does not.
BOOT_CLOCK: Final = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
LONGEST_READING_MS: Final = 10
TICK_MS: Final = 1000


class Reading(NamedTuple):
    steady: int  # stands still while the machine sleeps
    boot: int  # goes on while it sleeps
    wall: int  # can be set


class SystemTime:
    def read(self) -> Reading:
        """Read the three clocks together: a pause between two would look like a step or sleep."""
        while True:
            steady = time.monotonic_ns() // NS_PER_MS
            boot, wall = time.clock_gettime_ns(BOOT_CLOCK), time.time_ns()
            if 0 <= time.monotonic_ns() // NS_PER_MS - steady <= LONGEST_READING_MS:
                return Reading(steady, boot // NS_PER_MS, wall // NS_PER_MS)

    def uptime(self) -> int | None:
        """The boot clock as Linux itself reports it, where no preloaded library can alter it."""
        text = _read("/proc/uptime")
        return round(float(text.split()[0]) * 1000) if text else None

    def boot_id(self) -> str:
        """Return an id that differs each time that the machine starts. Only Linux has one."""
        return _read("/proc/sys/kernel/random/boot_id")


class Ticker:
    """Calls `tick` on a thread every second, whatever the clocks say.

    Every other timer waits for a reading of the steady clock, so none fires if that is set back.
    """

    def __init__(self, tick: Callable[[], None]) -> None:
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._run, args=(tick,), name="clock", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        os.close(self._stop)
        self._thread.join()
        os.close(self._stopped)

    def _run(self, tick: Callable[[], None]) -> None:
        waiting = select.poll()
        waiting.register(self._stopped, select.POLLIN)
        while not waiting.poll(TICK_MS):
            tick()


def _read(name: str) -> str:
    try:
        return Path(name).read_text().strip()
    except OSError:
        return ""
