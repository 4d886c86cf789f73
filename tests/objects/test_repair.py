"""What `triwire repair` leaves of a store's objects, and of its records of them."""

import pytest

from broker.store import MemoryStore, Transfer
from broker.store.changes import Append, Put
from broker.store.objects import Inventory, mend, reconcile, records
from broker.store.tier import END_OF_KEYS, POINTERS, TIER_KEYS
from tests.objects.rig import GRACE_MS
from tests.objects.test_topics import LINGER_MS, VALUES, browsed, filled

SHARD = "default"


class Stopped:
    """A world's store, as the commands see it. The world starts again afterwards."""

    def __init__(self, world):
        self.world = world
        self.transfer = Transfer()
        self.store = MemoryStore(self.transfer.post)

    def __enter__(self):
        self.world.objects.close()
        self.store._shards = self.world.store._shards
        self.shard = self.store.open(SHARD)
        return self

    def __exit__(self, *_):
        self.world.crash()

    def inventory(self):
        changes = [Put(*pair) for pair in self.shard.load(TIER_KEYS, END_OF_KEYS)]
        for log in filter(POINTERS.__and__, self.shard.logs()):
            changes += [Append(log, each) for each in self.transfer.read(self.shard, log, 0)]
        return Inventory({SHARD: changes})


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_lost_object_costs_only_its_own_records_however_often_the_node_restarts(world, which):
    filled(world)
    del world.bucket.objects[world.bucket.names[which]]
    with Stopped(world) as stopped:
        (flaw,) = stopped.inventory().verify(world.bucket)
        mend(stopped.transfer, stopped.store, world.bucket, [flaw])
    lost = flaw.lost[0].extent
    expected = [offset for offset in range(30) if not lost.base <= offset < lost.end]

    for offset in (30, 31):
        assert browsed(world) == expected
        expected.append(world.produce(f"record {offset}"))
        world.restart()


def test_stale_keys_neither_hide_records_nor_have_their_objects_deleted(world):
    filled(world)
    names = world.bucket.names
    with Stopped(world) as stopped:
        ((log_key, _),) = stopped.shard.load(*records.under(records.LOGS))
        stale = [
            records.put(log_key, records.LogRecord(uploaded=1, total=1)),
            records.garbage(names[0], 0, doubtful=True),
            Put(records.object_key(names[1]), None),
        ]
        stopped.transfer.commit(stopped.shard, stale)
        reconcile(stopped.transfer, stopped.store, stopped.inventory())

    world.clock.advance(2 * GRACE_MS)
    assert (browsed(world), world.bucket.names) == (list(range(30)), names)
    log = world.partition().log
    assert log.size == log.placement.remote > sum(map(len, VALUES))

    world.namespace.topics.delete(world.client, "t")
    world.clock.advance(GRACE_MS + LINGER_MS + 5000)
    assert world.bucket.objects == {}
