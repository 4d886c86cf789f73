"""How logs are packed into objects, and what those cost to write and to read."""

import random

import pytest

from broker.settings import KB, MB
from broker.store import BULK_BYTES, Append, StoreError
from broker.store.objects import layout
from broker.store.objects.cache import SHARED_GET_BYTES
from broker.store.objects.context import Sizes
from broker.store.objects.ledger import PATIENCE_MS
from broker.store.objects.mover import LOGS_AT_ONCE, OVERFILL, Goal
from tests.objects.rig import SMALL, MemoryBucket, TieredLogs, TieredSubject
from tests.store.driver import entry, fields
from tests.store.test_contract import STORES


def produce(world, sizes, value="x" * 50):
    """Give each partition of a new topic so many batches, all in one commit."""
    partitions = world.cold_topic(partitions=len(sizes)).partitions
    append_to_each(world, partitions, sizes, value)
    return partitions


def append_to_each(world, partitions, sizes, value):
    for partition, count in zip(partitions, sizes, strict=True):
        world.partition = lambda _="t", partition=partition: partition
        for _ in range(count):
            world.append(value)
    world.clock.run()


def indexes(world):
    return [layout.index_of(world.bucket.get(name)) for name in world.bucket.names]


def test_objects_are_sorted_and_bounded_whatever_the_mix_of_logs(world):
    sizes = [1, 40, 2, 2, 90, 0, *[1] * (2 * LOGS_AT_ONCE), 7, 7, 7]
    partitions = produce(world, sizes)
    world.move()

    moved = dict.fromkeys([each.log.id for each in partitions], 0)
    for index in indexes(world):
        logs = [log for log, _ in index]
        assert logs == sorted(set(logs))
        assert sum(each.length for _, each in index) < (OVERFILL + 2) * SMALL.object_bytes
        for log, extent in index:
            assert extent.base == moved[log]
            moved[log] = extent.end
    assert list(moved.values()) == sizes


