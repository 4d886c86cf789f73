"""What the local store does with disk space and memory, on a simulated disk."""

import errno
import random
from dataclasses import replace

import pytest

from broker.settings.declaration import KB, MB
from broker.store.changes import Append, Put, Trim
from broker.store.interface import StoreError
from broker.store.local import LocalStore
from broker.store.local.geometry import Geometry
from broker.store.settings import StoreSettings
from tests.simulation.disk import Disk
from tests.simulation.machine import Machine, SimulatedFile, Sync
from tests.simulation.worlds import DiskWorld
from tests.store.driver import EVERY_KEY, Blocking, entry

SEGMENT = 64 * KB
SMALL = Geometry(segment=SEGMENT, padding=4 * KB, replay=16 * KB)


class Bench:
    """A local store whose threads run only when a call waits for them."""

    def __init__(self, disk=None, geometry=SMALL, **settings):
        self.disk = disk or Disk()
        self.machine = Machine(self.disk, random.Random(1))
        self.clock = self.machine.clock
        settings = StoreSettings(**{"min_free_disk": 0} | settings)
        self.store = LocalStore(self.machine, self.clock.soon, settings, geometry)
        self.shard = Blocking(self, self.store.open("/"))

    def call(self, method, *arguments):
        results = []
        method(*arguments, results.append)
        self.clock.run()
        if isinstance(results[0], StoreError):
            raise results[0]
        return results[0]

    def idle(self, seconds):
        for _ in range(seconds):
            self.clock.advance(1000)
            self.clock.run()

    def fill(self):
        """Append to log 1 until publishers should stop, and return the log's end."""
        end = self.shard.raw.logs()[1].end if self.shard.raw.logs() else 0
        while not self.store.usage().low:
            self.shard.commit(Append(1, entry(end, bytes(5000))))
            end += 1
            self.idle(end % 10 == 0)
        return end

    def files(self, directory="segments"):
        return self.machine.listing(directory)


def test_fast_queue_traffic_in_a_slow_topic_settles_under_twice_the_live_data():
    bench = Bench()
    for offset in range(2000):
        queued = Append(2, entry(offset, bytes(4000)))
        bench.shard.commit(Append(1, entry(offset, b"%300d" % offset)), queued, Trim(2, offset))
    bench.idle(31)

    assert bench.disk.used() < 2 * 2000 * 300 + 4 * SEGMENT
    assert [int(each.data) for each in bench.shard.entries(1)] == list(range(2000))


def test_a_backlog_that_is_read_in_order_is_freed_without_copying():
    bench = Bench()
    for offset in range(300):
        bench.shard.commit(Append(1, entry(offset, bytes(4000))))
    for offset in range(0, 301, 5):
        bench.shard.commit(Trim(1, offset))
        bench.idle(30)

    assert len(bench.files()) == 1
    assert bench.machine.tally[Sync.COLD] == 0


def test_a_body_sent_to_many_logs_is_stored_once_also_after_cleaning():
    bench = Bench()
    for offset in range(20):
        body = b"%10000d" % offset
        shared = [Append(log, entry(offset, body)) for log in range(1, 51)]
        bench.shard.commit(*shared, Append(99, entry(offset, bytes(50_000))), Trim(99, offset + 1))
    bench.idle(31)

    assert bench.machine.tally[Sync.COLD] > 0
    assert sum(bench.files().values()) < 20 * 10_000 + 4 * SEGMENT
    assert [int(each.data) for each in bench.shard.entries(50)] == list(range(20))


def test_commits_of_several_shards_share_one_write():
    bench = Bench()
    shards = [bench.store.open(name) for name in "abc"]
    before, answers = bench.machine.tally[Sync.COMMIT], []

    for shard in shards:
        shard.commit([Put(b"k", b"v")], answers.append)
    bench.clock.run()

    assert answers == [None] * 3
    assert bench.machine.tally[Sync.COMMIT] == before + 1


