"""The core and the local store together, on a disk that fills."""

import pytest

from broker.routing.destination import REFUSED
from broker.settings.declaration import KB, MB
from broker.store.settings import StoreSettings
from tests.simulation.worlds import DiskWorld

BODY = "x" * (10 * KB)
CAP = 2 * MB


class CappedWorld(DiskWorld):
    geometry = None

    def __init__(self, **settings):
        super().__init__(store_settings=StoreSettings(max_disk=CAP), **settings)

    def send(self, subject):
        """Publish 40 KB a second, and say whether the message was taken."""
        [outcome] = self.broadcast(subject, BODY)
        self.wait(250)
        assert self.disk.used() <= CAP
        return not outcome & REFUSED

    def fill(self, subject):
        return next(count for count in range(1000) if not self.send(subject))


def test_a_full_disk_refuses_publishers_lets_consumers_drain_and_resumes_unaided():
    world = CappedWorld()
    world.queue("q", ["jobs"])

    taken = world.fill("jobs")
    assert taken * len(BODY) > CAP / 2
    assert len(world.drain()) == taken
    for _ in range(3):
        world.wait(1000)

    assert world.send("jobs")


def test_eviction_takes_the_oldest_topic_data_and_spares_queues():
    world = CappedWorld(disk_full="evict")
    world.queue()
    world.publish("queued")
    old, new = world.topic("old").partitions[0].log, world.topic("new").partitions[0].log

    taken = [world.send("old") for _ in range(50)] + [world.send("new") for _ in range(250)]

    assert taken.count(False) < len(taken) / 10
    assert old.size == 0
    assert new.size > CAP / 2
    assert world.drain() == ["queued"]


@pytest.mark.parametrize("obstacle", ["backup", "failing checkpoints"])
def test_nothing_more_is_evicted_while_it_would_free_no_space(obstacle):
    world = CappedWorld(disk_full="evict")
    log = world.topic().partitions[0].log
    for _ in range(100):
        world.send("t")

    if obstacle == "backup":
        world.machine.locked.add("segments")
    else:
        world.disk.directories["."].entries["index.sqlite"].change = fail
    world.fill("t")
    for _ in range(120):
        world.wait(1000)

    assert log.size > CAP / 2


def test_segments_that_a_backup_kept_are_removed_when_it_ends():
    world = CappedWorld()
    world.queue("q", ["jobs"])
    world.fill("jobs")
    world.machine.locked.add("segments")
    world.drain()
    for _ in range(3):
        world.wait(1000)
    assert not world.send("jobs")

    world.machine.locked.clear()
    for _ in range(2):
        world.wait(1000)

    assert world.send("jobs")


def fail(*_):
    raise OSError("disk I/O error")
