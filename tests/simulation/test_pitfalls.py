"""Ways in which other brokers have lost data, each played out on the core and the local store."""

import random
import shutil
from contextlib import suppress
from itertools import count

import pytest

from broker.groups.membership import MemberIdentity
from broker.groups.records import Commit
from broker.shared_groups.group import GroupDefinition
from broker.store.local import LocalStore
from broker.store.local.repair import repair_directory
from broker.topics.errors import InvalidTxnState
from broker.topics.producers import Origin
from broker.transactions.errors import ProducerFenced
from tests.simulation.disk import Disk
from tests.simulation.machine import Crash, Machine
from tests.simulation.session import Session, number_of
from tests.simulation.topics import committed_offset, produce
from tests.simulation.worlds import DiskWorld, FileWorld
from tests.store.files import flip_in, segment

SEEDS = pytest.mark.parametrize("seed", range(5))


def connect(world):
    return Session(world.node, world.random)


def partition(world):
    return world.namespace.topics.find("t").partitions[0]


def records(world):
    found = []
    connect(world).records(partition(world), found.extend)
    world.clock.run()
    return {item.offset: number_of(item) for item in found}


@SEEDS
def test_a_power_cut_just_after_an_acknowledgement_loses_nothing(seed):
    world = DiskWorld(seed)
    world.queue()
    for number in range(10):
        world.offer(f"{number:900}")
        world.until_acknowledged()
        world.crash()

    assert [int(body) for body in world.drain()] == list(range(10))


@SEEDS
def test_what_was_created_just_before_each_crash_exists_and_takes_writes(seed):
    world = DiskWorld(seed)
    for number in range(5):
        world.queue(f"q{number}")
        world.crash()
        world.topic(f"t{number}")
        world.crash()

    for number in range(5):
        world.publish("queued", key=f"q{number}")
        world.broadcast(f"t{number}", "logged")
        assert world.drain(f"q{number}") == ["queued"]
        assert world.namespace.topics.find(f"t{number}").partitions[0].last_stable_offset == 1


@SEEDS
def test_a_power_cut_at_any_step_of_the_first_start_leaves_a_directory_that_opens(seed):
    chance = random.Random(seed)
    for steps in count(1):
        disk = Disk()
        machine = Machine(disk, chance)
        machine.steps_left = steps
        with suppress(Crash):
            LocalStore(machine, machine.clock.soon).close()
            break
        disk.cut_power(chance)
        machine = Machine(disk, chance)
        assert LocalStore(machine, machine.clock.soon).open("/").logs() == {}

    assert steps > 10


def test_a_node_starts_on_a_full_disk_deletes_nothing_and_resumes_when_there_is_room():
    world = DiskWorld()
    world.queue()
    world.publish("kept")
    world.stop()
    world.disk.capacity = 0

    world.crash()
    world.wait(2000)
    world.disk.capacity = 1 << 30
    for _ in range(3):
        world.wait(1000)

    world.namespace = world.node.namespaces["/"]
    world.client = world.namespace.caller("amqp", world.node.users.anonymous)
    assert world.drain() == ["kept"]


def test_acknowledged_messages_stay_away_after_a_clean_restart():
    world = DiskWorld()
    world.queue()
    world.publish("a", "b", "c")
    first, _, last = world.consume()
    first.ack()
    last.ack()

    world.restart()

    assert world.drain() == ["b"]


def test_a_message_held_at_a_crash_comes_again_marked_redelivered():
    world = DiskWorld()
    world.queue()
    world.publish("held")
    assert not world.consume()[0].redelivered

    world.crash()
    world.restart()

    assert [delivery.redelivered for delivery in world.consume()] == [True]


def test_ages_survive_a_restart_so_old_records_go_and_fresh_ones_stay():
    world = DiskWorld()
    world.topic(config={"retention.ms": "60000"})
    world.broadcast("t", "1")
    world.wait(50_000)
    world.broadcast("t", "2")

    world.crash(down_ms=20_000)
    world.wait(1000)

    assert records(world) == {1: 2}


def test_what_expired_while_down_reaches_a_dead_letter_queue_that_loads_later():
    world = DiskWorld()
    world.queue(ttl_ms=1000, dead_letter_exchange="amq.mesh", dead_letter_key="dead")
    world.queue("graves", ["dead"])
    world.publish("late")

    world.crash(down_ms=5000)

    assert world.drain("graves") == ["late"]


def begin_transaction(world, identity, number, sequence=0):
    session, transactions = connect(world), world.namespace.transactions
    origin = Origin(*identity, sequence, True)
    transactions.check_write(world.client, "id", origin, partition(world), True)
    produce(session, partition(world), [number], origin)
    world.clock.run()
    transactions.check_offsets(world.client, "id", *identity, "group", True)
    commit = Commit("t", 0, number, producer=identity.producer)
    world.namespace.groups.commit(world.client, "group", MemberIdentity(), [commit])


def claim(world):
    return world.namespace.transactions.init_producer_id(world.client, "id", 60_000, None)


def end(world, identity, committed=True):
    return world.namespace.transactions.end(world.client, "id", identity, committed, True)


