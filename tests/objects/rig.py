"""Puts an object store under a store, or under a node, with a clock that moves when told to."""

from functools import partial

from broker.node.node import Node
from broker.store import ObjectSettings
from broker.store.objects.bucket import BucketError, Missing
from broker.store.objects.context import Context, Origin, Sizes
from broker.store.objects.pacing import LIVE_MS
from broker.store.objects.requests import Requests
from broker.store.objects.store import TieredStore
from broker.store.tier import LocalRetention
from tests.core.fake_clock import FakeClock
from tests.store.driver import Blocking, Subject
from tests.topics.logs import Logs

SMALL = Sizes(object_bytes=1000, extent_bytes=300)
GRACE_MS = 60_000


class MemoryBucket:
    """While it is `away` requests fail, and while it is `hung` they wait for `resume`."""

    url = address = "s3://bucket"

    def __init__(self):
        self.objects = {}
        self.away = self.hung = False
        self._held = []

    @property
    def names(self):
        """Of the objects that hold records."""
        return sorted(name for name in self.objects if not name.endswith("/owner"))

    def execute(self, clock, work):
        if self.hung:
            self._held.append(partial(self.execute, clock, work))
        else:
            clock.soon(lambda: work()())

    def resume(self):
        self.hung = False
        while self._held:
            self._held.pop(0)()

    def put(self, name, pieces):
        self._answer()
        self.objects[name] = b"".join(pieces)

    def get(self, name, start=0, length=None):
        self._answer()
        if name not in self.objects:
            raise Missing("404")
        return memoryview(self.objects[name])[start:][:length]

    def delete(self, name):
        self._answer()
        self.objects.pop(name, None)

    def _answer(self):
        if self.away:
            raise BucketError("it answered 503")


def tiered(base, bucket, clock, execute, place="here", sizes=SMALL, **settings):
    settings = {"object_store_flush_ms": 1000, "object_store_delete_after_ms": GRACE_MS, **settings}
    requests = Requests(bucket, clock, execute)
    origin = Origin("store", place)
    context = Context(requests, clock, base.usage, ObjectSettings(**settings), origin, sizes)
    return TieredStore(base, context, lambda: None)


class TieredLogs(Logs):
    """A node whose topics move to a bucket. `options` take effect at the next start."""

    def __init__(self, bucket=None, base=None, options=(), **settings):
        self.bucket = bucket or MemoryBucket()
        self.options = dict(options)
        self._base = base
        super().__init__(object_store=self.bucket.url, cache_bytes=0, **settings)

    def _start(self):
        if self._base is not None:
            self.store._shards, self._base = self._base, None
        execute = partial(self.bucket.execute, self.clock)
        self.objects = tiered(self.store, self.bucket, self.clock, execute, **self.options)
        self.node = Node(self.settings, self.clock, self.objects, resident_bytes=lambda: 0)
        self.namespace = self.node.namespaces["/"]
        self.client = self.namespace.caller("amqp", self.node.users.anonymous)
        self.clock.run()

    def cold_topic(self, name="t", partitions=1, **config):
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        return self.topic(name, partitions, {"local.retention.ms": "0", **config})

    def move(self):
        """Let every record move, and its local copy go."""
        self.clock.advance(2000)

    def result(self, task):
        async def waited():
            try:
                return await task
            except Exception as error:
                return error

        outcome = super().result(waited())
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class Emptying(Blocking):
    """After each commit, waits until every entry is in an object and no longer local."""

    def __init__(self, subject, shard):
        super().__init__(subject.loop, shard)
        self._subject = subject
        for log in shard.logs():
            self._keep(log)

    def commit(self, *changes):
        for change in changes:
            if hasattr(change, "log"):
                self._keep(change.log)
        super().commit(*changes)
        self._subject.store.context.clock.time += LIVE_MS  # or uploads would wait for a timer
        shard, states = self.raw, self.raw.ledger.logs.values()
        while shard.ledger.unsettled or any(
            each.retention and self._local(each) for each in states
        ):
            self._subject.store.review()
            self.loop.run_until(lambda: not shard.busy)

    def _local(self, state):
        return state.next_upload < state.end or state.has_copies

    def _keep(self, log):
        self.raw.keep(log, LocalRetention(0, 0) if self._subject.moves(log) else None)


class PostingClock(FakeClock):
    """Runs actions on a test's loop, and no timers."""

    def __init__(self, post):
        super().__init__(now=2**62)
        self.soon = post


class TieredSubject(Subject):
    """The subject of the stores' contract, with the logs that `moves` accepts in a bucket."""

    def __init__(self, start, bucket, moves, sizes=SMALL):
        def start_tiered(post):
            clock = PostingClock(post)
            options = {"sizes": sizes, "object_store_flush_ms": 0}
            return tiered(start(post), bucket, clock, lambda work: post(work()), **options)

        self.moves = moves
        super().__init__(start_tiered)

    def open(self, name="/"):
        return Emptying(self, self.store.open(name))
