"""Logs that move to an object store which fails, hangs, and succeeds without saying so.

Meanwhile commits fail with either outcome, nodes crash, and a node that has lost the shard goes on.
"""

import logging
import random
from collections import Counter
from functools import partial

from broker.store import ObjectSettings
from broker.store.changes import Append, DeleteLog, Entry, Put, Trim
from broker.store.interface import Seek, Span, StoreError
from broker.store.memory import Contents
from broker.store.objects.context import Context, Origin, Sizes
from broker.store.objects.requests import Requests
from broker.store.objects.store import TieredStore
from broker.store.tier import LocalRetention, RemoteError
from tests.core.fake_clock import FakeClock
from tests.simulation.object_world import LATEST_MS, SharedBase, UnreliableBucket
from tests.store.driver import fields

SIZES = Sizes(400, 150, 2000, tick_ms=500, linger_ms=2 * LATEST_MS, longest_backoff_ms=1000)
STEPS = 40
LAST_COMMIT = b"last"


class Raising(logging.Handler):
    def emit(self, record):
        if record.exc_info:
            raise record.exc_info[1]
        assert "another copy" not in record.getMessage(), "it takes itself for a copy"


class NodeClock:
    """One process's view of the clock, on which nothing runs once the process is dead."""

    def __init__(self, clock):
        self.alive = True
        self.now = clock.now
        self._clock = clock

    def soon(self, action):
        self._clock.soon(lambda: self.alive and action())

    def after(self, delay_ms, action):
        return self._clock.after(delay_ms, lambda: self.alive and action())


