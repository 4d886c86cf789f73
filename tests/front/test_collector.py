"""Garbage in cycles is freed, however old, and a large heap is seldom looked through."""

import gc
import sys
import weakref

import pytest

from tests.core.fake_clock import FakeClock
from triwire._server.collector import FEW_BLOCKS, LOOK_MS, REST_MS, SMALL_BLOCKS, Collector


class Knot:
    def __init__(self):
        self.itself = self


@pytest.fixture
def clock():
    thresholds, clock = gc.get_threshold(), FakeClock()
    Collector(clock)
    yield clock
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def old_garbage():
    knot = Knot()
    gc.collect(1)
    return weakref.ref(knot)


def test_a_small_heap_is_collected_once_it_has_grown_or_after_a_rest(clock):
    knot, ballast = old_garbage(), [object() for _ in range(5 * FEW_BLOCKS)]

    clock.advance(LOOK_MS)
    assert knot() is None
    knot = old_garbage()
    clock.advance(REST_MS - LOOK_MS)
    assert knot() is not None
    clock.advance(LOOK_MS)
    assert knot() is None and ballast


def test_a_large_heap_is_collected_after_a_rest_if_it_has_grown(clock):
    ballast = [object() for _ in range(sys.getallocatedblocks() // 2 + SMALL_BLOCKS)]
    knot = old_garbage()

    clock.advance(REST_MS - LOOK_MS)
    assert knot() is not None
    clock.advance(LOOK_MS)
    assert knot() is None
    knot = old_garbage()
    clock.advance(2 * REST_MS)
    assert knot() is not None and ballast
