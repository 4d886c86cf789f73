"""Cold reads give way to publishers, and still catch up with them."""

import gc

import pytest

from broker.settings import KB, MB
from broker.store.objects.context import Sizes
from broker.store.objects.pacing import LIVE_MS, ReplayPacer
from protocols.kafka.apis.fetch import PACED_BYTES
from protocols.kafka.fetch_session import CachedPartition
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from protocols.output import WRITE_BYTES
from tests.core.fake_clock import FakeClock
from tests.kafka.batches import values
from tests.kafka.fake_socket import Socket
from tests.objects.rig import TieredLogs

BY_NAME = 12
VALUES = [f"{number:0{100 * KB}}" for number in range(70)]


@pytest.fixture
def world():
    """The topic `t` has 7 MB in an object, and `live` has nothing."""
    world = TieredLogs(options={"sizes": Sizes()})
    world.cold_topic()
    world.topic("live")
    for value in VALUES:
        world.produce(value)
    world.move()
    world.crash()  # so that no appends have earned it reads
    return world


def send_fetch(socket, wait_ms=500):
    part = FetchPartition(partition=0, fetch_offset=0, partition_max_bytes=50 * MB)
    topics = [FetchTopic(topic="t", partitions=[part])]
    request = FetchRequest(max_wait_ms=wait_ms, min_bytes=1, topics=topics)
    socket.send(FETCH, request, version=BY_NAME)


def fetched(socket):
    (response,) = socket.responses(FETCH, BY_NAME)
    return [each.decode() for each in values(b"".join(response.responses[0].partitions[0].records))]


def test_cold_reads_share_one_rate_only_while_records_are_appended():
    clock = FakeClock()
    pacer = ReplayPacer(clock)
    assert (pacer.delay_ms(64 * MB), pacer.pacing) == (0, False)

    pacer.appended(0)
    assert [pacer.delay_ms(12 * MB) for _ in range(2)] == [125, 250]
    assert pacer.pacing
    clock.advance(LIVE_MS)
    assert (pacer.delay_ms(64 * MB), pacer.pacing) == (0, False)


def test_twice_what_is_appended_is_read_without_waiting():
    pacer = ReplayPacer(FakeClock())
    pacer.appended(6 * MB)

    assert (pacer.delay_ms(12 * MB), pacer.pacing) == (0, False)
    assert pacer.delay_ms(12 * MB) == 125


def test_beside_a_publisher_a_replay_gets_short_answers_that_are_written_with_rests(world):
    socket, writes = Socket(world), []
    send_fetch(socket)
    world.clock.advance(10)
    assert fetched(socket) == VALUES

    world.produce("now", topic="live")
    send_fetch(socket)
    for _ in range(LIVE_MS):
        before = len(socket.written)
        world.clock.advance(1)
        writes.append(len(socket.written) - before)
    paced = fetched(socket)

    assert max(writes) <= WRITE_BYTES < PACED_BYTES <= sum(writes) < PACED_BYTES + 2 * MB
    assert paced == VALUES[: len(paced)]

    world.clock.advance(LIVE_MS)
    send_fetch(socket)
    assert fetched(socket) == VALUES


def test_fetches_that_have_given_up_on_an_object_are_not_kept_until_it_comes(world):
    def remembered():
        gc.collect()
        return sum(isinstance(each, CachedPartition) for each in gc.get_objects())

    socket, before = Socket(world), remembered()
    world.bucket.hung = True
    for _ in range(20):
        send_fetch(socket, wait_ms=0)
        assert fetched(socket) == []

    assert remembered() <= before
