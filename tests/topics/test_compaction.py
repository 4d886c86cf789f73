"""Compaction: what stays, what goes, and when."""

import random

import pytest

from broker.time import TURN_RECORDS
from broker.topics import compaction

EAGER = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}


@pytest.fixture
def compacted(world):
    def make(**configs):
        more = {name.replace("_", "."): str(value) for name, value in configs.items()}
        return world.topic(config=EAGER | more)

    return make


def after(world, ms):
    world.clock.advance(ms)
    return world.committed()


def test_the_last_record_of_each_key_stays_at_its_offset(world, compacted):
    compacted()
    long = "a-key-longer-than-a-digest"
    world.produce("a=1", "b=1", f"{long}=1")
    world.produce("c=1")
    world.produce("a=2", "c=2", f"{long}=2")
    assert after(world, 1000) == {1: "b", 4: "a", 5: "c", 6: long}
    assert len(world.stored()) == 2


def test_captured_messages_are_compacted_by_key_or_else_by_subject(world, compacted):
    compacted(subscriptions="s/*")
    for subject, key in (("s/1", None), ("s/2", None), ("s/1", None), ("s/3", b"k")):
        world.offer("body", subject, "amq.mesh", record_key=key)
    world.produce("k=produced")
    assert after(world, 1000) == {1: "s/2", 2: "s/1", 4: "k"}


def test_a_tombstone_stays_for_delete_retention_ms_even_across_a_restart(world, compacted):
    compacted(delete_retention_ms=10_000)
    world.produce("a=1", "b=1", "a=")
    assert after(world, 1000) == {1: "b", 2: "a"}
    world.restart()
    assert after(world, 9999) == {1: "b", 2: "a"}
    assert after(world, 1) == {1: "b"}
    assert world.produce("c=1") == 3


def test_compaction_waits_for_segment_ms_or_segment_bytes(world, compacted):
    compacted(segment_ms=10_000, segment_bytes=1000)
    world.produce("a=1", "a=2")
    assert list(after(world, 9999)) == [0, 1]
    assert list(after(world, 1000)) == [1]
    world.produce("a=" + "x" * 1000)
    assert list(after(world, 1000)) == [2]


def test_a_mostly_clean_log_waits_for_max_compaction_lag_ms(world, compacted):
    compacted(min_cleanable_dirty_ratio=0.5, max_compaction_lag_ms=10_000)
    world.produce("a=1", "big=" + "x" * 1000)
    world.clock.advance(1000)
    world.produce("a=2")
    assert list(after(world, 9000)) == [0, 1, 2]
    assert list(after(world, 1000)) == [1, 2]


def test_records_younger_than_min_compaction_lag_ms_are_left(world, compacted):
    compacted(min_compaction_lag_ms=10_000)
    world.produce("a=1", "a=2")
    world.clock.advance(5000)
    world.produce("a=3", "a=4")
    assert list(after(world, 5000)) == [1, 2, 3]
    assert list(after(world, 5000)) == [3]


def test_an_open_or_aborted_record_displaces_nothing(world, compacted):
    compacted(delete_retention_ms=5000)
    world.begin("first").send("a=committed").end(True)
    producer = world.begin().send("a=aborted")
    assert after(world, 2000) == {0: "a"}

    producer.end(False)

    assert after(world, 1000) == {0: "a"}
    assert [entry.base for entry in world.stored()] == [0, 1, 3]
    assert after(world, 6000) == {0: "a"}
    assert (len(world.stored()), world.keys("aborted")) == (1, [])


def test_more_keys_than_a_pass_can_hold_take_several(world, compacted, monkeypatch):
    monkeypatch.setattr(compaction, "MOST_KEYS", 4)
    compacted()
    for number in range(40):
        world.produce(f"{number % 10}=v")
    assert len(after(world, 1000)) > 10
    assert list(after(world, 10_000)) == list(range(30, 40))


def test_no_turn_of_the_loop_reads_more_than_a_few_records(world, compacted, monkeypatch):
    compacted()
    world.produce(*(f"{number % 7}=v" for number in range(5 * TURN_RECORDS)))
    turns = [0]
    identity, soon = compaction._map_key, world.clock.soon

    def counted(key):
        turns[-1] += 1
        return identity(key)

    monkeypatch.setattr(compaction, "_map_key", counted)
    world.clock.soon = lambda action: soon(lambda: (turns.append(0), action()))

    assert len(after(world, 1000)) == 7
    assert max(turns) == TURN_RECORDS


def test_deleting_the_topic_in_the_middle_of_a_pass_leaves_nothing(world, compacted):
    compacted()
    world.produce("a=1", "a=2")
    world.store.reads.hold()
    world.clock.advance(1000)
    for _ in range(3):
        world.store.reads.step()
        world.clock.run()

    world.namespace.topics.delete(world.client, "t")
    world.store.reads.release()
    world.clock.run()
    world.restart()

    assert (world.keys("compacted"), world.namespace.shard.journal.store.logs()) == ([], {})


@pytest.mark.parametrize("seed", range(5))
def test_crashes_in_mid_pass_never_change_what_the_log_adds_up_to(world, compacted, seed):
    chance, live = random.Random(seed), {}
    compacted(delete_retention_ms=2000)
    for _ in range(40):
        records = [f"{chance.randrange(8)}={chance.choice(['v', 'v', ''])}" for _ in range(3)]
        committed = chance.random() < 0.7
        base = world.partition().log.end
        world.begin().send(*records).end(committed)
        for offset, record in enumerate(records if committed else [], base):
            live[record[0]] = offset if record.endswith("v") else None
        world.store.reads.hold()
        world.clock.advance(1000)
        for _ in range(chance.randrange(8)):
            world.store.reads.step()
            world.clock.run()
        world.store.reads.release()
        if chance.random() < 0.5:
            world.crash()
        world.clock.run()

    assert after(world, 10_000) == {at: key for key, at in live.items() if at is not None}
