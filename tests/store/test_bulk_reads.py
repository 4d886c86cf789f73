"""Bulk reads that wait at once share a pass over the disk, and each gets what it would alone."""

import gc
import random
import weakref
from array import array
from functools import partial

import pytest
from fastcrc.crc32 import iscsi as crc32c

from broker.settings import KB, MB
from broker.store.changes import Append, Trim
from broker.store.interface import BULK_BYTES, StoreError
from broker.store.local.geometry import Geometry
from broker.store.local.reader import MOST_TOGETHER
from tests.simulation.machine import SimulatedFile
from tests.store.driver import entry, fields
from tests.store.test_space import Bench

FILLER = 99


def read(shard, log, offset, done):
    shard.read(log, offset, BULK_BYTES, done)


def view(shard, log, offset, done, stop=2**62, max_bytes=BULK_BYTES, enough=2**62):
    shard.view(log, offset, stop, max_bytes, enough, done)


both_ways = pytest.mark.parametrize("ask", [read, view])


def read_together(bench, offsets, ask=read):
    """The page, or the error, for each log from its offset."""
    pages = {}
    for log, offset in offsets.items():
        ask(bench.shard.raw, log, offset, partial(pages.__setitem__, log))
    bench.clock.run()
    return pages


def interleaved(logs, count):
    bench = Bench()
    for offset in range(count):
        bench.shard.commit(*(Append(log, entry(offset, data(log, offset))) for log in logs))
    return bench


def data(log, offset):
    return b"log %d, offset %d;" % (log, offset) + bytes(KB)


@both_ways
@pytest.mark.parametrize("seed", range(5))
def test_each_log_reads_as_it_would_alone_after_cleaning(seed, ask):
    chance, bench = random.Random(seed), Bench()
    stored = {log: [] for log in range(1, MOST_TOGETHER + 5)}
    for turn in range(150):
        shared, changes = chance.randbytes(300), []
        for log in chance.sample(list(stored), 3):
            body = chance.choice((shared, b"", chance.randbytes(chance.randrange(2000))))
            stored[log].append(entry(len(stored[log]), body))
            changes.append(Append(log, stored[log][-1]))
        bench.shard.commit(*changes, Append(FILLER, entry(turn, bytes(12 * KB))))
    bench.shard.commit(Trim(FILLER, 100))
    bench.idle(31)
    assert any(name.endswith(".cold") for name in bench.files())

    starts = {log: chance.randint(0, len(entries)) for log, entries in stored.items()}
    found = {log: [] for log in stored}
    reading = dict(starts)
    while reading:
        pages = read_together(bench, reading, ask)
        reading = {log: page[-1].end for log, page in pages.items() if page}
        for log, page in pages.items():
            found[log] += page

    assert {log: fields(entries) for log, entries in found.items()} == {
        log: fields(entries[starts[log] :]) for log, entries in stored.items()
    }


def test_neighbours_are_read_once_for_all_of_them(monkeypatch):
    bench, lengths = interleaved(range(1, 5), 10), []

    def peek(file, position, length):
        lengths.append(length)
        return file.read(position, length)

    monkeypatch.setattr(SimulatedFile, "peek", peek)
    pages = read_together(bench, dict.fromkeys(range(1, 5), 0))

    assert ([len(page) for page in pages.values()], len(lengths)) == ([10] * 4, 1)


def test_a_lone_read_fills_its_page_with_small_entries_that_lie_between_large_ones():
    bench = Bench(geometry=Geometry())
    for offset in range(200):
        small, large = entry(offset, bytes(500)), entry(offset, bytes(12 * KB))
        bench.shard.commit(Append(1, small), Append(FILLER, large))

    assert len(read_together(bench, {1: 0})[1]) == 200


@both_ways
def test_a_small_read_does_not_wait_for_the_rest_of_a_shared_pass(monkeypatch, ask):
    bench, lengths, found = Bench(geometry=Geometry()), [], []
    for offset in range(8):
        bench.shard.commit(*(Append(log, entry(offset, bytes(MB // 4))) for log in range(1, 5)))
    bench.shard.commit(Append(FILLER, entry(0, b"small")))

    def peek(file, position, length):
        lengths.append(length)
        if len(lengths) == 1:
            bench.shard.raw.read(FILLER, 0, KB, found.extend)
        return file.read(position, length)

    monkeypatch.setattr(SimulatedFile, "peek", peek)
    pages = read_together(bench, dict.fromkeys(range(1, 5), 0), ask)

    assert [len(page) for page in pages.values()] == [8] * 4
    assert [each.data for each in found] == [b"small"]
    assert lengths.index(len(b"small")) == 1 < len(lengths) - 2


@both_ways
def test_damage_fails_only_the_read_that_starts_at_it(monkeypatch, ask):
    bench = interleaved((1, 2, 3), 5)

    def peek(file, position, length):
        found = file.read(position, length)
        return found.replace(b"log 1, offset 0", b"log ?, offset 0").replace(
            b"2, offset 3", b"?" * 11
        )

    monkeypatch.setattr(SimulatedFile, "peek", peek)
    pages = read_together(bench, {1: 0, 2: 0, 3: 0}, ask)

    assert isinstance(pages[1], StoreError)
    assert "(offsets 0 to 0) are damaged" in str(pages[1])
    assert [[each.data for each in pages[log]] for log in (2, 3)] == [
        [data(2, offset) for offset in range(3)],
        [data(3, offset) for offset in range(5)],
    ]


@pytest.mark.parametrize(
    ("limit", "bases"),
    [
        ({"enough": 1}, [2]),
        ({"enough": 3 * KB}, [2, 3, 4]),
        ({"max_bytes": 1}, [2]),
        ({"max_bytes": 3 * KB}, [2, 3]),
        ({"stop": 4}, [2, 3]),
        ({"stop": 2}, []),
    ],
)
def test_a_view_ends_at_the_first_of_its_limits(limit, bases):
    page = read_together(interleaved((1, 2), 9), {1: 2}, partial(view, **limit))[1]

    assert [(each.base, each.data, each.checksum) for each in page] == [
        (base, data(1, base), crc32c(data(1, base))) for base in bases
    ]


def test_a_view_keeps_no_wide_gaps_in_memory():
    bench = interleaved(range(1, 5), 10)
    (alone,) = read_together(bench, {1: 0}, view).values()
    together = read_together(bench, dict.fromkeys(range(1, 5), 0), view)

    assert {type(each.data) for each in alone} == {bytes}
    assert {type(each.data) for page in together.values() for each in page} == {memoryview}


@pytest.mark.parametrize("damaged", [0, 3])
def test_damage_keeps_no_buffer_until_garbage_is_collected(monkeypatch, damaged):
    bench, buffers = interleaved((1,), 5), weakref.WeakValueDictionary()

    def damaging(file, position, length):
        found = file.read(position, length).replace(b"offset %d" % damaged, b"offset ?")
        buffers[position] = buffer = array("B", found)
        return memoryview(buffer)

    monkeypatch.setattr(SimulatedFile, "view", damaging)
    gc.disable()
    try:
        failed = isinstance(read_together(bench, {1: 0}, view)[1], StoreError)
        assert (failed, len(buffers)) == (not damaged, 0)
    finally:
        gc.enable()
