"""The base store and the object store of the simulation, which watch for broken rules."""

import sys
from functools import partial
from itertools import islice

from broker.store.changes import Append, DeleteLog, Trim
from broker.store.interface import Span, StoreError, Usage, overlap
from broker.store.memory import Contents
from broker.store.objects.bucket import BucketError, Missing
from broker.store.objects.layout import extent_of
from broker.store.objects.ownership import MARKER
from broker.store.tier import POINTERS

# A request takes effect, if it ever does, within this time of being sent.
LATEST_MS = 7000


class SharedBase:
    """One shard. Opening it fences the earlier openings' commits, but not their reads."""

    def __init__(self, clock, chance, tally):
        self.clock = clock
        self.random = chance
        self.tally = tally
        self.contents = Contents()
        self.epoch = 0
        self.failing = 0.02
        self.low = False
        self.unused_since = {}
        self.on_pointer = lambda name: None

    def open(self, name):
        self.epoch += 1
        return SharedShard(self)

    def usage(self):
        return Usage(1, sys.maxsize, self.low)

    def pointed(self):
        logs = (log for id, log in self.contents.logs.items() if id & POINTERS)
        return {extent_of(each).name for log in logs for each in log.read(0, sys.maxsize)}

    def apply(self, changes):
        refusal = overlap(changes, lambda log: self.contents.log(log).end)
        assert refusal is None, refusal
        for change in changes:
            if isinstance(change, Trim | DeleteLog) and change.log & POINTERS:
                before = self.pointed()
                self.contents.apply(change)
                self.unused_since |= dict.fromkeys(before - self.pointed(), self.clock.now())
                continue
            self.contents.apply(change)
            if isinstance(change, Append) and change.log & POINTERS:
                self.on_pointer(extent_of(change.entry).name)


class SharedShard:
    def __init__(self, base):
        self.epoch = base.epoch
        self._base = base
        self._contents = base.contents
        self._closed = self._committing = False

    def logs(self):
        return {id: Span(log.start, log.end, log.size) for id, log in self._contents.logs.items()}

    def load(self, start, stop):
        return list(self._contents.keys.between(start, stop))

    def size(self, log):
        return self._contents.log(log).size

    def commit(self, changes, done):
        base = self._base

        def apply():
            if self.epoch != base.epoch:
                return StoreError("another node has taken the shard over")
            failed = base.random.random() < base.failing
            if not failed or base.random.random() < 0.5:
                base.apply(changes)
            base.tally["failed commits"] += failed
            return StoreError("the commit's outcome is unknown") if failed else None

        def answered(error):
            self._committing = False
            done(error)

        assert not self._committing, "two commits are under way"
        self._committing = True
        self._later(apply, answered)

    def read(self, log, offset, max_bytes, done):
        self._later(lambda: self._contents.log(log).read(offset, max_bytes), done)

    def find(self, log, seek, value, start, done):
        self._later(lambda: self._contents.log(log).find(seek, value, start), done)

    def scan(self, start, stop, limit, done):
        self._later(lambda: list(islice(self._contents.keys.between(start, stop), limit)), done)

    def close(self):
        self._closed = True

    def _later(self, work, done):
        def answer(result):
            if not self._closed:
                done(result)

        after, chance = self._base.clock.after, self._base.random.random
        slow = 300 if chance() < 0.03 else 0
        after(slow + int(chance() * 8), lambda: after(int(chance() * 8), partial(answer, work())))


class UnreliableBucket:
    url = address = "s3://simulated"

    def __init__(self, clock, chance, tally, base, grace_ms):
        self.objects = {}
        self.failing = 0.1
        self.in_flight = 0
        self._clock = clock
        self._random = chance
        self._tally = tally
        self._base = base
        self._grace_ms = grace_ms
        self._written = {}
        base.on_pointer = self._require

    def names(self):
        return {name for name in self.objects if not name.endswith(MARKER)}

    def execute(self, node, work):
        """A request that has been sent goes on even if its node dies."""
        hangs = self._random.random() < self.failing / 3
        self._tally["hangs"] += hangs
        delay_ms = self._random.randrange(LATEST_MS if hangs else 60)
        self._in(delay_ms, lambda: node.after(self._random.randrange(20), work()))

    def put(self, name, pieces):
        data = b"".join(pieces)
        if not name.endswith(MARKER):
            assert self._written.setdefault(name, data) == data, f"{name} is used again"
        self._change(partial(self.objects.__setitem__, name, data))
        self._tally["uploads"] += 1

    def get(self, name, start=0, length=None):
        if self._random.random() < self.failing:
            raise BucketError("503")
        if name not in self.objects:
            raise Missing("404")
        return memoryview(self.objects[name])[start:][:length]

    def delete(self, name):
        self._change(partial(self._remove, name))

    def _remove(self, name):
        assert name not in self._base.pointed(), f"{name} is deleted while in use"
        # The time that is recorded is from just before the commit.
        unused_ms = self._clock.now() - self._base.unused_since.get(name, 0) + 1000
        assert unused_ms >= self._grace_ms, f"{name} is deleted within the grace period"
        self._tally["deletions"] += self.objects.pop(name, None) is not None

    def _require(self, name):
        assert name in self.objects, f"{name} is pointed to, and not stored"

    def _change(self, effect):
        if self._random.random() >= self.failing:
            effect()
            return
        luck = self._random.random()
        self._tally["silent successes" if luck < 0.6 else "failures"] += 1
        if luck < 0.3:
            effect()
        elif luck < 0.6:
            self._in(self._random.randrange(LATEST_MS), effect)
        raise BucketError("the request timed out")

    def _in(self, delay_ms, action):
        def land():
            self.in_flight -= 1
            action()

        self.in_flight += 1
        self._clock.after(delay_ms, land)
