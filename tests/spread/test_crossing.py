"""What passes between the home shard and a partition shard."""

import pytest

from broker.routing import REFUSED
from broker.shard.journal import READS
from broker.shared_groups import GroupDefinition
from broker.spread import mirror
from broker.spread.calls import Read
from broker.spread.pace import BURST, PERIOD_MS
from broker.spread.remote_logs import STALL_MS
from broker.topics import browse_partition, record_count
from broker.transactions.errors import ConcurrentTransactions


def browsed(world):
    items, _ = world.result(browse_partition(world.mirror(), 0, 100))
    return [item.message().body.decode() for item in items]


def test_a_captured_message_outlives_a_crash_before_its_shard_has_it(world):
    world.topic()
    world.cut()
    world.broadcast("t", "one", "two")
    assert world.partition().log.end == 0

    world.crash()
    world.crash()

    assert browsed(world) == ["one", "two"]


def test_records_reach_a_subscriber_from_when_it_subscribed(world):
    world.topic()
    world.produce("early")
    world.queue(subscriptions=["t"])

    world.produce("late")

    assert world.drain() == ["late"]


def test_nothing_is_read_while_nothing_subscribes_or_all_came_from_the_mesh(world, monkeypatch):
    world.topic()
    world.topic("captured")
    world.queue(subscriptions=["captured"])
    monkeypatch.setattr("broker.spread.partition_shard.PartitionShard._look", None)

    world.produce("unheard")
    world.broadcast("captured", "heard")

    assert world.drain() == ["heard"]
    assert world.mirror().log.end == world.mirror("captured").log.end == 1


def test_a_busy_shard_that_nobody_follows_reports_at_a_steady_pace(world):
    world.topic()
    for _ in range(10 * BURST):
        world.produce("record")
    assert world.mirror().log.end < 2 * BURST

    world.clock.advance(2 * PERIOD_MS)

    assert world.mirror().log.high_watermark == 10 * BURST


def test_the_reports_of_busy_shards_that_nobody_follows_share_commits_at_home(world):
    names, journal = ["a", "b", "c"], world.namespace.shard.journal
    for name in names:
        world.topic(name)
    before, periods = journal.durable, 40

    for _ in range(10 * periods):
        for name in names:
            world.produce("record", topic=name)
            world.clock.advance(PERIOD_MS // 30)

    assert journal.durable - before <= BURST + periods
    world.namespace.home.refresh(None, lambda _: None)
    world.clock.run()
    assert [world.mirror(name).log.high_watermark for name in names] == [10 * periods] * 3


def test_a_mirror_keeps_its_offsets_while_its_shard_is_away(world):
    world.topic()
    world.produce("one", "two")
    world.node.spreading.network.receive = lambda *_: None
    namespace = world.namespace

    world.store.commits.fail()
    world.queue()
    world.clock.advance(1000)

    assert world.node.namespaces["/"] is not namespace
    assert world.node.namespaces["/"].topics.find("t").partitions[0].log.high_watermark == 2


def test_retention_and_compaction_run_on_the_shard_and_show_at_home(world):
    world.topic(config={"retention.ms": "1000"})
    world.topic("keyed", config={"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
    world.produce("old")
    world.produce("k=1", "k=2", "k=3", topic="keyed")

    world.clock.advance(10_000)

    assert (world.mirror().log.start, world.mirror().log.size) == (1, 0)
    assert record_count(world.mirror("keyed")) == 1
    assert world.namespace.stored_bytes() == world.partition("keyed").log.size


def test_an_outbox_that_is_behind_slows_its_publishers_and_a_full_one_refuses(world, monkeypatch):
    monkeypatch.setattr(mirror, "BEHIND_BYTES", 1000)
    monkeypatch.setattr(mirror, "FULL_BYTES", 2000)
    world.topic()
    ingress, mend, body = world.namespace.ingress, world.cut(), "x" * 1000

    waits = [world.broadcast("t", body) and ingress.charge(1) for _ in range(2)]
    (outcome,) = world.broadcast("t", body)
    mend()

    assert waits == [0, mirror.HOLD_BACK_MS] and outcome & REFUSED
    assert browsed(world) == [body, body]
    assert not world.broadcast("t", body)[0] & REFUSED


@pytest.mark.parametrize("committed", [True, False])
def test_a_transaction_is_preparing_until_its_markers_have_landed(world, committed):
    world.topic()
    producer, coordinator = world.begin().send("record"), world.transactions
    transaction, mend = coordinator.get(world.client, "x"), world.cut()

    producer.end(committed)
    assert coordinator.state_name(transaction).startswith("Prepare")
    with pytest.raises(ConcurrentTransactions):
        coordinator.add_partitions(world.client, "x", producer.identity, [world.mirror()])
    mend()

    assert coordinator.state_name(transaction).startswith("Complete")
    assert browsed(world) == ["record"] * committed


def test_a_shard_that_does_not_answer_holds_up_no_other_reader(world):
    def read(name, **config):
        topic = world.topic(name, config=config)
        world.queue(f"from-{name}", subscriptions=[name])
        group = world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())
        inbox = world.consume(group.reader())
        world.produce(name, topic=name)
        return inbox

    mend, names = world.cut(Read), [f"away-{number}" for number in range(2 * READS)]
    inboxes = [read(name) for name in names]
    at_home = read("home", placement="home")
    assert at_home.bodies == []

    world.clock.advance(3 * STALL_MS)
    assert at_home.bodies == world.drain("from-home") == ["home"]

    mend()
    assert [inbox.bodies for inbox in inboxes] == [[name] for name in names]
    assert [world.drain(f"from-{name}") for name in names] == [[name] for name in names]


def test_a_long_aborted_batch_is_passed_over(world):
    world.topic()
    world.queue(subscriptions=["t"])
    producer = world.begin()
    records = ["aborted"] * 5000
    producer.send(*records)
    producer.end(False)
    world.produce("kept")

    assert browsed(world) == world.drain() == ["kept"]


def test_what_waits_in_an_outbox_counts_as_stored(world):
    world.topic()
    world.cut()

    world.broadcast("t", "x" * 10_000)

    assert 10_000 < world.namespace.stored_bytes() < 11_000


def test_the_partitions_of_one_report_reach_the_mesh_in_the_order_of_their_records(world):
    for name in "abcd":  # the first and the last share a shard
        world.topic(name)
    world.queue(subscriptions=["a", "d"])
    mend = world.cut()

    for name in "aad":  # the poll that was waiting has the first
        world.produce(name, topic=name)
    mend()

    assert world.drain() == ["a", "a", "d"]
