"""Retention by age and size, and eviction when the disk is low."""

from broker.settings.declaration import MINUTE
from broker.time.dates import CALENDAR, CATCH_UP_MS, Era
from broker.topics import lookup
from tests.topics.logs import Logs

KB = "x" * 1000


def test_records_stay_for_the_retention_time_and_no_longer(world):
    log = world.topic(config={"retention.ms": "10000"}).partitions[0].log
    world.produce("a", "b")
    world.clock.advance(4000)
    world.broadcast("t", "captured")

    starts = []
    for wait in (5999, 1, 3999, 1):
        world.clock.advance(wait)
        starts.append(log.start)

    assert starts == [0, 2, 2, 3]
    assert world.stored() == []


def test_ages_and_offsets_survive_a_restart(world):
    world.topic(config={"retention.ms": "10000"})
    world.produce("old")
    world.clock.advance(6000)
    world.produce("fresh")

    world.restart()
    world.clock.advance(5000)
    assert list(world.committed()) == [1]

    world.clock.advance(5000)
    world.restart()
    assert world.produce("next") == 2


def test_retention_catches_up_with_a_lasting_step_of_the_clock(world, monkeypatch):
    log = world.topic(config={"retention.ms": str(10 * MINUTE)}).partitions[0].log
    world.produce("expires in the step")
    world.clock.advance(3 * MINUTE)
    world.produce("has two minutes left")
    world.clock.advance(1)
    now = world.clock.now()
    monkeypatch.setattr(CALENDAR, "eras", [Era(0, 0), Era(now, 8 * MINUTE, now)])
    world.produce("came after it")

    starts = []
    for wait in (CATCH_UP_MS - 1, 2000, 90_000, 10_000, 470_000, 10_000):
        world.clock.advance(wait)
        starts.append(log.start)

    assert starts == [0, 1, 1, 2, 2, 3]


def test_a_shorter_retention_applies_to_what_is_there(world):
    topic = world.topic(config={"retention.ms": "-1"})
    world.produce("a")
    world.clock.advance(5000)
    world.namespace.topics.change(
        world.client, topic, 1, topic.config.changed({"retention.ms": "1"})
    )
    world.clock.advance(1000)
    assert world.committed() == {}


def test_a_partition_is_cut_to_its_size_but_keeps_its_newest_entry(world):
    world.topic(config={"retention.bytes": "2500"})
    for _ in range(5):
        world.produce(KB)
    world.clock.advance(1000)
    assert list(world.committed()) == [3, 4]

    world.produce(KB * 3)
    world.clock.advance(1000)
    assert list(world.committed()) == [5]


def test_a_topic_that_is_only_compacted_keeps_old_records(world):
    for name, policy in (("t", "compact"), ("both", "compact,delete")):
        world.topic(name, config={"cleanup.policy": policy, "retention.ms": "1000"})
        world.produce("k=1", topic=name)
    world.clock.advance(5000)
    assert (world.committed(), world.committed("both")) == ({0: "k"}, {})


def test_retention_waits_for_an_open_transaction_and_then_forgets_its_abort(world):
    log = world.topic(config={"retention.ms": "1000"}).partitions[0].log
    producer = world.begin().send("a")
    world.clock.advance(5000)
    assert log.start == 0

    producer.end(False)
    world.clock.advance(5000)

    assert (log.start, world.keys("aborted")) == (2, [])


def test_a_partition_that_has_nothing_due_is_not_read(world):
    world.topic()
    world.produce("a")
    reads = world.store.reads.count
    world.clock.advance(60_000)
    assert world.store.reads.count == reads


def test_captured_messages_are_found_by_their_arrival(world):
    world.topic()
    start = world.clock.now()
    for _ in range(3):
        world.broadcast("t", "a", "b")
        world.clock.advance(10)
    assert world.result(lookup.first_since(world.partition(), start + 5, 6)) == (2, start + 10)
    assert world.result(lookup.newest(world.partition(), 6)) == (4, start + 20)


def test_eviction_takes_the_oldest_topic_data_and_spares_queues_and_state():
    world = Logs(disk_full="evict")
    world.queue()
    world.publish(KB)
    world.topic("state", config={"cleanup.policy": "compact"})
    world.produce(f"k={KB}", topic="state")
    logs = {name: world.topic(name).partitions[0].log for name in ("newer", "older")}
    for name in ("older", "newer"):
        for _ in range(16):
            world.produce(KB, topic=name)
            world.clock.advance(1)

    world.store.low = True
    world.clock.advance(1000)
    assert 0 < logs["older"].start < 8 and logs["newer"].start == 0
    assert world.produce("still welcome", topic="newer") == 16

    world.clock.advance(120_000)
    assert [log.size for log in logs.values()] == [0, 0]
    assert "disk" in world.namespace.shard.refusal
    assert (world.drain(), world.committed("state")) == ([KB], {0: "k"})


def test_nothing_is_evicted_unless_the_node_is_told_to(world):
    world.topic()
    world.produce("a")
    world.store.low = True
    world.clock.advance(10_000)
    assert list(world.committed()) == [0]


def test_offsets_that_compaction_emptied_stay_in_range_until_they_are_old(world):
    config = {"cleanup.policy": "compact,delete", "segment.ms": "1", "retention.ms": "10000"}
    log = world.topic(config=config | {"min.cleanable.dirty.ratio": "0"}).partitions[0].log
    world.produce("old=1")
    world.clock.advance(5000)
    world.produce("new=1")
    world.produce("new=2")

    world.clock.advance(5000)

    assert (log.start, world.committed()) == (1, {2: "new"})
    world.restart()
    world.clock.advance(1000)
    assert world.partition().log.start == 1
