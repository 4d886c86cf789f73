"""Lets small reads gather, as a network card does with its interrupts.

Waking, reading and writing cost ten times what a small message does. So while such messages stream
in, the loop sleeps for a moment between turns, and then serves many at that cost. It stays awake
while a client waits for each answer, and while sleeping is found to lower the throughput.
"""

import time
from collections.abc import Callable
from functools import partial
from select import select
from typing import Final, Protocol

from broker.time import NS_PER_MS

# A client is taken not to wait for each answer for this long after one read held so many frames,
# or if it has been silent for this long.
PATIENT_MS: Final = 100
PIPELINED_FRAMES: Final = 8
# A turn that reads this much has spread its costs already.
ENOUGH_BYTES: Final = 8 * 1024

# A trial has these two phases, and then one in which its verdict holds.
AWAKE: Final = 0
SLEEPING: Final = 1
PHASE_MS: Final = (10, 30, 500)
LONGEST_GAP_NS: Final = 2 * NS_PER_MS  # a longer gap between reads counts as this
LEAST_THROUGHPUT: Final = 0.7  # while sleeping, as a part of that while awake


class Loop(Protocol):
    @property
    def has_actions(self) -> bool: ...

    def soon(self, action: Callable[[], None]) -> None: ...


class Trial:
    """Compares the input with and without sleeping, about twice a second.

    A client with a small window looks like any other that pipelines, but a sleep holds it up.
    """

    def __init__(self) -> None:
        self.may_sleep = False
        self._phase = AWAKE
        self._left_ns = PHASE_MS[AWAKE] * NS_PER_MS
        self._last_read = self._bytes = 0
        self._awake_rate = 0.0

    def count(self, now: int, size: int) -> None:
        self._left_ns -= min(now - self._last_read, LONGEST_GAP_NS)
        self._last_read = now
        self._bytes += size
        if self._left_ns <= 0:
            self._end_phase()

    def _end_phase(self) -> None:
        rate = self._bytes / (PHASE_MS[self._phase] * NS_PER_MS - self._left_ns)
        if self._phase == AWAKE:
            self.may_sleep, self._awake_rate = True, rate
        else:
            self.may_sleep = self._phase == SLEEPING and rate >= LEAST_THROUGHPUT * self._awake_rate
        self._phase = (self._phase + 1) % len(PHASE_MS)
        self._left_ns, self._bytes = PHASE_MS[self._phase] * NS_PER_MS, 0


class Coalescer:
    def __init__(self, loop: Loop, delay_us: int) -> None:
        self._loop = loop
        self._delay_ns = delay_us * 1000
        self._trial = Trial()
        self._turn_ended = self._urgent_until = self._bytes = 0
        self._due = False
        self.gathered = False  # it has slept, so the next turn may have many reads
        self.now_ns: Callable[[], int] = time.monotonic_ns
        # Not `time.sleep`, which fails where libfaketime leaves the monotonic clock alone.
        self.sleep: Callable[[float], object] = partial(select, [], [], [])

    def read(self, size: int, patient: bool) -> None:
        """A read has been served. Its client is `patient` if it does not wait for each answer."""
        now = self.now_ns()
        self._trial.count(now, size)
        if not patient:
            self._urgent_until = now + 2 * self._delay_ns
        elif self._due:
            self._bytes += size
        elif (
            self._trial.may_sleep and self._urgent_until <= now < self._turn_ended + self._delay_ns
        ):
            self._due, self._bytes = True, size
            self._loop.soon(self._sleep_if_idle)
        self._turn_ended = now

    def _sleep_if_idle(self) -> None:
        """The turn's output has been written by now."""
        self._due = False
        urgent = self._turn_ended < self._urgent_until
        if self._bytes < ENOUGH_BYTES and not urgent and not self._loop.has_actions:
            self.sleep(self._delay_ns / 1e9)
            self._turn_ended, self.gathered = self.now_ns(), True
