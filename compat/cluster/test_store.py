"""The stores' contract suite on PostgreSQL, and what only a shared store has to do."""

import pytest

from broker.store.changes import Append, Put, Trim
from broker.store.cluster import CATALOGUE, Bulk, ShardAssignment
from broker.store.interface import StoreError
from compat.cluster.postgres import locking, query
from compat.waiting import eventually
from tests.store.driver import EVERY_KEY, entry
from tests.store.test_contract import *  # noqa: F403

pytestmark = pytest.mark.extended


@pytest.fixture
def subject(start):
    return start()


def test_a_held_shard_is_refused_and_a_lapsed_owner_is_fenced(start, url):
    first, second = start("one"), start("two")
    old = first.open()
    with pytest.raises(StoreError, match="node one holds"):
        second.open()
    query(url, "UPDATE triwire.nodes SET life = 0, lease_until = now() WHERE name = 'one'")
    new = second.open()
    with pytest.raises(StoreError, match="taken the shard over"):
        old.commit(Put(b"k", b"late"))
    assert (new.raw.epoch, new.scan(*EVERY_KEY)) == (old.raw.epoch + 1, [])


def test_a_node_does_not_write_over_a_catalogue_record_that_it_has_not_seen(start):
    first, second = start("one").open(CATALOGUE), start("two").open(CATALOGUE)
    first.commit(Put(b"ann", b"old"), Put(b"closed", b"1"))
    second.commit(Put(b"bob", b"his"), Put(b"closed", b"1"))
    second.raw.load(*EVERY_KEY)
    first.commit(Put(b"ann", None))
    with pytest.raises(StoreError, match="try again"):
        second.commit(Put(b"ann", b"old, with a new key"))
    assert second.raw.load(*EVERY_KEY) == [(b"bob", b"his"), (b"closed", b"1")]
    second.commit(Put(b"ann", b"new"))


def test_keys_longer_than_an_index_row_keep_their_order(subject):
    shard = subject.open()
    keys = [b"k" * 5000 + bytes([last]) for last in range(20)]
    shard.commit(*[Put(key, b"v") for key in reversed(keys)], Put(keys[3], None))
    assert [key for key, _ in shard.scan(keys[1], keys[6], 3)] == [keys[1], keys[2], keys[4]]


def test_a_preloaded_shard_loads_all_but_its_bulk_without_the_database(subject, url):
    summaries = [Put(b"d%04d" % n, b"sum") for n in range(6000)]
    bulk = [Put(b"d%04d-%d" % (n, m), b"bulk") for n in (0, 7, 7000) for m in range(3)]
    others = [Put(b"k%05d" % n, b"v" * (20_000 if n % 20 == 0 else 1)) for n in range(6000)]
    subject.open().commit(Put(b"a", b"first"), *summaries, *bulk, *others)
    shard = subject.store.open("/", [Bulk(b"d", b"e", summary=5)])
    assert shard.load(b"d0007", b"d0008")[1:] == [(put.key, b"bulk") for put in bulk[3:6]]

    query(url, "TRUNCATE triwire.keys")

    assert shard.load(b"", b"d") == [(b"a", b"first")]
    assert shard.load(b"e", b"z") == [(put.key, put.value) for put in others]
    assert all(shard.load(put.key, put.key + b"\0") == [(put.key, b"sum")] for put in summaries)
    assert shard.load(b"d7000", b"d7000\0") == []


def test_a_shard_is_loading_until_its_first_commit(subject):
    shard, registry = subject.open(), subject.store.registry
    eventually(
        lambda: registry.view.shards.get("/") == ShardAssignment(registry.id, 1, loading=True)
    )
    shard.commit()
    eventually(lambda: registry.view.shards["/"] == ShardAssignment(registry.id, 1, loading=False))


def test_releasing_a_shard_whose_commit_is_stuck_does_not_hold_up_the_lease(subject, url):
    subject.open().commit()
    registry = subject.store.registry
    with locking(url, "SELECT FROM triwire.shards FOR SHARE"):
        registry.release("/", 1)
        for _ in range(2):
            asked_at = registry.view.asked_at
            eventually(lambda asked_at=asked_at: registry.view.asked_at > asked_at)
        assert registry.view.shards["/"].owner == registry.id
    eventually(lambda: registry.view.shards["/"].owner is None)


def test_trimming_gives_the_space_back(subject, url):
    shard = subject.open()
    size = "SELECT pg_total_relation_size('triwire.entries')"
    shard.commit(*[Append(1, entry(base, b"x" * 100_000)) for base in range(100)])
    assert query(url, size)[0][0] > 10_000_000
    shard.commit(Trim(1, 100))
    eventually(lambda: query(url, "VACUUM triwire.entries") or query(url, size)[0][0] < 1_000_000)


def test_a_later_format_is_refused(start, url):
    start()
    query(url, "UPDATE triwire.format SET version = 3")
    with pytest.raises(StoreError, match=r"format 3.*upgrade"):
        start("two")
