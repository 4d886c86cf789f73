"""The threads and the clock of a simulated process. A seed decides who runs next."""

import heapq
from collections import deque
from functools import partial
from itertools import count

from broker.store.local.host import TICK_MS


class Thread:
    def __init__(self, name):
        self.name = name
        self.jobs = deque()
        self.submit = self.jobs.append
        self.busy = False
        self.stopped = False

    def run_one(self):
        assert not self.busy, f"{self.name} was waited for by a thread that it is waiting for"
        self.busy = True
        try:
            self.jobs.popleft()()
        finally:
            self.busy = False

    def drain(self):
        while self.jobs:
            self.run_one()

    def stop(self):
        self.drain()
        self.stopped = True


class TimerHandle:
    def __init__(self, action):
        self._action = action

    def fire(self):
        if self._action:
            self._action()

    def cancel(self):
        self._action = None


class Scheduler:
    """Is the core's `Clock`, and makes the store's workers."""

    def __init__(self, random, now):
        self._random = random
        self._now = now
        self._timers = []
        self._order = count()
        self.loop = Thread("loop")
        self.soon = self.loop.submit
        self._threads = {"loop": self.loop, "aside": Thread("aside")}

    def now(self):
        return self._now

    def after(self, delay_ms, action):
        timer = TimerHandle(action)
        heapq.heappush(self._timers, (self._now + delay_ms, next(self._order), timer))
        return timer

    def run_in_executor(self, work, done):
        self._threads["aside"].submit(lambda: self.soon(partial(done, work())))

    def worker(self, name, tick=None):
        thread = self._threads[name] = Thread(name)

        def beat():
            if not thread.stopped:
                thread.submit(tick)
                self.after(TICK_MS, beat)

        if tick:
            self.after(TICK_MS, beat)
        return thread

    def step(self):
        """Run one job of any thread that has one, and say whether there was any."""
        ready = [t for t in self._threads.values() if t.jobs and not t.busy and not t.stopped]
        writer = self._threads.get("writer")
        if writer and writer.busy and self.loop in ready:
            ready.remove(self.loop)  # It may wait for the writer, which is below it on the stack.
        if ready:
            self._random.choice(ready).run_one()
        return bool(ready)

    def overlaps(self):
        """Whether a worker is running, and the loop is not waiting for it."""
        return not self.loop.busy and any(thread.busy for thread in self._threads.values())

    def run(self):
        """Run every job there is, and all that they lead to."""
        for _ in range(100_000):
            if not self.step():
                return
        raise AssertionError("the threads never come to rest")

    def advance(self, ms):
        """Move the clock, and give the loop the timers that are due."""
        self._now += ms
        while self._timers and self._timers[0][0] <= self._now:
            self.soon(heapq.heappop(self._timers)[2].fire)
