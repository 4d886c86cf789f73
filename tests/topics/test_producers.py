"""Producing: what is remembered of producers, and what a topic refuses."""

import pytest

from broker.access import User, UserDefinition
from broker.access.profile import merge
from broker.errors import Denied, Unavailable
from broker.routing.destination import REFUSED
from broker.topics import producers
from broker.topics.errors import OutOfOrderSequenceNumber
from broker.topics.producers import Origin


def test_a_record_is_not_shown_before_it_is_durable(world):
    partition = world.topic().partitions[0]
    world.store.commits.hold()
    world.produce("a")
    assert (partition.log.high_watermark, partition.last_stable_offset) == (0, 0)
    world.store.commits.release()
    world.clock.run()
    assert (partition.log.high_watermark, partition.last_stable_offset) == (1, 1)


def test_a_batch_and_the_memory_of_it_are_kept_or_lost_together(world):
    world.topic()
    world.produce("kept", origin=Origin(7, 0, 0))
    world.append("lost", origin=Origin(7, 0, 1))

    world.crash()

    assert world.produce("kept", origin=Origin(7, 0, 0)) == 0
    assert world.produce("lost", origin=Origin(7, 0, 1)) == 1
    assert len(world.stored()) == 2


def test_a_producer_is_remembered_after_its_records_are_gone(world):
    world.topic()
    world.produce("a", origin=Origin(7, 0, 0))
    world.partition().delete_records(1)
    with pytest.raises(OutOfOrderSequenceNumber):
        world.produce("c", origin=Origin(7, 0, 2))


def test_an_idle_producer_is_forgotten_and_may_resume(world, monkeypatch):
    monkeypatch.setattr(producers, "PRODUCER_IDLE_MS", 1000)
    world.topic()
    world.produce("a", origin=Origin(7, 0, 0))
    world.clock.advance(1000)
    world.produce("b", origin=Origin(8, 0, 0))
    assert len(world.keys("producer")) == 1
    assert world.produce("c", origin=Origin(7, 0, 40)) == 2


def test_the_producers_remembered_are_bounded_but_an_open_transaction_stays(world, monkeypatch):
    monkeypatch.setattr(producers, "MOST_PRODUCERS", 3)
    world.topic()
    open_one = world.begin().send("a").identity.producer
    for producer in range(100, 110):
        world.produce("b", origin=Origin(producer, 0, 0))
    assert list(world.partition().producers.by_id) == [open_one, 108, 109]


def test_a_low_disk_refuses_new_batches_but_still_confirms_a_repeat(world):
    world.topic()
    world.produce("a", origin=Origin(7, 0, 0))
    world.store.low = True
    world.clock.advance(1000)

    assert world.produce("a", origin=Origin(7, 0, 0)) == 0
    with pytest.raises(Unavailable, match="disk"):
        world.produce("b", origin=Origin(7, 0, 1))


def test_a_subject_made_from_a_key_needs_the_right_to_write_it(world):
    world.topic(config={"mesh.subject": "topic+key"})
    user = User("alice")
    user.define(merge(UserDefinition(write=("t", "t/mine")), {}))
    alice = world.namespace.caller("kafka", user)

    with pytest.raises(Denied, match="t/theirs"):
        world.produce("mine=1", "theirs=2", client=alice)

    assert world.produce("mine=1", client=alice) == 0


def test_a_captured_message_over_the_topics_own_limit_is_refused(world):
    world.topic(config={"max.message.bytes": "3"})
    outcomes = world.broadcast("t", "abc", "abcd")
    assert [bool(outcome & REFUSED) for outcome in outcomes] == [False, True]
    assert world.committed() == {0: "t"}


def test_deleting_a_topic_leaves_none_of_its_keys(world):
    world.topic(config={"cleanup.policy": "compact", "segment.ms": "1"})
    world.begin().send("k=1").end(False)
    world.clock.advance(2000)
    kinds = ("producer", "aborted", "compacted")
    assert all(map(world.keys, kinds))

    world.produce("k=2", origin=Origin(7, 0, 0))
    world.namespace.topics.delete(world.client, "t")
    world.restart()

    assert not any(map(world.keys, kinds))
