"""Garbage in cycles is freed, however old, and a look for it seldom covers the whole heap."""

import gc
import sys
import weakref

import pytest

from tests.core.fake_clock import FakeClock
from tests.core.world import World
from triwire._server import collector
from triwire._server.collector import COLLECT_MS, THAW_MS, TICK_MS, Collector, blocks_in_use


class Knot:
    def __init__(self):
        self.itself = self


class Heap:
    def __init__(self):
        self.clock, self.in_use = FakeClock(), 0
        Collector(self.clock, lambda: self.in_use)

    def frozen_garbage(self):
        knot, ballast = Knot(), [[] for _ in range(collector.SURVIVORS)]
        self.clock.advance(TICK_MS)
        assert ballast
        return weakref.ref(knot)


@pytest.fixture
def heap():
    yield Heap()
    gc.unfreeze()
    gc.enable()


def test_garbage_is_freed_after_a_while_even_if_it_has_outlived_looks(heap):
    knot = Knot()
    heap.clock.advance(3 * COLLECT_MS)
    knot = weakref.ref(knot)

    heap.clock.advance(COLLECT_MS - TICK_MS)
    assert knot() is not None
    heap.clock.advance(TICK_MS)
    assert knot() is None


def test_much_garbage_is_freed_at_once(heap):
    knots = [weakref.ref(Knot()) for _ in range(collector.NEW_OBJECTS // 2)]

    heap.clock.advance(TICK_MS)

    assert not any(knot() for knot in knots)


@pytest.mark.parametrize("count", [collector.SURVIVORS, 2 * collector.BURST_OBJECTS])
def test_many_objects_that_last_are_left_out_of_later_looks(heap, count):
    lasting = [[] for _ in range(count)]

    heap.clock.advance(TICK_MS)

    assert len(gc.get_objects()) < collector.NEW_OBJECTS <= len(lasting)


def test_the_frozen_are_looked_through_only_once_growth_is_unexplained(heap):
    knot = heap.frozen_garbage()
    growth = [object() for _ in range(2 * max(collector.LEAST_BLOCKS, sys.getallocatedblocks()))]

    heap.in_use = len(growth)
    heap.clock.advance(THAW_MS)
    assert knot() is not None
    heap.in_use = 0
    heap.clock.advance(THAW_MS)
    assert knot() is None


def test_queues_and_their_messages_explain_the_memory_that_they_take():
    world = World()

    def unexplained():
        gc.collect()
        return sys.getallocatedblocks() - blocks_in_use(world.node)

    before = unexplained()
    for number in range(300):
        world.queue(f"q{number}")
        world.publish(*"abc", key=f"q{number}")

    assert unexplained() <= before
