"""Transactions in the core: isolation, crashes, time, and who may hold an id."""

import pytest

from broker.access import User, UserDefinition
from broker.access.profile import merge
from broker.errors import Denied, NotFound
from broker.groups.membership import MemberIdentity
from broker.groups.records import Commit
from broker.shared_groups.group import GroupDefinition
from broker.topics.errors import InvalidProducerEpoch, InvalidTxnState
from broker.topics.producers import Origin
from broker.transactions import coordinator
from broker.transactions.errors import ProducerFenced


def send_offset(world, producer, offset):
    producer_id, epoch = producer.identity
    world.transactions.check_offsets(world.client, producer.name, producer_id, epoch, "g", True)
    commit = Commit("t", 0, offset, producer=producer_id)
    assert world.namespace.groups.commit(world.client, "g", MemberIdentity(), [commit]) == [None]
    world.clock.run()


def group_offsets(world):
    return world.namespace.groups.find(world.client, "g").offsets


def user(world, name, manage=()):
    account = User(name)
    account.define(merge(UserDefinition(write=("t",), manage=tuple(manage)), {}))
    return world.namespace.caller("kafka", account)


def test_the_oldest_open_transaction_sets_the_stable_offset(world):
    partition = world.topic().partitions[0]
    world.produce("plain=1")
    first, second = world.begin("first").send("a=1"), world.begin("second").send("b=1")

    second.end(True)
    assert partition.last_stable_offset == 1
    first.end(False)

    assert (partition.last_stable_offset, world.committed()) == (5, {0: "plain", 2: "b"})


def test_the_oldest_open_transaction_is_named_to_those_who_may_use_its_id(world):
    partition = world.topic().partitions[0]
    world.produce("plain=1")
    first, began = world.begin("first").send("a=1"), world.clock.now()
    world.clock.advance(1000)
    world.begin("second").send("b=1")
    hold_on = world.transactions.hold_on

    assert hold_on(world.client, partition) == ("first", began, began + 60_000, 1, 2)
    first.end(True)
    world.clock.run()
    world.crash()

    partition, hold_on = world.partition("t"), world.transactions.hold_on
    assert hold_on(world.client, partition) == ("second", began + 1000, began + 61_000, 2, 2)
    world.transactions.get(world.client, "second").owner = "ann"
    assert hold_on(user(world, "ann"), partition).name == "second"
    assert hold_on(user(world, "bob"), partition).name is None


def test_readers_are_held_back_until_the_marker_is_durable(world):
    partition = world.topic().partitions[0]
    producer = world.begin().send("a")
    world.store.commits.hold()
    producer.end(True)
    assert partition.last_stable_offset == 0
    world.store.commits.release()
    world.clock.run()
    assert partition.last_stable_offset == 2


def test_the_mesh_and_a_shared_group_get_records_on_commit_and_never_aborted_ones(world):
    topic = world.topic()
    world.queue(subscriptions=["t"])
    group = world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())
    inboxes = world.consume(), world.consume(group.reader())

    world.begin().send("aborted").end(False)
    producer = world.begin().send("committed")
    assert [inbox.bodies for inbox in inboxes] == [[], []]
    producer.end(True)

    assert [inbox.bodies for inbox in inboxes] == [["committed"], ["committed"]]


def test_an_abort_is_still_known_to_readers_after_a_crash(world):
    world.topic()
    world.queue(subscriptions=["t"])
    blocker = world.begin("blocker").send("committed")
    world.begin().send("aborted").end(False)

    world.crash()
    blocker.end(True)

    topic = world.namespace.topics.find("t")
    group = world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())
    assert (world.drain(), world.drain(group.reader())) == (["committed"], ["committed"])


@pytest.mark.parametrize("durable", [False, True])
def test_a_crash_keeps_all_of_a_commit_or_none_and_a_retry_completes_it(world, durable):
    world.topic(), world.topic("u")
    producer = world.begin().send("a=1").send("b=1", topic="u")
    send_offset(world, producer, 42)
    identity = producer.identity

    def outcome():
        offsets = [commit.offset for commit in group_offsets(world).committed.values()]
        return world.committed(), world.committed("u"), offsets

    producer.decide(True)
    if durable:
        world.clock.run()
    world.crash()

    everything = ({0: "a"}, {0: "b"}, [42])
    assert outcome() == (everything if durable else ({}, {}, []))
    assert group_offsets(world).unstable(("t", 0)) is not durable
    producer.identity = identity
    producer.end(True)
    assert (outcome(), world.partition().log.end) == (everything, 2)


