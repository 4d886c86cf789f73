"""A clock that moves only when told to."""

import heapq
import itertools
from collections import deque


class FakeTimer:
    def __init__(self, action):
        self.action = action

    def cancel(self):
        self.action = None


class FakeClock:
    def __init__(self, now=1_800_000_000_000):
        self.time = now
        self._soon = deque()
        self._timers = []
        self._order = itertools.count()

    def now(self):
        return self.time

    def soon(self, action):
        self._soon.append(action)

    def after(self, delay_ms, action):
        timer = FakeTimer(action)
        heapq.heappush(self._timers, (self.time + delay_ms, next(self._order), timer))
        return timer

    def run_in_executor(self, work, done):
        self.soon(lambda: done(work()))

    def run(self):
        """Run all that is due, and all that that sets off."""
        self.advance(0)

    def turn(self):
        """Run only the actions that have been asked for already. False if there were none."""
        count = len(self._soon)
        for _ in range(count):
            self._soon.popleft()()
        return count > 0

    def advance(self, ms):
        end = self.time + ms
        for _ in range(10_000_000):
            if self._soon:
                self._soon.popleft()()
            elif self._timers and self._timers[0][0] <= end:
                due, _, timer = heapq.heappop(self._timers)
                self.time = max(self.time, due)
                if timer.action is not None:
                    timer.action()
            else:
                self.time = end
                return
        raise AssertionError("the work never ends")

    def forget(self):
        """Drop all that is pending, as the end of a process does."""
        self._soon.clear()
        self._timers.clear()
