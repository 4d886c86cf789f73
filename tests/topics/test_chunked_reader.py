"""However many records a page holds, one turn of the loop takes only some of them apart."""

import pytest

from broker.messages import codecs
from broker.shard.shard import SEARCHES
from broker.shard.tasks import run
from broker.shard.throttle import Throttle
from broker.shared_groups.group import GroupDefinition
from broker.time import TURN_RECORDS
from broker.topics.browse import browse_partition
from broker.topics.chunked_reader import KEEP_MS, ChunkedReader
from broker.topics.lookup import first_since
from tests.kafka.batches import CODECS, batch
from tests.topics.logs import Logs

BODIES = [str(number) for number in range(4 * TURN_RECORDS + 7)]


@pytest.fixture
def world():
    world = Logs()
    world.topic()
    return world


def most_in_a_turn(world, queue):
    most, before = 0, queue.published
    while world.clock.turn():
        most, before = max(most, queue.published - before), queue.published
    return most


def fetched(world, chunks, offset):
    """The offset to go on from."""
    ends = []
    chunks.fetch(offset, lambda _, end: ends.append(end))
    world.clock.run()
    return ends[0]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_long_batch_reaches_a_queue_whole_and_in_order_over_several_turns(world, codec):
    queue = world.queue(subscriptions=["t"])
    data = batch(*map(str.encode, BODIES), codec=CODECS[codec])

    world.partition().produce(world.client, codecs.KAFKA_BATCH, data, len(BODIES), 0, None)

    assert most_in_a_turn(world, queue) == TURN_RECORDS
    assert world.drain() == BODIES


def test_many_short_batches_of_many_topics_share_the_turns(world):
    names = [world.topic(f"t{number}").name for number in range(8)]
    queue = world.queue(subscriptions=["*"])

    for name in names * 10:
        world.append(*BODIES[:50], topic=name)

    assert most_in_a_turn(world, queue) == TURN_RECORDS
    assert queue.ready == 4000


def test_a_crash_in_the_middle_of_a_batch_neither_loses_nor_repeats_a_copy(world):
    queue = world.queue(subscriptions=["t"])
    world.append(*BODIES)
    while queue.published < 3 * TURN_RECORDS:
        world.clock.turn()

    world.crash()

    assert world.drain() == BODIES


def test_a_full_queue_catches_up_from_the_middle_of_a_batch(world):
    world.queue(subscriptions=["t"], max_messages=1500, overflow="reject-publish")
    world.produce(*BODIES)

    assert [body for _ in range(4) for body in world.drain()] == BODIES


def test_a_group_holds_one_portion_of_a_batch_and_delivers_it_all(world):
    world.produce(*BODIES)
    topic = world.partition().topic
    reader = world.namespace.shared_groups.create(
        world.client, topic, "g", GroupDefinition()
    ).reader()
    world.consume(reader, paused=True)

    assert (reader.ready, reader.backlog) == (TURN_RECORDS, len(BODIES))
    assert world.consume(reader).bodies == BODIES


def test_what_a_group_left_unacknowledged_in_a_long_batch_comes_back_after_a_restart(world):
    world.produce(*BODIES)
    topic = world.partition().topic
    group = world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())
    kept = ["5", "2500", BODIES[-1]]
    for delivery in world.consume(group.reader()):
        if delivery.message().body.decode() not in kept:
            delivery.ack()

    world.restart()

    assert world.drain(world.namespace.shared_groups.named("g")[0].reader()) == kept


def test_a_look_may_start_anywhere_in_a_long_batch(world):
    world.produce(*BODIES)

    items, onward = world.result(browse_partition(world.partition(), 2998, 4))

    assert [item.message().body.decode() for item in items] == BODIES[2998:3002]
    assert onward == 3002


def test_the_rest_of_a_page_is_kept_only_while_its_reader_is_busy(world):
    world.produce(*BODIES)
    world.restart()
    world.clock.advance(10 * KEEP_MS)
    chunks, reads = ChunkedReader(world.partition()), world.store.reads.count

    offset = fetched(world, chunks, fetched(world, chunks, 0))
    assert world.store.reads.count == reads + 1
    world.clock.advance(KEEP_MS)

    assert fetched(world, chunks, offset) == 3 * TURN_RECORDS
    assert world.store.reads.count == reads + 2


def test_readers_together_keep_only_their_share_of_memory():
    world = Logs(max_memory_bytes=8 * 1_000_000)
    world.topic()
    data = batch(*[bytes(200)] * 3 * TURN_RECORDS, codec=CODECS["gzip"])
    world.partition().produce(world.client, codecs.KAFKA_BATCH, data, 3 * TURN_RECORDS, 0, None)
    world.clock.run()
    readers, shard = (
        [ChunkedReader(world.partition()) for _ in range(10)],
        world.namespace.shard,
    )

    for offset in (0, TURN_RECORDS):
        assert {fetched(world, each, offset) for each in readers} == {offset + TURN_RECORDS}
        assert 1_000_000 < shard.kept_bytes < 1_500_000

    world.clock.advance(KEEP_MS)
    assert shard.kept_bytes == 0


def test_searches_by_time_take_turns_and_one_that_is_dropped_frees_its_slot(world):
    world.produce(*BODIES)
    reads, found = world.store.reads, []
    reads.hold()
    before = reads.count

    for _ in range(3 * SEARCHES):
        first_step_only = iter([lambda step: step, lambda _: lambda _: None])
        task = first_since(world.partition(), 0, 1)
        run(task, found.append, lambda step, guards=first_step_only: next(guards)(step))
    world.clock.run()
    assert reads.count - before == SEARCHES
    reads.release()

    assert (world.result(first_since(world.partition(), 0, 1)).offset, found) == (0, [])


def test_a_reader_that_fails_does_not_strand_those_behind_it(world):
    throttle, served = Throttle(world.namespace.shard.journal, TURN_RECORDS, writes=False), []
    throttle.count(TURN_RECORDS)
    throttle.run(lambda: 1 // 0)
    throttle.run(lambda: served.append("next"))

    with pytest.raises(ZeroDivisionError):
        world.clock.run()
    world.clock.run()

    assert served == ["next"]
