"""A node's topics on an object store: who reads them, what deletes them, and what may fail."""

import pytest

from broker.delivery.policy import Policy
from broker.errors import Invalid, Unavailable
from broker.settings import HOUR, MINUTE
from broker.shard import Limits
from broker.shared_groups import GroupDefinition
from broker.store import StoreError
from broker.store.objects.context import Sizes
from broker.topics import TopicConfig, browse_partition, offset_at
from tests.objects.rig import GRACE_MS, TieredLogs
from tests.topics.logs import Logs

LINGER_MS = Sizes.linger_ms + 2000
VALUES = [f"record {n:03d} " + "x" * 100 for n in range(30)]


def filled(world, **config):
    """Thirty batches, 100 ms apart, that are only in objects. Gives the time of the first."""
    world.cold_topic(**config)
    first = world.clock.now()
    for value in VALUES:
        world.produce(value)
        world.clock.advance(100)
    world.move()
    assert world.partition().log.placement.local == 0
    return first


def browsed(world, offset=0):
    items, _ = world.result(browse_partition(world.partition(), offset, 1000))
    return [item.offset for item in items]


def change(world, **configs):
    topic = world.namespace.topics.find("t")
    config = topic.config.changed({key.replace("_", "."): str(to) for key, to in configs.items()})
    world.namespace.topics.change(world.client, topic, len(topic.partitions), config)


def group(world):
    definition = GroupDefinition(Policy(), start="earliest")
    topic = world.namespace.topics.find("t")
    return world.namespace.shared_groups.create(world.client, topic, "g", definition)


def test_records_are_browsed_and_found_by_time_after_a_crash(world):
    first = filled(world)
    world.crash()

    assert browsed(world) == list(range(30))
    assert world.result(offset_at(world.partition(), first + 1250)) == 13


def test_a_shared_group_reads_cold_records_and_again_after_a_reset(world):
    filled(world)
    shared = group(world)
    inbox = world.consume(shared.reader())
    world.clock.advance(100)
    assert inbox.bodies == VALUES
    inbox.consumer.cancel()

    shared.reset({0: 27})
    inbox = world.consume(shared.reader())
    world.clock.advance(100)
    assert inbox.bodies == VALUES[27:]


def test_aborted_records_stay_hidden_once_they_are_cold(world):
    world.cold_topic()
    writer = world.begin()
    writer.send("dropped").end(False)
    writer.send("kept").end(True)
    world.move()
    world.restart()

    assert world.partition().local_start == 4
    assert browsed(world) == [2]


def test_the_mesh_feed_catches_a_full_queue_up_from_objects_after_an_outage(world):
    world.queue("q", ["t"], max_messages=2, overflow="reject-publish")
    filled(world)
    world.restart()
    world.bucket.away = True
    bodies = world.drain()
    world.clock.advance(3000)
    world.bucket.away = False
    for _ in VALUES:
        world.clock.advance(500)
        bodies += world.drain()

    assert bodies == VALUES


def test_retention_by_time_is_exact_and_objects_go_after_the_grace_period(world):
    first = filled(world, retention_ms=MINUTE)
    names = world.bucket.names
    world.clock.advance(first + MINUTE + 1000 - world.clock.now())
    assert world.partition().log.start == 11
    world.clock.advance(GRACE_MS - 2000)
    assert (world.partition().log.size, world.bucket.names) == (0, names)

    world.clock.advance(10_000)
    assert world.bucket.objects == {}


def test_retention_by_size_and_deleting_records_count_remote_bytes_exactly(world):
    filled(world)
    log = world.partition().log
    each = log.size // 30
    change(world, retention_bytes=each * 19 + 1)
    world.move()
    assert (log.start, log.size) == (11, each * 19)

    world.partition().delete_records(14)
    world.move()
    assert (browsed(world), log.placement.remote) == (list(range(14, 30)), each * 16)


def test_an_object_stays_until_every_topic_in_it_is_deleted(world):
    for name in ("t", "u"):
        world.cold_topic(name)
        world.produce(name, topic=name)
    world.move()
    assert len(world.bucket.names) == 1

    world.namespace.topics.delete(world.client, "u")
    world.clock.advance(2 * GRACE_MS)
    assert browsed(world) == [0]
    world.namespace.topics.delete(world.client, "t")
    world.clock.run()
    world.crash()
    world.clock.advance(2 * GRACE_MS)
    assert world.bucket.objects == {}


