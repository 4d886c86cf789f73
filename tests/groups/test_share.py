"""A share group's locks, limits and starts, and its life as one of the core's shared groups."""

import pytest

from broker.delivery import AckType
from broker.delivery.policy import Policy
from broker.errors import Conflict, Invalid, NotFound
from broker.groups.configs import SHARE_DELIVERIES, SHARE_IN_FLIGHT, SHARE_START, lookback_ms
from broker.groups.errors import InvalidRecordState
from broker.groups.modern import LEAVING
from broker.groups.share import ShareMembership
from broker.groups.share_consumer import AckBatch, FetchLimit, ShareConsumer
from broker.shared_groups.group import GroupDefinition
from tests.core.world import World
from tests.groups.members import Modern, commit, group


class Worker(Modern):
    def __init__(self, world, id="m"):
        super().__init__(world, id, kind=ShareMembership)
        self.join("t")
        self.share_consumer = ShareConsumer(world.namespace.groups, world.client, "g", id)
        self.partition = world.namespace.topics.find("t").partition(0)

    def take(self, messages=100, size=2**20):
        """The delivery count by offset."""
        for _ in range(2):  # the first try may only ask the store for a page
            deliveries = self.share_consumer.acquire(self.partition, FetchLimit(messages, size))
            self.world.clock.run()
            if deliveries:
                break
        return {delivery.offset: delivery.delivery_count for delivery in deliveries}

    def acknowledge(self, ack_type, first, last=None):
        self.share_consumer.acknowledge(
            self.partition, [AckBatch(first, first if last is None else last, ack_type)]
        )
        self.world.clock.run()


def configure(world, values):
    world.namespace.groups.configs.configure(world.client, "g", values)


def with_backlog(config=None):
    world = World()
    world.topic("t", config=config)
    world.broadcast("t", "a", "b", "c")
    configure(world, {SHARE_START: "earliest"})
    return world


@pytest.fixture
def world():
    return with_backlog()


def test_a_lock_runs_out_after_thirty_seconds_unless_it_is_renewed(world):
    slow, other = Worker(world, "slow"), Worker(world, "other")
    slow.take()
    world.clock.advance(29_999)
    slow.acknowledge(AckType.RENEW, 1)
    assert other.take() == {}

    world.clock.advance(1)

    assert other.take() == {0: 2, 2: 2}
    slow.acknowledge(AckType.ACK, 1)


def test_a_changed_delivery_limit_applies_to_a_running_group(world):
    worker = Worker(world)
    worker.take()

    configure(world, {SHARE_DELIVERIES: "1"})
    worker.acknowledge(AckType.RETRY, 0, 2)

    assert worker.take() == {}


def test_a_fetch_stops_at_its_byte_limit_but_takes_at_least_one(world):
    assert Worker(world).take(size=1) == {0: 1}


def test_a_large_record_after_small_ones_waits_for_the_next_fetch_uncounted(world):
    world.broadcast("t", "x", "x" * 5000, "x")
    worker = Worker(world)

    assert worker.take(size=4000) == {0: 1, 1: 1, 2: 1, 3: 1}
    assert worker.take(size=4000) == {4: 1}


def test_a_partition_has_2000_records_in_flight_at_most(world):
    world.broadcast("t", *"x" * 2500)
    worker = Worker(world)

    assert sum(len(worker.take(1000)) for _ in range(10)) == 2000


def test_an_answer_makes_room_in_flight_and_wakes_a_waiting_member(world):
    configure(world, {SHARE_START: "earliest", SHARE_IN_FLIGHT: "2"})
    first, second = Worker(world, "first"), Worker(world, "second")
    assert (first.take(), second.take()) == ({0: 1, 1: 1}, {})
    woken = []
    second.share_consumer.watch(lambda: woken.append(True))

    first.acknowledge(AckType.ACK, 1)

    assert (woken, second.take()) == ([True], {2: 1})


@pytest.mark.parametrize("to", ["any", "same"])
def test_a_released_record_comes_again_though_the_partition_was_full(world, to):
    configure(world, {SHARE_IN_FLIGHT: "2"})
    definition = GroupDefinition(Policy(redeliver_to=to))
    world.namespace.shared_groups.create(
        world.client, world.namespace.topics.find("t"), "g", definition
    )
    worker = Worker(world)
    worker.take()

    worker.acknowledge(AckType.RETRY, 0)

    assert worker.take() == {0: 2}


def test_an_answer_for_a_vast_range_is_refused_and_settles_nothing(world):
    worker = Worker(world)
    worker.take()

    with pytest.raises(InvalidRecordState, match="offset 3"):
        worker.acknowledge(AckType.ACK, 0, 2**63 - 1)

    assert world.namespace.shared_groups.named("g")[0].backlog == 3


def test_a_global_fifo_topic_has_one_reader_and_no_skipping():
    world = with_backlog({"fifo": "global"})
    first, second = Worker(world, "first"), Worker(world, "second")
    first.take(2)

    assert second.take() == {}
    with pytest.raises(InvalidRecordState, match="offset 0 must be acknowledged"):
        first.acknowledge(AckType.ACK, 1)


def test_a_group_made_over_rest_keeps_its_settings(world):
    policy = Policy(ack_timeout_ms=500, dead_message_queue="dead", respect_dmq_eligible=False)
    topic = world.namespace.topics.find("t")
    world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition(policy))
    worker = Worker(world)
    worker.take()

    worker.acknowledge(AckType.REJECT, 1)

    assert (worker.share_consumer.lock_ms, world.drain("dead")) == (500, ["b"])


def test_a_group_made_over_rest_is_listed_and_deleted_as_a_share_group(world):
    topic = world.namespace.topics.find("t")
    world.namespace.shared_groups.create(world.client, topic, "g", GroupDefinition())

    (listed,) = world.namespace.groups.visible(world.client)
    world.namespace.groups.delete(world.client, "g")

    assert (listed.name, listed.kind, listed.state.value) == ("g", "share", "Empty")
    assert "g" not in world.namespace.shared_groups


def test_a_name_cannot_be_a_shared_group_and_keep_offsets(world):
    topic, shared = world.namespace.topics.find("t"), world.namespace.shared_groups
    made = shared.create(world.client, topic, "g", GroupDefinition())
    with pytest.raises(NotFound, match="is a share group"):
        commit(world, 1)

    shared.remove(made)
    commit(world, 1)

    with pytest.raises(Conflict):
        shared.create(world.client, topic, "g", GroupDefinition())


def test_a_moved_group_delivers_accepted_messages_again(world):
    worker = Worker(world)
    worker.take()
    worker.acknowledge(AckType.ACK, 0, 2)
    worker.heartbeat(epoch=LEAVING)

    group(world).membership.move(world.client, worker.partition, 1)
    world.clock.run()
    world.crash()

    assert Worker(world).take() == {1: 1, 2: 1}


def test_deleting_a_share_group_deletes_its_progress(world):
    Worker(world).heartbeat(epoch=LEAVING)

    world.namespace.groups.delete(world.client, "g")

    assert "g" not in world.namespace.shared_groups


def test_a_heartbeat_must_be_quicker_than_the_session(world):
    with pytest.raises(Invalid, match="must be more than"):
        configure(world, {"share.heartbeat.interval.ms": "45000"})


@pytest.mark.parametrize(
    ("duration", "ms"),
    [("PT1.5S", 1500), ("P1DT2H3M", 93_780_000), ("P", None), ("PT", None), ("-PT1S", None)],
)
def test_a_start_can_be_an_iso_duration(duration, ms):
    assert lookback_ms(f"by_duration:{duration}") == ms
