"""The core's clock, on an event loop."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic_ns, time_ns
from typing import Final, TypeVar

from broker.time import CALENDAR, NS_PER_MS, TURN_MS, TimerHandle
from triwire._server.system_time import SystemTime, Ticker
from triwire._server.timekeeper import CHECK_MS, STEP_MS, ClockRecord, Timekeeper

T = TypeVar("T")

THREADS: Final = 16  # enough that a burst of password hashing leaves one free for a commit


class LoopClock:
    """Gives the broker's time, which a `Timekeeper` keeps even if the system clock is stepped."""

    def __init__(self, loop: asyncio.AbstractEventLoop, system: SystemTime | None = None) -> None:
        self.timekeeper = Timekeeper(system or SystemTime(), CALENDAR)
        self.timers: set[LoopTimer] = set()  # those that wait on the loop
        self.closed = False
        self._halted = False
        self._working = 0  # jobs in the executor
        self._loop = loop
        self._actions: deque[Callable[[], None]] = deque()
        self._called = False  # the loop is going to call `_on_call`
        self._called_at = self._waited = 0
        self._posted = False  # the loop is going to call `_on_post`
        self._threads = ThreadPoolExecutor(THREADS, "executor")
        self._epoch = self._checked_at = self._next_check = 0
        self._compared_at = self._wall_lead = 0  # the last comparison with the system clock
        self._ticker = Ticker(lambda: self.post(self._poll))

    def now(self) -> int:
        steady = monotonic_ns() // NS_PER_MS
        if steady == self._compared_at:
            return self._epoch + steady
        # What is stamped after a step must not pass for older, or retention would delete it.
        step = time_ns() // NS_PER_MS - steady - self._wall_lead
        if self._checked_at <= steady < self._next_check and abs(step) < STEP_MS:
            self._compared_at = steady
            return self._epoch + steady
        return self._check()

    def resume(self, record: ClockRecord | None, shared_date: int | None) -> None:
        """Continue from a stored record or a cluster's date; see `Timekeeper.resume`."""
        self.timekeeper.resume(record, shared_date)
        self._check()

    @property
    def has_actions(self) -> bool:
        return len(self._actions) > 0

    @property
    def idle(self) -> bool:
        """Whether nothing is left to do but to wait for timers."""
        return not self._actions and not self._working

    def leap(self, ms: int, since: int) -> None:
        """Move `now` on; see `Timekeeper.leap`. Each timer still waits as long as it had left."""
        self.timekeeper.leap(ms, since)
        for timer in self.timers:
            timer.due += ms
        self._check()

    def halt(self) -> None:
        """Run nothing more, as if the process had been killed."""
        self._halted = self.closed = True
        self._actions.clear()
        for timer in list(self.timers):
            timer.cancel()

    def _poll(self) -> None:
        self.now()

    def _check(self) -> int:
        timekeeper = self.timekeeper
        if self._halted:  # the calendar now belongs to the next node's clock
            return self._epoch + monotonic_ns() // NS_PER_MS
        if timekeeper.check():
            self.soon(self._reset_timers)
        self._epoch, self._checked_at = timekeeper.epoch, timekeeper.reading.steady
        self._next_check = self._checked_at + CHECK_MS
        self._compared_at = self._checked_at
        self._wall_lead = timekeeper.reading.wall - self._checked_at
        return self._epoch + self._checked_at

    def _reset_timers(self) -> None:
        """Reschedule every timer: the loop's steady clock stops while the machine sleeps."""
        for timer in list(self.timers):
            self.soon(timer.reset)

    def soon(self, action: Callable[[], None]) -> None:
        self._actions.append(action)
        if not self._called:
            self._call()

    def post(self, action: Callable[[], None]) -> None:
        """Run `action` on the loop soon. Unlike `soon`, this is safe from any thread."""
        self._actions.append(action)
        if not self._posted:
            self._posted = True
            self._loop.call_soon_threadsafe(self._on_post)

    def after(self, delay_ms: int, action: Callable[[], None]) -> LoopTimer:
        return LoopTimer(self, self._loop, delay_ms, action)

    def run_in_executor(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self._working += 1
        self._threads.submit(self._work_in_executor, work, done)

    def _work_in_executor(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        try:
            result = work()
        except Exception as error:  # the pool would swallow it
            context = {"message": "work off the loop failed", "exception": error}
            self._loop.call_soon_threadsafe(self._loop.call_exception_handler, context)
        else:
            self.post(lambda: done(result))
        self.post(self._worked)

    def _worked(self) -> None:
        self._working -= 1

    def close(self) -> None:
        """Wait for the executor's work. No timer fires from now on."""
        self.closed = True
        self._ticker.stop()
        self._threads.shutdown()

    def _call(self) -> None:
        self._called, self._called_at = True, monotonic_ns()
        self._loop.call_soon(self._on_call)

    def _on_call(self) -> None:
        self._called = False
        # While many sockets stay busy, the work that they leave gets a third of the time.
        before, self._waited = self._waited, monotonic_ns() - self._called_at
        self._work(max(TURN_MS * NS_PER_MS, min(before, self._waited) // 2))

    def _on_post(self) -> None:
        self._posted = False
        if not self._called:
            self._work(TURN_MS * NS_PER_MS)

    def _work(self, budget_ns: int) -> None:
        """Run the actions that wait now, leaving the rest for after the sockets have been read."""
        actions, until = self._actions, monotonic_ns() + budget_ns
        if self._halted:
            actions.clear()
        try:
            for _ in range(len(actions)):
                actions.popleft()()
                if monotonic_ns() >= until:
                    break
        finally:
            if actions and not self._called:
                self._call()


class LoopTimer:
    """A timer that never fires early, as the loop's own timers may by a millisecond."""

    def __init__(
        self,
        clock: LoopClock,
        loop: asyncio.AbstractEventLoop,
        delay_ms: int,
        action: Callable[[], None],
    ) -> None:
        self._clock = clock
        self._loop = loop
        self.due = clock.now() + delay_ms
        self._action: Callable[[], None] | None = action
        self._handle: TimerHandle | None = None
        self._wait(delay_ms)
        clock.timers.add(self)

    def reset(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
            self._fire()

    def _wait(self, delay_ms: int) -> None:
        self._handle = self._loop.call_later(delay_ms / 1000, self._fire)

    def _fire(self) -> None:
        early = self.due - self._clock.now()
        if early > 0:
            self._wait(early)
        else:
            self._handle = None
            self._clock.timers.discard(self)
            self._clock.soon(self._act)  # thousands may fall due together

    def _act(self) -> None:
        action, self._action = self._action, None
        if action is not None and not self._clock.closed:
            action()

    def cancel(self) -> None:
        self._action = None
        if self._handle is not None:
            self._handle.cancel()
            self._handle = None
            self._clock.timers.discard(self)