def test_a_deleted_namespaces_objects_go_after_the_grace_period_and_a_restart(world):
    admin = world.node.users.anonymous
    world.node.put_namespace(admin, "other", Limits())
    world.clock.run()
    world.namespace = world.node.namespaces["other"]
    world.client = world.namespace.caller("amqp", admin)
    filled(world)
    shard, names = world.namespace.shard_name, world.bucket.names

    world.node.delete_namespace(admin, "other")
    world.clock.advance(GRACE_MS // 2)
    world.restart()
    world.clock.advance(1000)
    assert world.bucket.names == names
    world.clock.advance(GRACE_MS)
    left = world.store.open(shard)
    assert (world.bucket.objects, left.logs(), left.load(b"", b"\xff" * 9)) == ({}, {}, [])
    assert world.node.catalogue.load((b"doomed", b"doomee")) == []


def test_local_retention_keeps_an_hour_by_default_or_so_many_bytes(world):
    world.topic()
    for value in VALUES:
        world.produce(value)
    world.clock.advance(HOUR - 1000)
    log = world.partition().log
    assert log.placement[:3] == (log.size, log.size, 0)

    change(world, local_retention_bytes=log.size // 2)
    world.clock.advance(500)
    assert 0 < log.placement.local <= log.size // 2
    world.move()
    assert log.placement[:3] == (0, log.size, 0)


@pytest.mark.parametrize(
    "config",
    [
        {"cleanup_policy": "compact"},
        {"remote_storage_enable": "false"},
        {"remote_log_copy_disable": "true"},
    ],
    ids=str,
)
def test_queues_and_topics_that_are_to_stay_local_do(world, config):
    world.queue()
    world.publish(*VALUES)
    world.cold_topic(**config)
    world.produce(*(f"k={value}" for value in VALUES))
    world.move()

    assert world.bucket.objects == {}


def test_a_topic_with_remote_records_is_not_compacted_until_they_are_deleted(world):
    filled(world)
    with pytest.raises(Invalid, match="has records in the object store"):
        change(world, cleanup_policy="compact")
    with pytest.raises(Invalid, match="cannot be true for a compacted topic"):
        TopicConfig({"cleanup.policy": "compact", "remote.storage.enable": "true"}, world.settings)

    change(world, remote_storage_enable="false", remote_log_delete_on_disable="true")
    world.move()
    change(world, cleanup_policy="compact")
    assert world.partition().log.start == 30


def test_an_upload_is_void_if_its_topic_becomes_compacted_meanwhile(world):
    world.cold_topic()
    world.bucket.hung = True
    world.produce("k=old", "k=new")
    world.move()
    change(world, cleanup_policy="compact")
    world.bucket.resume()
    world.clock.advance(GRACE_MS + LINGER_MS)

    assert (world.partition().log.placement.remote, world.bucket.objects) == (0, {})


@pytest.mark.parametrize("trouble", ["away", "hung"])
def test_an_outage_stops_only_cold_reads_and_ends_unaided(world, trouble):
    filled(world)
    world.restart()
    world.queue()
    setattr(world.bucket, trouble, True)
    waiting = [world.consume(group(world).reader())]
    failures = []
    for _ in range(20):  # more than the reads that may be under way at once
        world.partition().log.read(0, 1, None, failures.append)
    world.produce("recent")
    world.publish("queued")
    world.clock.advance(15_000)

    assert (browsed(world, 30), world.drain()) == ([30], ["queued"])
    assert [type(each).__mro__[1] for each in failures] == [Unavailable] * 20
    assert "s3://bucket" in world.objects.alarm
    assert world.objects.status().upload_backlog_bytes > 0

    world.bucket.away = False
    world.bucket.resume()
    world.clock.advance(10_000)
    assert waiting[0].bodies == [*VALUES, "recent"]
    assert (world.objects.alarm, world.objects.status().local_bytes) == ("", 0)


@pytest.mark.parametrize("state", ["damaged", "missing"])
def test_a_bad_object_is_named_and_neither_served_nor_skipped(world, state):
    filled(world)
    name = world.bucket.names[1]
    whole = world.bucket.objects.pop(name)
    if state == "damaged":
        world.bucket.objects[name] = whole.replace(b"record", b"recorb", 1)
    inbox = world.consume(group(world).reader())
    world.clock.advance(20_000)

    with pytest.raises(Unavailable, match=f"{name} is {state}"):
        browsed(world)
    assert name in world.objects.alarm
    assert 0 < len(inbox) < 30 and browsed(world, 29) == [29]

    world.bucket.objects[name] = whole
    world.clock.advance(10_000)
    assert inbox.bodies == VALUES


def test_retention_gets_past_an_object_that_is_missing(world):
    filled(world, retention_ms=MINUTE)
    del world.bucket.objects[world.bucket.names[1]]
    world.clock.advance(2 * MINUTE)

    assert world.partition().log.start == 30


def test_a_low_disk_moves_records_early_and_evicts_none():
    world = TieredLogs(options={"object_store_flush_ms": HOUR}, disk_full="evict")
    world.topic()
    world.produce("early")
    world.store.low = True
    world.clock.advance(10_000)

    log = world.partition().log
    assert (log.start, log.placement.local, browsed(world)) == (0, 0, [0])


def test_a_thousand_nearly_idle_partitions_share_one_object_a_flush():
    world = TieredLogs(options={"object_store_flush_ms": MINUTE, "sizes": Sizes(tick_ms=1000)})
    topic = world.topic(partitions=1000)
    for _ in range(2):
        for partition in topic.partitions:
            world.partition = lambda _, partition=partition: partition
            world.append("tick")
        world.clock.advance(MINUTE + 1000)

    assert (len(world.bucket.names), world.objects.status().upload_backlog_bytes) == (2, 0)


def test_a_store_with_remote_records_is_refused_without_its_object_store(world):
    filled(world)
    plain = Logs()
    plain.store._shards = world.store._shards

    with pytest.raises(StoreError, match="set object_store"):
        plain.restart()


def test_remote_records_expire_together_a_hundredth_late_to_save_requests():
    world = TieredLogs(options={"sizes": Sizes(tick_ms=500)})
    first = filled(world, retention_ms=10 * MINUTE)
    log = world.partition().log

    world.clock.advance(first + 10 * MINUTE + 5000 - world.clock.now())
    assert log.start == 1
    world.clock.advance(1500)
    assert log.start == 30
