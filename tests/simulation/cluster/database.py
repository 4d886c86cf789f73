"""The shared database of a simulated cluster: leases, claims on shards, and fenced commits."""

from collections import defaultdict
from dataclasses import dataclass, field

from broker.store.cluster import CATALOGUE, ClusterView, Member, NodeInfo, ShardAssignment
from broker.store.interface import StoreError, Usage, overlap
from broker.store.memory import Contents, MemoryShard

LEASE_MS = 600
RENEW_MS = 200


@dataclass
class Shard:
    contents: Contents = field(default_factory=Contents)
    epoch: int = 0
    claimant: "Lease | None" = None


class View(ClusterView):
    """Its lease runs by the simulation's clock."""

    def lease_left_ms(self):
        return self.valid_until - self.clock.now()


class Database:
    def __init__(self, clock):
        self.clock = clock
        self.shards = defaultdict(Shard)
        self.leases = {}  # the latest of each node, by its id
        self.catalogue_version = 0

    def owner(self, name):
        claimant = self.shards[name].claimant
        return claimant if claimant is not None and claimant.live else None

    def claim(self, name, lease):
        shard = self.shards[name]
        if name != CATALOGUE:
            if self.owner(name) not in (None, lease):
                raise StoreError(f"another node holds shard {name}")
            shard.claimant, shard.epoch = lease, shard.epoch + 1
            self.notify()
        return shard.epoch

    def fences(self, name, epoch):
        """The epoch check, as the PostgreSQL store's function `fence` makes it."""
        return self.shards[name].epoch != epoch

    def commit(self, name, epoch, changes):
        if self.fences(name, epoch):
            return StoreError("another node has taken the shard over")
        contents = self.shards[name].contents
        reused = overlap(changes, lambda log: contents.log(log).end)
        assert reused is None, f"shard {name}: {reused}"
        for change in changes:
            contents.apply(change)
        if name == CATALOGUE:
            self.catalogue_version += 1
            self.notify()
        return None

    def notify(self):
        for lease in self.leases.values():
            lease.wake()

    def view(self, valid_until):
        members = {
            id: Member(id, f"node-{id}", lease.shown, lease.live, 0)
            for id, lease in self.leases.items()
        }
        shards = {
            name: ShardAssignment(owner.id if (owner := self.owner(name)) else None, shard.epoch)
            for name, shard in self.shards.items()
        }
        view = View(members, shards, self.catalogue_version, self.clock.now() / 1000, valid_until)
        view.clock = self.clock
        return view


class Lease:
    """One life of a node, as its `Registry`."""

    def __init__(self, database, process):
        self.id = process.id
        self.shown = self._info = NodeInfo()
        self.until = 0
        self._database, self._process = database, process
        self._releases = set()
        self._changed = lambda: None
        self._woken = False
        database.leases[self.id] = self
        self._tick()

    @property
    def live(self):
        return self.until > self._database.clock.now()

    def now(self):
        return self._database.clock.now() / 1000

    def watch(self, changed):
        self._changed = changed

    def show(self, info):
        self._info = info
        self.wake()

    def release(self, shard, epoch):
        self._releases.add((shard, epoch))
        self.wake()

    def wake(self):
        if not self._woken:
            self._woken = True
            self._process.after(self._process.random.randint(5, 30), self._renew)

    def _tick(self):
        self._process.after(RENEW_MS, self._tick)
        self._renew()

    def _renew(self):
        database, self._woken = self._database, False
        if not self._process.renews:
            return
        self.until = database.clock.now() + LEASE_MS
        releases, self._releases = self._releases, set()
        for name, epoch in releases:
            if database.shards[name].epoch == epoch:
                database.shards[name].claimant = None
        if releases or self.shown != self._info:
            self.shown = self._info
            database.notify()
        self.view = database.view(self.until - LEASE_MS // 10)
        self._changed()


class Opening(MemoryShard):
    """One opening of a shard. A commit that has left its node may land after that has died."""

    epoch = 0

    def __init__(self, store, name, epoch):
        super().__init__(store, store.database.shards[name].contents)
        self.name, self.epoch = name, epoch

    def commit(self, changes, done):
        self._ask(lambda: self._store.database.commit(self.name, self.epoch, changes), done)

    def _submit(self, injector, work, done):
        self._ask(work, done)

    def _ask(self, work, done):
        self._store.ask(work, lambda outcome: None if self._closed else done(outcome))


class NodeStore:
    """One node's way to the database."""

    commits = reads = None

    def __init__(self, database, process):
        self.database = database
        self.lease = Lease(database, process)
        self._process = process

    def open(self, name, bulk=None):
        return Opening(self, name, self.database.claim(name, self.lease))

    def open_soon(self, name, bulk, done):
        def claim():
            try:
                return self.open(name)
            except StoreError as error:
                return error

        self.ask(claim, done)

    def usage(self):
        return Usage(0, 2**60, False)

    def ask(self, work, done):
        process, clock = self._process, self.database.clock

        def arrive():
            if process.cut_until > clock.now():
                clock.after(process.cut_until - clock.now() + process.random.randrange(50), arrive)
                return
            lost = process.unlucky()
            outcome = None if lost and process.random.random() < 0.5 else work()
            outcome = StoreError("the connection was lost") if lost else outcome
            process.after(process.random.randrange(4), lambda: done(outcome))

        clock.after(process.random.randrange(8), arrive)