def test_objects_stay_bounded_while_a_trim_hides_the_backlog():
    world, sizes = TieredLogs(options={"sizes": Sizes()}), Sizes()
    partitions = world.topic("t", 12, {"local.retention.ms": "3600000"}).partitions

    append_to_each(world, partitions, [8] * 12, "x" * (MB // 2))
    world.move()
    world.bucket.hung = True  # so that the sizes after the trims stay unknown
    for partition in partitions:
        partition.log.trim(7)
    world.clock.run()
    append_to_each(world, partitions, [8] * 12, "x" * (MB // 2))
    world.clock.advance(1500)
    world.bucket.resume()
    world.move()
    world.move()

    objects = [[extent for _, extent in index] for index in indexes(world)]
    assert sum(each.end - each.base for extents in objects for each in extents) == 12 * 16
    largest = max(sum(each.length for each in extents) for extents in objects)
    assert largest <= (OVERFILL + 1) * sizes.object_bytes + BULK_BYTES


def test_a_log_that_cannot_be_read_holds_back_none_that_is_read_with_it(world, monkeypatch):
    ledger = world.namespace.shard.journal.store.ledger
    read, unreadable = ledger.base.read, set()

    def failing(log, offset, max_bytes, done):
        if log in unreadable:
            world.clock.soon(lambda: done(StoreError("it is damaged")))
        else:
            read(log, offset, max_bytes, done)

    monkeypatch.setattr(ledger.base, "read", failing)
    partitions = produce(world, [1, 1, 1])
    unreadable.add(partitions[1].log.id)
    world.move()
    assert [bool(each.log.placement.remote) for each in partitions] == [True, False, True]
    assert "it is damaged" in world.objects.alarm

    unreadable.clear()
    world.clock.advance(2 * SMALL.longest_backoff_ms)
    assert (world.objects.status().upload_backlog_bytes, world.objects.alarm) == (0, "")


def test_uploads_share_the_commits_of_a_steady_publisher(world):
    world.topic()
    world.produce("x" * SMALL.object_bytes)
    world.move()
    commits, names = world.store.commits.count, len(world.bucket.names)
    for _ in range(50):
        world.produce("x" * 300)
        world.clock.advance(PATIENCE_MS - 5)

    assert len(world.bucket.names) - names > 10
    assert world.store.commits.count - commits == 50


def test_large_extents_of_one_object_are_fetched_apart_and_small_ones_together():
    world = TieredLogs(options={"sizes": Sizes()})
    partitions = produce(world, [1, 1, 8, 1, 1, 8], "x" * (MB // 2 - KB))
    world.move()
    assert len(world.bucket.names) == 1

    gets, downloaded = (world.objects.status().requests["get"], [])
    for partition in sorted(partitions, key=lambda each: each.log.size):
        partition.log.ready(0, lambda: downloaded.append(True))
    world.clock.advance(10)

    assert (len(downloaded), world.objects.status().requests["get"] - gets) == (6, 4)


def test_small_extents_of_a_large_object_share_gets_of_a_bounded_size(monkeypatch):
    world, lengths, downloaded = TieredLogs(options={"sizes": Sizes()}), [], []
    partitions = produce(world, [1] * LOGS_AT_ONCE, "x" * (MB - 2 * KB))
    world.move()
    assert len(world.bucket.names) == 1
    get = world.bucket.get

    def noting(name, start=0, length=None):
        lengths.append(length)
        return get(name, start, length)

    monkeypatch.setattr(world.bucket, "get", noting)
    for partition in partitions:
        partition.log.ready(0, lambda: downloaded.append(True))
    world.clock.advance(10)

    assert (len(downloaded), len(lengths)) == (LOGS_AT_ONCE, 2)
    assert max(lengths) <= SHARED_GET_BYTES


@pytest.mark.parametrize("largest", [KB, 100 * KB, 3 * MB])
def test_entries_that_are_uploaded_from_the_disk_s_buffers_read_back_whole(tmp_path, largest):
    chance, bucket = random.Random(largest), MemoryBucket()
    stored = {log: [] for log in (1, 2, 3)}
    appends = []
    for log in chance.choices(list(stored), k=24):
        stored[log].append(entry(len(stored[log]), chance.randbytes(chance.randrange(largest))))
        appends.append(Append(log, stored[log][-1]))
    subject = TieredSubject(STORES["local"](tmp_path), bucket, lambda _: True, Sizes())
    try:
        shard = subject.open()
        shard.commit(*appends)

        for log, entries in stored.items():
            assert shard.raw.placement(log).local == 0
            assert fields([shard.read(log, each.base, 1)[0] for each in entries]) == fields(entries)
    finally:
        subject.store.close()


def test_small_logs_between_large_ones_are_put_together():
    world = TieredLogs(options={"sizes": Sizes()})
    produce(world, [8, 1] * 8, "x" * (MB // 2))
    world.move()

    with_small = [index for index in indexes(world) if any(each.size < MB for _, each in index)]
    assert len(with_small) == 1 < len(world.bucket.names)
    assert [log for log, _ in with_small[0]] == sorted(log for log, _ in with_small[0])


def test_objects_from_the_disk_stay_bounded_when_the_backlog_is_underestimated(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Goal, "expected", property(lambda _: 0, lambda *_: None), raising=False)
    bucket, sizes, data = MemoryBucket(), Sizes(), bytes(BULK_BYTES - 100)
    subject = TieredSubject(STORES["local"](tmp_path), bucket, lambda _: True, sizes)
    try:
        subject.open().commit(*(Append(log, entry(at, data)) for at in (0, 1) for log in range(12)))
    finally:
        subject.store.close()

    objects = [layout.index_of(bucket.get(name)) for name in bucket.names]
    largest = max(sum(each.size for _, each in index) for index in objects)
    assert OVERFILL * sizes.object_bytes < largest
    assert largest <= (OVERFILL + 1) * sizes.object_bytes + BULK_BYTES