def test_slow_logs_do_not_gain_an_index_block_at_every_checkpoint():
    bench = Bench(geometry=replace(SMALL, segment=MB, replay=1))
    for offset in range(200):
        bench.shard.commit(*(Append(log, entry(offset)) for log in range(10)), Put(b"k", b"v"))

    assert bench.machine.tally[Sync.INDEX] >= 200
    assert len(bench.disk.directories["."].entries["index.sqlite"].cached) < 60


def test_keys_that_are_deleted_in_order_give_their_space_back():
    bench = Bench()
    keys = [b"due/%08d" % number for number in range(20_000)]
    for some in (random.Random(1).sample(keys, len(keys))[at::20] for at in range(20)):
        bench.shard.commit(*(Put(key, b"value") for key in some))
    scanned = []
    while page := bench.shard.scan(*EVERY_KEY, 1000):
        scanned += [key for key, _ in page]
        bench.shard.commit(*(Put(key, None) for key, _ in page))
    bench.store.close()

    assert scanned == keys
    assert bench.files(".")["index.sqlite"] < 20 * KB


@pytest.mark.parametrize(
    ("capacity", "settings"),
    [
        (2 * MB, {"min_free_disk": MB}),
        (MB + 40 * KB, {"min_free_disk": MB}),
        (1 << 40, {"max_disk": MB}),
        (MB, {}),
        (MB, {"min_free_disk": StoreSettings.min_free_disk}),
    ],
    ids=["free space", "less than a segment", "cap", "no margin asked for", "a small disk"],
)
def test_a_full_store_says_so_takes_acknowledgements_and_resumes_unaided(capacity, settings):
    bench = Bench(Disk(capacity), **settings)
    for _ in range(3):
        end = bench.fill()
        assert end and bench.disk.used() <= MB + SEGMENT + 16 * KB

        bench.shard.commit(Trim(1, end))
        bench.idle(3)

        assert not bench.store.usage().low


def test_the_reserve_lets_acknowledgements_through_when_others_fill_the_disk():
    bench = Bench(Disk(2 * MB), min_free_disk=MB)
    end = bench.fill()
    bench.disk.capacity = bench.disk.used()
    bench.idle(1)

    bench.shard.commit(Trim(1, end), Put(b"progress", bytes(8 * KB)))
    bench.idle(3)

    assert bench.disk.used() < 3 * SEGMENT


def test_the_reserve_is_given_up_to_start_on_a_disk_that_others_have_filled():
    bench = Bench(Disk(2 * MB), min_free_disk=MB)
    bench.fill()
    bench.store.close()
    bench.disk.capacity = bench.disk.used()

    assert Bench(bench.disk).machine.free() >= SEGMENT


def test_a_small_directory_has_a_reserve_to_start_with_on_a_full_disk():
    bench = Bench()
    bench.shard.commit(Append(1, entry(0)))
    bench.store.close()
    bench.disk.capacity = bench.disk.used()

    Bench(bench.disk).shard.commit(Put(b"progress", bytes(30 * KB)))


def test_the_zeros_ahead_of_a_frame_do_not_fail_one_that_fits():
    bench = Bench(Disk(4 * KB))

    bench.shard.commit(Put(b"k", bytes(2 * KB)))

    assert bench.shard.scan(*EVERY_KEY) == [(b"k", bytes(2 * KB))]


@pytest.mark.parametrize("code", [errno.EDQUOT, errno.EFBIG], ids=errno.errorcode.get)
def test_a_limit_that_free_space_does_not_show_counts_as_a_full_disk(monkeypatch, code):
    bench, write = Bench(), SimulatedFile.write

    def limited(file, position, data):
        growth = position + len(data) - file._inode.size
        if code == errno.EDQUOT and growth > 0 and bench.disk.used() + growth > 120 * KB:
            raise OSError(code, "Disk quota exceeded")
        if code == errno.EFBIG and position + len(data) > 20 * KB:
            raise OSError(code, "File too large")
        write(file, position, data)

    with monkeypatch.context() as limits:
        limits.setattr(SimulatedFile, "write", limited)
        with pytest.raises(StoreError, match="cannot write"):
            bench.fill()
        bench.idle(3)
        usage = bench.store.usage()
        assert (usage.low, usage.dire, usage.stuck) == (True, True, code == errno.EFBIG)
        bench.shard.commit(Put(b"progress", bytes(8 * KB)))
    bench.idle(1)

    assert not bench.store.usage().low


