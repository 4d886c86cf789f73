"""Three simulated nodes, the faults that befall them, and how a client reaches them."""

from collections import Counter
from functools import partial
from random import Random

from broker.errors import BrokerError, Unavailable
from broker.settings.core import CoreSettings
from broker.shard.tasks import Future, run
from tests.core.fake_clock import FakeClock
from tests.simulation.cluster.database import LEASE_MS, Database
from tests.simulation.cluster.objects import Bucket
from tests.simulation.cluster.process import Process

NODES = (1, 2, 3)
REQUEST_MS = 500


class Cluster:
    def __init__(self, seed):
        self.random = Random(seed)
        self.clock = FakeClock()
        self.bucket = Bucket(self)
        diskless = self.random.random() < 1 / 3
        self.settings = CoreSettings(
            object_store=self.bucket.url if diskless else "",
            diskless_topics=diskless,
            partition_shards=self.random.randint(2, 4),
            max_memory_bytes=2**30,
            cache_bytes=self.random.choice([0, 2**20]),
        )
        self.database = Database(self.clock)
        self.link_failures = self.store_failures = 0
        self.cut_until = {}  # by the ids of a sender and a receiver
        self.calm_at = 0  # when the last fault ends, and all that it has delayed has arrived
        self.faults = Counter()
        self.processes = {}
        for id in NODES:
            self.processes[id] = Process(self, id)
            self.clock.advance(15)

    def begin_faults(self):
        self.link_failures = self.random.choice([0, 0.02, 0.1])
        self.store_failures = self.random.choice([0, 0, 0.005])

    def end_faults(self):
        self.link_failures = self.store_failures = 0

    def strike(self):
        faults = [self._crash, self._stop, self._pause, self._cut_off, self._cut_link, self._expire]
        fault, process = self.random.choice(faults), self.processes[self.random.choice(NODES)]
        if process.alive:
            self.faults[fault.__name__.strip("_")] += 1
            fault(process, self.lasting(self.random.randrange(LEASE_MS // 4, 2 * LEASE_MS)))

    def lasting(self, ms):
        """Note a fault or a delay of this length."""
        self.calm_at = max(self.calm_at, self.clock.now() + ms + 100)
        return ms

    def sleep(self, most_ms):
        delay_ms = self.random.randrange(most_ms)
        return Future(lambda done: self.clock.after(delay_ms, partial(done, None)))

    def homes(self):
        """The nodes that take themselves for the home, rightly or not."""
        return [it for it in self.processes.values() if it.alive and "/" in it.node.namespaces]

    def leaders(self, shard):
        return [it for it in self.processes.values() if it.alive and shard in _shards(it.node)]

    async def request(self, processes, serve):
        """Have a node run the task `serve(client)`, and give its result. Raises `BrokerError`."""
        if not processes:
            await self.sleep(100)
            raise Unavailable("no node serves it")
        process = self.random.choice(processes)

        async def attempt():
            try:
                node = process.node
                namespace = node.enter(node.users.anonymous, None, outpost=True)
                return await serve(namespace.caller("kafka", node.users.anonymous))
            except BrokerError as error:
                return error

        def ask(done):
            answers = [done]

            def answer(outcome):
                if answers:
                    timer.cancel()
                    self.clock.soon(partial(answers.pop(), outcome))

            timer = self.clock.after(REQUEST_MS, partial(answer, Unavailable("no answer")))
            late = self.random.random() < self.link_failures / 4
            delay_ms = self.lasting(self.random.randrange(2 * REQUEST_MS if late else 3))
            process.after(delay_ms, lambda: run(attempt(), answer))

        outcome = await Future(ask)
        if isinstance(outcome, BrokerError):
            await self.sleep(60)
            raise outcome
        return outcome

    def _crash(self, process, ms):
        process.alive = False
        self.clock.after(ms, partial(self._start_again, process))

    def _stop(self, process, ms):
        process.stop()
        self.clock.after(ms, partial(self._start_again, process))

    def _start_again(self, process):
        """A node waits for its old lease to run out."""
        process.alive = False
        if process.store.lease.live:
            self.clock.after(100, partial(self._start_again, process))
        elif self.processes[process.id] is process:
            self.processes[process.id] = Process(self, process.id)

    def _pause(self, process, ms):
        process.pause(ms)

    def _cut_off(self, process, ms):
        process.cut_until = self.clock.now() + ms

    def _cut_link(self, process, ms):
        other = self.random.choice([id for id in NODES if id != process.id])
        for way in self.random.sample([(process.id, other), (other, process.id)], 1 + ms % 2):
            self.cut_until[way] = self.clock.now() + ms

    def _expire(self, process, ms):
        """The database ends a lease which the node still trusts, as if its clock had jumped."""
        process.store.lease.until, process.stalled_until = 0, self.clock.now() + ms
        self.database.notify()


def _shards(node):
    return [each.number for each in node.spreading.shards()]
