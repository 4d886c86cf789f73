"""The object store of a simulated cluster whose topics are diskless."""

from broker.store import ObjectSettings
from broker.store.objects.bucket import BucketError
from broker.store.objects.context import Context, Origin, Sizes
from broker.store.objects.direct import UPLOAD_MS
from broker.store.objects.layout import Contents, extent_of
from broker.store.objects.requests import Requests
from broker.store.objects.store import TieredRemoteStore
from broker.store.tier import POINTERS
from tests.objects.rig import MemoryBucket

EVERYTHING = 2**60


class Bucket(MemoryBucket):
    """Its requests fail or hang as often as the link's calls. One may outlive its node."""

    def __init__(self, cluster):
        super().__init__()
        self._cluster = cluster
        self._linger_ms = cluster.random.choice([0, 250])

    def under(self, base, process):
        """A node's store, with this object store under it."""
        cluster, random = self._cluster, self._cluster.random

        def execute(work):
            hangs = random.random() < cluster.link_failures / 16
            delay_ms = cluster.lasting(random.choice([300, UPLOAD_MS + 300])) if hangs else 0
            cluster.clock.after(delay_ms + random.randrange(20), lambda: process.soon(work()))

        # With no grace period, an object that is wrongly taken for an orphan is soon missed.
        settings = ObjectSettings(
            diskless_linger_ms=self._linger_ms, object_store_delete_after_ms=0
        )
        origin = Origin("store", "place", token=lambda: random.randbytes(8).hex())
        requests = Requests(self, process, execute)
        context = Context(requests, process, base.usage, settings, origin, Sizes())
        return TieredRemoteStore(base, context, lambda: None)

    def entries(self, contents, log):
        """All of a log's entries, from its objects and from the database."""
        found = {}
        for extent in map(extent_of, contents.log(log | POINTERS).read(0, EVERYTHING)):
            assert extent.name in self.objects, f"lost: object {extent.name}"
            stored = Contents(extent, memoryview(self.objects[extent.name])[extent.position :])
            found |= {each.base: each for each in stored.read(0, EVERYTHING)}
        found |= {each.base: each for each in contents.log(log).read(0, EVERYTHING)}
        return [found[base] for base in sorted(found)]

    def _answer(self):
        if self._cluster.random.random() < self._cluster.link_failures / 2:
            raise BucketError("it answered 503")