def test_a_write_to_a_full_disk_fails_the_commit_and_later_ones_succeed():
    bench = Bench(Disk(50 * KB))
    bench.shard.commit(Append(1, entry(0, b"before")))

    with pytest.raises(StoreError, match=r"cannot write to .*segments: No space left on device"):
        bench.shard.commit(Append(1, entry(1, bytes(60 * KB))))
    bench.shard.commit(Append(1, entry(1, b"after")))

    bench.disk.cut_power(random.Random(1))
    assert [each.data for each in Bench(bench.disk).shard.entries(1)] == [b"before", b"after"]


def test_a_store_starts_on_a_full_disk_and_keeps_its_data():
    bench = Bench()
    bench.shard.commit(Append(1, entry(0, b"kept")))
    bench.disk.capacity = 0

    restarted = Bench(bench.disk, min_free_disk=MB)
    restarted.idle(3)

    assert restarted.store.usage().low
    assert restarted.shard.read(1)[0].data == b"kept"


def test_commits_and_reads_go_on_while_a_checkpoint_waits_for_a_slow_disk():
    bench = Bench()
    index = bench.disk.directories["."].entries["index.sqlite"]
    bench.shard.commit(Append(1, entry(0)))
    served, finish = [], index.sync

    def slow_sync():
        index.sync = finish
        bench.shard.commit(Append(1, entry(1)))
        served.extend(bench.shard.bases(1))
        finish()

    index.sync = slow_sync
    bench.idle(30)

    assert served == [0, 1]


def test_commits_that_outrun_a_slow_checkpoint_wait_for_the_next():
    bench = Bench(geometry=replace(SMALL, backlog=32 * KB))
    index = bench.disk.directories["."].entries["index.sqlite"]
    bench.shard.commit(Append(1, entry(0)))
    answers, meanwhile, finish = [], [], index.sync

    def slow_sync():
        index.sync = finish
        for number in range(10):
            bench.shard.raw.commit([Put(b"%d" % number, bytes(10 * KB))], answers.append)
            bench.clock.run()
        meanwhile.extend(answers)
        finish()

    index.sync = slow_sync
    bench.idle(30)

    assert (meanwhile, answers) == ([None] * 4, [None] * 10)


def test_a_flood_is_refused_before_it_crosses_the_margin_of_a_small_disk():
    world = DiskWorld(store_settings=StoreSettings(max_disk=16 * MB))
    world.queue("q", ["jobs"])

    for _ in range(200):  # 100 MB a second
        world.broadcast("jobs", "x" * (100 * KB))
        world.wait(1)

    assert world.node.disk_low
    assert world.disk.used() < 17 * MB


def test_eviction_lets_no_publisher_on_to_a_disk_that_others_have_filled():
    world = DiskWorld(disk_full="evict")
    world.topic()
    world.broadcast("t", "old")
    world.disk.capacity = world.disk.used()
    world.store._disk.measure()

    world.node.review()

    assert world.node.disk_low


def test_zeros_ahead_start_small_again_after_a_large_frame():
    bench = Bench(geometry=Geometry())

    def zeros_after(size):
        end = bench.shard.raw.logs()[1].end if bench.shard.raw.logs() else 0
        bench.shard.commit(Append(1, entry(end, b"x" * size)))
        return sum(bench.files().values()) - bench.shard.raw.size(1)

    zeros_after(2 * MB)
    assert zeros_after(100) < 20 * KB
    assert max(zeros_after(30 * KB) for _ in range(40)) > 400 * KB
