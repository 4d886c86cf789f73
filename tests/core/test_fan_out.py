"""A message costs its bytes once, however many destinations it has, and takes short turns."""

import random

import pytest

from broker.messages.message import DeliveryProperties
from broker.shard.journal import CONGESTED_BYTES
from broker.store.changes import Append, Put
from broker.store.memory import MemoryShard
from broker.time import TURN_STEPS
from tests.topics.logs import Logs

LARGE = "x" * 600_000


@pytest.fixture
def world():
    world = Logs()
    world.topic()
    return world


@pytest.fixture
def commits(monkeypatch):
    """The bytes of each commit, with a shared object counted once, as the stores keep it."""
    sizes, commit = [], MemoryShard.commit

    def measured(shard, changes, done):
        data = [each.entry.data for each in changes if isinstance(each, Append)]
        values = [each.value or b"" for each in changes if isinstance(each, Put)]
        sizes.append(sum({id(each): len(each) for each in data}.values()) + sum(map(len, values)))
        commit(shard, changes, done)

    monkeypatch.setattr(MemoryShard, "commit", measured)
    return sizes


def subscribers(world, count, pattern="t", **policy):
    return [world.queue(f"{pattern}-{n}", [pattern], **policy).name for n in range(count)]


def copies(world):
    return sum(queue.published for queue in world.namespace.queues.by_id.values())


def turns_of(world, measure):
    """How much `measure` grows in each action that the clock runs."""
    growth = []
    while world.clock._soon:
        before = measure(world)
        world.clock._soon.popleft()()
        growth.append(measure(world) - before)
    return growth


def test_a_batch_for_many_queues_is_copied_in_short_turns_and_stored_once_a_commit(world, commits):
    names, records = subscribers(world, 200), [f"{number:0100}" for number in range(150)]
    commits.clear()

    world.append(*records)

    assert max(turns_of(world, copies)) <= TURN_STEPS + len(records)
    assert sum(commits) < len(names) * len(records) * 100 / 10
    assert all(world.drain(name) == records for name in names[::20])


def test_a_batch_waits_for_a_slow_disk(world):
    subscribers(world, 200)
    world.append(*["x" * 100] * 1000)
    world.store.commits.hold()
    world.store.commits.step()

    while not copies(world):
        world.store.commits.step()
        world.clock.run()

    assert copies(world) * 100 < 3 * CONGESTED_BYTES


@pytest.mark.parametrize("seed", range(8))
def test_every_queue_gets_each_record_once_through_crashes_in_mid_fan_out(seed, monkeypatch):
    monkeypatch.setattr("broker.shard.shard.TURN_STEPS", 100)
    chance, world = random.Random(seed), Logs()
    world.topic(config={"mesh.subject": "topic+key"})
    everything, evens = subscribers(world, 20, "t/*"), subscribers(world, 20, "t/0")
    small = subscribers(world, 2, "t/>", max_messages=10, overflow="reject-publish")
    records = []
    for _ in range(3):
        run = chance.choice([1, 20])
        batch = [f"{n // run % 2}={len(records) + n}" for n in range(chance.randint(1, 60))]
        records += batch
        world.append(*batch)
        while world.partition().log.high_watermark < len(records):
            world.clock.turn()
        for _ in range(chance.randint(0, 25)):
            world.clock.turn()
        world.crash()

    values = [record[2:] for record in records]
    assert all(world.drain(name) == values for name in everything)
    assert all(world.drain(name) == [r[2:] for r in records if r[0] == "0"] for name in evens)
    assert all(world.consume(name, prefetch=len(values)).bodies == values for name in small)


@pytest.mark.parametrize("how", ["published", "produced", "delayed"])
def test_a_large_body_for_many_queues_is_stored_once(world, commits, how):
    names = subscribers(world, 120, "t" if how == "produced" else "s")
    commits.clear()

    if how == "produced":
        world.produce(LARGE)
    else:
        world.broadcast("s", LARGE, props=DeliveryProperties(delay_ms=1000 * (how == "delayed")))

    assert sum(commits) < 2.5 * len(LARGE)
    world.restart()
    world.clock.advance(1000)
    assert all(world.drain(name) == [LARGE] for name in names)
    assert world.namespace.stored_bytes() < 1.5 * len(LARGE)  # the topic's


def test_queues_that_read_the_same_large_body_hold_it_once(world):
    names = subscribers(world, 50, "s")
    world.broadcast("s", LARGE)
    world.restart()

    inboxes = [world.consume(name) for name in names]

    assert len({id(inbox[0].envelope.data) for inbox in inboxes}) == 1
    assert world.node.memory.unsettled.size < 2 * len(LARGE)


def test_dead_letters_for_many_queues_take_short_turns(world):
    names, bodies = subscribers(world, 100, "dead"), [str(number) for number in range(300)]
    world.queue(dead_letter_exchange="amq.mesh", dead_letter_key="dead")
    world.publish(*bodies)
    inbox, before = world.consume(), copies(world)

    for delivery in inbox:
        delivery.reject()

    assert copies(world) - before <= TURN_STEPS + len(names)
    assert max(turns_of(world, copies)) <= TURN_STEPS + len(names)
    assert all(world.drain(name) == bodies for name in names[::10])


def test_idle_queues_are_not_read_after_a_restart(world):
    names = subscribers(world, 20, "s") + subscribers(world, 20, "s/>", ttl_ms=60_000)
    world.broadcast("s", "a")
    world.broadcast("s/1", "a")
    world.restart()
    reads = world.store.reads.count
    world.restart()
    assert world.store.reads.count - reads < 5
    assert world.drain(names[0]) == ["a"]

    world.clock.advance(59_999)
    assert world.namespace.shard.discards["expired"] == 0
    world.clock.advance(1)
    assert world.namespace.shard.discards["expired"] == 20


def test_consumers_that_return_together_share_the_cache():
    world = Logs(cache_bytes=1024 * 1024)
    names, peak = [world.queue(f"q{number}").name for number in range(100)], 0
    for name in names:
        world.publish(*[f"{name}-{number:01000}" for number in range(200)], key=name)
    world.restart()

    inboxes = [world.consume(name, prefetch=1) for name in names]
    for _ in range(20):
        world.clock.advance(100)
        peak = max(peak, world.node.memory.ready_bytes)

    assert all(len(inbox) == 1 for inbox in inboxes)
    assert peak < 6 * 1024 * 1024
