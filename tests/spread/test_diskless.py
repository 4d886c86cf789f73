"""When a shard uploads the records of diskless topics, and when it cannot."""

import pytest

from broker.settings import KB, MB, SECOND
from broker.shard import page
from broker.store.objects.direct import SAVED_UPLOADS, UPLOAD_MS
from tests.objects.rig import TieredLogs


class Diskless(TieredLogs):
    def __init__(self, **options):
        super().__init__(options=options, partition_shards=1, diskless_topics=True)
        self.topic()

    def partition(self, topic="t"):
        return self.namespace.spread.led(self.namespace.topics.find(topic), 0)[1]

    def stored(self, topic="t"):
        log, entries = self.partition(topic).log, []
        while (offset := entries[-1].end if entries else 0) < log.end:
            entries += self.result(page(log, offset, MB))
        return entries

    def write(self, size, count):
        """Produce a record every 10 ms, and give the longest that any has waited."""
        log, longest = self.partition().log, 0
        for _ in range(count):
            self.produce("x" * size)
            longest = max(longest, 10 * (log.end - log.high_watermark))
            self.clock.advance(10)
        self.clock.advance(SECOND)
        assert (log.high_watermark, log.placement.local) == (log.end, 0)
        return longest


def test_a_trickle_makes_four_objects_a_second():
    world = Diskless()

    assert world.write(100, 1000) == 250
    assert len(world.bucket.names) == pytest.approx(SAVED_UPLOADS + 40, abs=2)


@pytest.mark.parametrize(
    ("size", "count", "options"),
    [(100, SAVED_UPLOADS, {}), (300 * KB, 40, {}), (100, 40, {"diskless_linger_ms": 0})],
    ids=["a short burst", "large batches", "no linger"],
)
def test_nothing_waits_for_more(size, count, options):
    world = Diskless(**options)

    assert (world.write(size, count), len(world.bucket.names)) == (0, count)


def test_records_go_to_the_store_while_an_upload_hangs_and_leave_it_afterwards(caplog):
    world = Diskless()
    log, world.bucket.hung = world.partition().log, True

    world.produce("a=waits")
    world.clock.advance(UPLOAD_MS - 1)
    assert log.high_watermark == 0
    world.clock.advance(1)
    world.produce("b=does not")
    assert (log.high_watermark, log.placement.remote) == (2, 0)
    assert "diskless records go to the store" in caplog.text

    world.bucket.resume()
    world.write(100, 1)
    assert world.committed() == {0: "a", 1: "b", 2: ""}
