"""The local store under every kind of change, compared in full with the memory store's contents."""

from functools import partial

from broker.store.changes import Put
from broker.store.interface import Span
from broker.store.memory import Contents
from tests.simulation.simulation import Simulation
from tests.store.driver import EVERY_KEY, fields
from tests.store.workload import RandomCommits

# Each commit sets this key to its number. No random change reaches it.
NUMBER = b"number"


class ModelShard:
    def __init__(self, name, random):
        self.name = name
        self.contents = Contents()
        self.commits = RandomCommits(random)
        self.shard = None
        self.count = 0
        self.under_way = None
        # Commits that failed since the last that was acknowledged. One may yet turn up.
        self.doubtful = {}

    def open(self, store):
        if self.shard:
            self.shard.close()
        self.shard = store.open(self.name)
        if self.under_way:
            self.doubtful[self.under_way[-1].value] = self.under_way
            self.under_way = None
        found = dict(self.shard.load(NUMBER, NUMBER + b"\0")).get(NUMBER)
        if found in self.doubtful:
            self._happened(self.doubtful[found])

    def commit(self, store):
        self.count += 1
        self.under_way = [*self.commits.commit(), Put(NUMBER, b"%d" % self.count)]
        self.shard.commit(self.under_way, partial(self._answered, store))

    def _answered(self, store, error):
        if error:
            self.open(store)
        else:
            self._happened(self.under_way)
            self.under_way = None

    def _happened(self, changes):
        self.doubtful.clear()
        for change in changes:
            self.contents.apply(change)


class StoreSimulation(Simulation):
    def __init__(self, seed, without=None):
        super().__init__(seed, without)
        self._models = [ModelShard(name, self.random) for name in ("one", "two")]

    def begin(self):
        for model in self._models:
            model.open(self.store)
        self._verify()

    def act(self):
        model = self.random.choice(self._models)
        if model.under_way is None:
            model.commit(self.store)
        log, offset = model.commits.log_and_offset()
        model.shard.read(log, offset, 500, _no_error)

    def stop(self):
        """The store needs no warning."""

    def finish(self):
        self.clock.run()
        self._verify()

    def _verify(self):
        for model in self._models:
            shard, logs = model.shard, model.contents.logs
            assert shard.load(*EVERY_KEY) == list(model.contents.keys.between(*EVERY_KEY))
            assert shard.logs() == {
                n: Span(log.start, log.end, log.size) for n, log in logs.items()
            }
            for number, log in logs.items():
                found = []
                while page := self.wait(shard.read, number, found[-1].end if found else 0, 9999):
                    found += page
                assert fields(found) == fields(log.read(0, 1 << 30))


def _no_error(result):
    assert isinstance(result, list), result
