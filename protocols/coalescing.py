"""Lets small reads gather, as a network card does with its interrupts.

Waking, reading and writing cost ten times what a small message does. So while such messages stream
in, the loop sleeps for a moment between turns, and then serves many at that cost. It never does
while a client may be waiting for each answer before it sends more.
"""

import time
from collections.abc import Callable
from typing import Final, Protocol

# A client is taken not to wait for answers for this long after one read held several frames,
# or if it has been silent for this long.
PATIENT_MS: Final = 100
SEVERAL_FRAMES: Final = 8
# A turn that reads this much has spread its costs already.
ENOUGH_BYTES: Final = 8 * 1024


class Loop(Protocol):
    @property
    def has_actions(self) -> bool: ...

    def soon(self, action: Callable[[], None]) -> None: ...


class Coalescer:
    def __init__(self, loop: Loop, delay_us: int) -> None:
        self._loop = loop
        self._delay_ns = delay_us * 1000
        self._turn_ended = self._urgent_until = self._bytes = 0
        self._due = False
        self.now_ns: Callable[[], int] = time.monotonic_ns
        self.sleep: Callable[[float], None] = time.sleep

    def read(self, size: int, patient: bool) -> None:
        """A read has been served. Its client is `patient` if it does not wait for each answer."""
        now = self.now_ns()
        if not patient:
            self._urgent_until = now + 2 * self._delay_ns
        elif self._due:
            self._bytes += size
        elif size < ENOUGH_BYTES and self._urgent_until <= now < self._turn_ended + self._delay_ns:
            self._due, self._bytes = True, size
            self._loop.soon(self._rest)
        self._turn_ended = now

    def _rest(self) -> None:
        """The turn's output has been written by now."""
        self._due = False
        urgent = self._turn_ended < self._urgent_until
        if self._bytes < ENOUGH_BYTES and not urgent and not self._loop.has_actions:
            self.sleep(self._delay_ns / 1e9)
            self._turn_ended = self.now_ns()