class ObjectSimulation:
    def __init__(self, seed, without=None):
        self.random = chance = random.Random(seed)
        self.clock = FakeClock()
        self.tally = Counter()
        self.settings = ObjectSettings(
            object_store_flush_ms=chance.choice((0, 1000, 3000)),
            object_store_delete_after_ms=chance.choice((0, 0, 500, 5000)),
            object_store_cache_bytes=chance.choice((1, 40_000, 100_000)),
        )
        self.base = SharedBase(self.clock, chance, self.tally)
        grace_ms = self.settings.object_store_delete_after_ms
        self.bucket = UnreliableBucket(self.clock, chance, self.tally, self.base, grace_ms)
        self.model = Contents()  # what has been committed
        self.history = {}  # by log, the fields of every entry that has been committed
        self.logs = {}  # the storage class of each log that exists
        self.next_log = 1
        self.commits = 0
        self.unanswered = None  # the changes of a commit whose outcome is not known yet
        self.nodes = []
        self.start()

    def run(self):
        """The code under test logs what it does not expect, and goes on. Here that is a failure."""
        logger, alarm = logging.getLogger("triwire.objects"), Raising()
        logger.addHandler(alarm)
        try:
            return self._run()
        finally:
            logger.removeHandler(alarm)

    def _run(self):
        steps = (self.commit, self.read, self.find, self.crash, self.take_over, self.change_weather)
        for step in self.random.choices(steps, (20, 8, 3, 1, 1, 2), k=STEPS):
            step()
            self.clock.advance(self.random.choice((0, 1, 5, 50, 300, 1000)))
        self.base.failing = self.bucket.failing = 0
        self.settle(self.moved)
        self.verify_contents()
        self.settle(lambda: self.bucket.names() == self.base.pointed(), "orphans are left")
        self.send([DeleteLog(log) for log in self.logs])
        self.settle(lambda: not self.bucket.objects, "objects outlive their logs")
        return self.tally

    def start(self):
        clock = NodeClock(self.clock)
        requests = Requests(self.bucket, clock, partial(self.bucket.execute, clock))
        origin = Origin("store", "here", token=lambda: f"{self.random.getrandbits(48):x}")
        context = Context(requests, clock, self.base.usage, self.settings, origin, SIZES)
        self.nodes.append(clock)
        self.store = TieredStore(self.base, context, lambda: None)
        self.open()

    def open(self):
        self.shard = shard = self.store.open("shard")
        shard.on_failure(lambda _: shard is self.shard and self.open())
        if self.unanswered and shard.load(b"", b"z") == [(LAST_COMMIT, b"%d" % self.commits)]:
            self.committed()
        self.unanswered = None
        for log, local in self.logs.items():
            shard.keep(log, local)

    def crash(self):
        self.tally["crashes"] += 1
        self.nodes.pop().alive = False
        self.shard.close()
        self.start()

    def take_over(self):
        self.tally["takeovers"] += 1
        self.start()

    def change_weather(self):
        self.bucket.failing = self.random.choice((0, 0.2, 0.5, 1))
        self.base.low = self.random.random() < 0.2

    def commit(self):
        if self.unanswered:
            return
        chance = self.random
        while len(self.logs) < 3:
            local = LocalRetention(chance.choice((0, 0, 2000, -1)), chance.choice((-1, 0, 300)))
            self.logs[self.next_log] = local
            self.shard.keep(self.next_log, local)
            self.next_log += 1
        ends = {log: self.model.log(log).end for log in self.logs}
        changes = []
        for log in chance.choices(list(ends), k=chance.choice((1, 3, 6))):
            data, now = chance.randbytes(chance.choice((0, 10, 100, 300))), self.clock.now()
            base, count = ends[log] + chance.choice((0, 0, 0, 2)), chance.randint(1, 3)
            entry = Entry(base, count, 1, 0, now, now + chance.randint(-900, 900), -1, data)
            changes.append(Append(log, entry))
            ends[log] = entry.end
        if (luck := chance.random()) < 0.2:
            changes.append(Trim(log, chance.randint(0, ends[log] + 1)))
        elif luck < 0.25:
            changes.append(DeleteLog(log))
        self.send(changes)

    def send(self, changes):
        def answered(error):
            if shard is self.shard and error is None:
                self.committed()

        shard, self.commits = self.shard, self.commits + 1
        self.unanswered = [*changes, Put(LAST_COMMIT, b"%d" % self.commits)]
        shard.commit(list(self.unanswered), answered)

    def committed(self):
        changes, self.unanswered = self.unanswered, None
        for change in changes:
            self.model.apply(change)
            if isinstance(change, Append):
                self.history.setdefault(change.log, []).extend(fields([change.entry]))
            elif isinstance(change, DeleteLog):
                del self.logs[change.log]

    def somewhere(self):
        log = self.random.choice([*self.logs] or [0])
        return log, self.random.randint(0, self.model.log(log).end)

    def read(self):
        """Whatever a read returns skips nothing that is not being trimmed, and is as written."""
        log, offset = self.somewhere()
        shard, expected = self.shard, self.model.log(log).read(offset, 0)

        def answered(entries):
            if isinstance(entries, RemoteError):
                assert "missing" not in str(entries) or self.trimmed(log, expected, shard), entries
                self.tally["failed reads"] += 1
            elif shard is self.shard and expected and not self.trimmed(log, expected, shard):
                history, found = self.history[log], fields(entries)
                rest = history[history.index(fields(expected)[0]) :]
                assert found and found[: len(rest)] == rest[: len(found)], "a read went wrong"

        self.tally["cold reads"] += shard.is_cold(log, offset)
        for each in self.random.choice(((), [log], self.logs)):
            shard.ready(each, offset, lambda: None)
        shard.read(log, offset, self.random.choice((1, 200, 5000)), answered)

    def trimmed(self, log, entries, shard):
        removing = any(isinstance(each, Trim | DeleteLog) for each in self.unanswered or ())
        gone = log not in self.logs or not entries or entries[0].end <= self.model.log(log).start
        return removing or gone or shard is not self.shard

    def question(self):
        log, offset = self.somewhere()
        seek = self.random.choice(list(Seek))
        ago = self.random.randrange(8000)
        return log, seek, ago // 4 if seek is Seek.SIZE else self.clock.now() - ago, offset

    def find(self):
        def answered(base):
            if (shard, commits) == (self.shard, self.commits) and not isinstance(base, StoreError):
                assert base == self.model.log(log).find(*question), "a search went wrong"

        shard, commits, (log, *question) = self.shard, self.commits, self.question()
        if not self.unanswered:
            shard.find(log, *question, answered)

    def moved(self):
        states = self.shard.ledger.logs.values()
        quiet = not (self.unanswered or self.shard.busy or self.shard.ledger.unsettled)
        return quiet and all(state.next_upload >= state.end for state in states)

    def settle(self, condition, otherwise="it does not catch up"):
        for _ in range(100):
            self.clock.advance(1000)
            if condition() and not self.bucket.in_flight and self.moved():
                return
        raise AssertionError(otherwise)

    def call(self, method, *arguments):
        for _ in range(20):  # a failure is remembered for a moment
            answers = []
            method(*arguments, answers.append)
            while not answers:
                self.clock.advance(20)
            if not isinstance(answers[0], RemoteError):
                return answers[0]
            self.clock.advance(500)
        raise AssertionError(answers[0])

    def verify_contents(self):
        spans = {id: Span(log.start, log.end, log.size) for id, log in self.model.logs.items()}
        assert self.shard.logs() == spans
        for id, log in self.model.logs.items():
            found = []
            while page := self.call(self.shard.read, id, found[-1].end if found else 0, 5000):
                found += page
            assert fields(found) == fields(log.read(0, 1 << 30)), f"log {id} has changed"
        log, *question = self.question()
        assert self.call(self.shard.find, log, *question) == self.model.log(log).find(*question)