def test_a_transactions_records_and_offset_stand_or_fall_together_wherever_power_is_cut():
    outcomes = set()
    for steps in range(1, 20):
        world = DiskWorld(steps)
        world.topic()
        identity = claim(world)
        world.machine.steps_left = steps
        with suppress(Crash):
            begin_transaction(world, identity, 7)
            world.clock.run()
            end(world, identity)
            world.clock.run()

        world.crash()
        claim(world)
        world.clock.run()
        outcomes.add((*records(world).values(), committed_offset(world, "group", "t")))

    assert outcomes == {(None,), (7, 7)}


def test_after_a_commit_whose_reply_was_lost_no_member_is_given_the_old_offset():
    world = DiskWorld()
    world.topic()
    world.namespace.groups.commit(world.client, "group", MemberIdentity(), [Commit("t", 0, 1)])
    identity = claim(world)
    begin_transaction(world, identity, 7)
    world.clock.run()
    world.crash()
    assert world.namespace.groups.find(world.client, "group").offsets.unstable(("t", 0))

    renewed = end(world, identity)
    world.until_acknowledged()
    world.crash()

    assert committed_offset(world, "group", "t") == 7
    assert end(world, identity) == renewed


def test_a_delayed_end_does_not_end_the_next_transaction_even_across_a_crash():
    world = DiskWorld()
    world.topic()
    first = claim(world)
    begin_transaction(world, first, 1)
    second = end(world, first)
    begin_transaction(world, second, 2)
    world.clock.run()
    world.crash()

    with pytest.raises((ProducerFenced, InvalidTxnState)):
        end(world, first)

    assert list(records(world).values()) == [1]


@SEEDS
def test_a_batch_repeated_after_a_failed_write_gets_its_true_offset_once(seed):
    world = DiskWorld(seed)
    world.topic()
    world.broadcast("t", "1")
    origin, replies = Origin(world.namespace.transactions.new_producer().producer, 0, 0), []
    world.machine.failure_chance = 1
    produce(connect(world), partition(world), [2], origin)
    world.namespace.shard.journal.when_durable(lambda: replies.append("success"))
    world.clock.run()

    world.crash()
    offset = produce(connect(world), partition(world), [2], origin)
    world.clock.run()

    assert (replies, offset, records(world)) == ([], 1, {0: 1, 1: 2})


def test_definitions_made_and_deleted_at_once_come_back_in_their_final_state():
    world = DiskWorld()
    definition = world.queue("q", max_messages=1).definition
    one, other = world.connect(), world.connect()
    for _ in range(3):
        world.namespace.queues.delete(one, "q")
        world.namespace.queues.create(other, "q", definition)
        world.namespace.queues.create(one, "brief", definition)
        world.clock.step()
        world.namespace.queues.delete(other, "brief")
    world.until_acknowledged()

    world.crash()

    assert list(world.namespace.queues.by_name) == ["q"]


class TestAfterDamage:
    """A queue and a shared group both get every message on the subject `t`."""

    @pytest.fixture
    def world(self, tmp_path):
        world = FileWorld(tmp_path / "data")
        world.queue("q", ["t"])
        world.namespace.shared_groups.create(world.client, world.topic(), "g", GroupDefinition())
        yield world
        world.store.close()

    def sources(self, world):
        return ["q", world.namespace.shared_groups.named("g")[0].reader()]

    def kill_and_lose(self, world, message):
        """Damage the steps of the commit that holds a message, and repair."""
        killed = shutil.copytree(world.directory, world.directory.with_name("killed"))
        world.store.close()
        content = segment(killed).read_bytes()
        steps = content.index(b"default", content.rindex(message))
        segment(killed).write_bytes(content[:steps] + b"?" + content[steps + 1 :])
        assert repair_directory(killed)[0].lost
        world.directory = killed
        world.crash()

    def test_a_damaged_message_is_neither_served_nor_skipped(self, world, caplog):
        for body in ("first", "damaged", "last"):
            world.broadcast("t", body)
        world.stop()
        flip_in(segment(world.directory), b"damaged")
        flip_in(segment(world.directory), b"damaged")

        world.crash()

        assert "last" not in world.consume().bodies
        assert "0000000001.log: the" in caplog.text

    @pytest.mark.parametrize("lost", ["first", "second", "last"])
    def test_after_a_repair_the_rest_is_delivered_and_counted(self, world, lost):
        bodies = ["first", "second", "last"]
        for body in bodies:
            world.broadcast("t", body)
        world.stop()
        flip_in(segment(world.directory), lost.encode())
        flip_in(segment(world.directory), lost.encode())
        bodies.remove(lost)

        repair_directory(world.directory)
        world.crash()

        assert [world.drain(source) for source in self.sources(world)] == [bodies, bodies]
        queue = world.namespace.queues.by_name["q"]
        assert (queue.ready, queue.ready_bytes, queue.stalled()) == (0, 0, False)

    def test_acknowledgements_past_the_recovered_end_hide_no_new_message(self, world):
        world.broadcast("t", "early")
        for body in ("vanished", "vanished too"):
            world.offer(body, "t", "amq.mesh")
        world.clock.run()
        for source in self.sources(world):
            world.drain(source)
        world.wait(10)

        self.kill_and_lose(world, b"vanished")
        world.broadcast("t", "new")

        assert [world.drain(source) for source in self.sources(world)] == [["new"], ["new"]]
