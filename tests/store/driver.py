"""Drives any store from a test's thread, which plays the core's, one blocking call at a time."""

import queue

from broker.store.changes import Entry
from broker.store.interface import StoreError
from broker.store.local.geometry import Geometry

EVERY_KEY = (b"", b"\xff\xff\xff")

# Small enough that a few dozen commits roll segments, split pages, checkpoint and clean.
TINY = Geometry(
    segment=4096,
    padding=1024,
    page_rows=8,
    page_bytes=128,
    page_changes=6,
    replay=2048,
    backlog=4096,
    round_bytes=4096,
    cache=2048,
)


def entry(base, data=b"x", count=1, *, arrival=0, produced=0):
    return Entry(base, count, 1, 0, arrival, produced, -1, data)


def fields(entries):
    return [tuple(getattr(each, name) for name in Entry.__slots__) for each in entries]


class Loop:
    def __init__(self):
        self._actions = queue.SimpleQueue()
        self.post = self._actions.put

    def run_until(self, condition):
        while not condition():
            self._actions.get(timeout=60)()

    def call(self, method, *arguments):
        results = []
        method(*arguments, results.append)
        assert not results, "the callback ran inside the call"
        self.run_until(lambda: results)
        if isinstance(results[0], StoreError):
            raise results[0]
        return results[0]


class Blocking:
    """A shard whose methods return their results, or raise."""

    def __init__(self, loop, shard):
        self.loop = loop
        self.raw = shard

    def commit(self, *changes):
        self.loop.call(self.raw.commit, list(changes))

    def read(self, log, offset=0, max_bytes=1 << 30):
        return self.loop.call(self.raw.read, log, offset, max_bytes)

    def find(self, log, seek, value, start=0):
        return self.loop.call(self.raw.find, log, seek, value, start)

    def scan(self, start, stop, limit=1 << 30):
        return self.loop.call(self.raw.scan, start, stop, limit)

    def entries(self, log):
        found = []
        while page := self.read(log, found[-1].end if found else 0):
            found += page
        return found

    def bases(self, log):
        return [each.base for each in self.entries(log)]

    def contents(self):
        """Everything in the shard, in a form that can be compared."""
        logs = self.raw.logs()
        return logs, {log: fields(self.entries(log)) for log in logs}, self.raw.load(*EVERY_KEY)


class Subject:
    """A store that can be restarted. `start(post)` opens it on the same contents each time."""

    def __init__(self, start):
        self.loop = Loop()
        self._start = start
        self.store = start(self.loop.post)

    def open(self, name="/"):
        return Blocking(self.loop, self.store.open(name))

    def restart(self, name="/"):
        self.store.close()
        self.store = self._start(self.loop.post)
        return self.open(name)