def test_a_timeout_aborts_records_and_offsets_and_counts_across_a_restart(world):
    world.topic()
    producer = world.begin(timeout_ms=10_000)
    world.clock.advance(30_000)
    send_offset(world, producer.send("a"), 42)
    world.clock.advance(6000)
    world.restart()

    world.clock.advance(3999)
    assert world.partition().last_stable_offset == 0
    world.clock.advance(1)

    assert (world.partition().last_stable_offset, world.committed()) == (2, {})
    assert not group_offsets(world)


def test_a_producer_that_timed_out_can_only_abort_and_then_goes_on(world):
    world.topic()
    producer = world.begin(timeout_ms=1000).send("late=1")
    world.clock.advance(1000)

    with pytest.raises(InvalidProducerEpoch):
        producer.send("late=2")
    with pytest.raises(ProducerFenced):
        producer.end(True)
    producer.end(False)
    producer.send("next=1").end(True)

    assert world.committed() == {2: "next"}


def test_the_last_epoch_is_followed_by_a_new_producer_id(world, monkeypatch):
    monkeypatch.setattr(coordinator, "LAST_EPOCH", 1)
    world.topic()
    producer = world.begin()
    producer.send("a=1").end(True)
    last = producer.identity

    producer.send("b=1").end(True)

    assert (producer.identity.producer != last.producer, producer.identity.epoch) == (True, 0)
    assert world.transactions.end(world.client, "x", last, True, True) == producer.identity
    producer.send("c=1").end(True)
    assert list(world.committed().values()) == ["a", "b", "c"]


def test_a_topic_made_again_gets_no_marker_of_the_old_ones_transaction(world):
    world.topic()
    producer = world.begin().send("a")
    world.namespace.topics.delete(world.client, "t")
    log = world.topic().partitions[0].log
    producer.end(True)
    assert log.end == 0


def test_an_idle_id_is_forgotten(world, monkeypatch):
    monkeypatch.setattr(coordinator, "TRANSACTION_IDLE_MS", 5000)
    world.begin()
    world.clock.advance(5010)
    assert world.keys("transaction") == []
    with pytest.raises(NotFound):
        world.transactions.get(world.client, "x")


def test_an_id_is_its_first_users_and_theirs_who_manage_its_name(world):
    partition = world.topic().partitions[0]
    alice, bob, boss = user(world, "alice"), user(world, "bob"), user(world, "boss", ["x"])
    identity = world.transactions.init_producer_id(alice, "x", 1000, None)
    world.clock.run()
    world.restart()
    transactions = world.transactions

    for attempt in (
        lambda: transactions.init_producer_id(bob, "x", 1000, None),
        lambda: transactions.add_partitions(bob, "x", identity, [partition]),
        lambda: transactions.add_group(bob, "x", identity, "g"),
        lambda: transactions.check_write(bob, "x", Origin(*identity, 0, True), partition, True),
        lambda: transactions.check_offsets(bob, "x", *identity, "g", True),
        lambda: transactions.end(bob, "x", identity, False, True),
        lambda: transactions.get(bob, "x"),
    ):
        with pytest.raises(Denied):
            attempt()

    assert [len(transactions.visible(each)) for each in (alice, bob, boss)] == [1, 0, 1]
    assert transactions.init_producer_id(boss, "x", 1000, None).epoch == identity.epoch + 1


def test_nobody_can_write_under_a_transactional_producers_id_from_outside(world):
    partition = world.topic().partitions[0]
    borrowed = Origin(world.begin().identity.producer, 99, 0)
    with pytest.raises(InvalidTxnState):
        world.transactions.check_write(user(world, "bob"), None, borrowed, partition, True)


def test_a_repeated_end_is_answered_only_after_a_commit_which_a_deposed_node_would_fail(world):
    world.topic()
    producer = world.begin().send("a=1")
    repeated = world.client, producer.name, producer.identity, True, False
    world.transactions.end(*repeated)
    world.clock.run()
    journal = world.namespace.shard.journal

    world.transactions.end(*repeated)

    assert journal.mark() > journal.durable
    world.clock.run()
    assert world.committed() == {0: "a"}
