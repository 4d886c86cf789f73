"""What every store must do. To test another, add it to STORES."""

import random

import pytest

from broker.store.changes import Append, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim
from broker.store.interface import Seek, Span, StoreError
from broker.store.local import LocalStore
from broker.store.memory import MemoryStore
from tests.store.driver import EVERY_KEY, TINY, Subject, entry, fields
from tests.store.workload import RandomCommits


def memory(_directory=None):
    made = []

    def start(post):
        made[:] = made or [MemoryStore(post)]
        return made[0]

    return start


# Each is given an empty directory, and returns a function of `post` that opens the store.
STORES = {
    "memory": memory,
    "local": lambda directory: lambda post: LocalStore(directory, post),
    "local-tiny": lambda directory: lambda post: LocalStore(directory, post, geometry=TINY),
}


@pytest.fixture(params=STORES)
def subject(request, tmp_path):
    subject = Subject(STORES[request.param](tmp_path))
    yield subject
    subject.store.close()


@pytest.fixture
def shard(subject):
    return subject.open()


def appends(log, bases, data=b"x", count=1):
    return [Append(log, entry(base, data, count)) for base in bases]


def test_a_new_shard_is_empty(shard):
    assert shard.contents() == ({}, {}, [])
    assert shard.read(1) == []
    assert shard.raw.size(1) == 0
    assert shard.find(1, Seek.ARRIVAL, 0) == -1


def test_every_field_of_an_entry_survives_a_restart(subject, shard):
    stored = [
        Entry(0, 1, 0, 0, 0, -1, -1, b""),
        Entry(2**62, 2**31, 255, 255, 2**62, -(2**63), 2**63 - 1, bytes(range(256))),
    ]
    shard.commit(*(Append(2**62, each) for each in stored))

    assert fields(subject.restart().entries(2**62)) == fields(stored)


def test_a_read_starts_at_the_entry_that_holds_the_offset_or_the_next(shard):
    shard.commit(*appends(1, [0, 3, 10], count=3))

    assert [shard.read(1, offset)[0].base for offset in (0, 2, 3, 6, 12)] == [0, 0, 3, 10, 10]
    assert shard.read(1, 13) == []


def test_a_read_keeps_to_its_byte_limit_but_for_the_first_entry(shard):
    shard.commit(*appends(1, range(5), b"0123456789"))

    assert [len(shard.read(1, 0, limit)) for limit in (0, 9, 29, 30)] == [1, 1, 2, 3]


def test_trim_keeps_an_entry_that_straddles_the_new_start(shard):
    shard.commit(*appends(1, [0, 3, 6], b"abc", count=3), Trim(1, 4), Trim(1, 2))

    assert shard.bases(1) == [3, 6]
    assert shard.raw.logs() == {1: Span(4, 9, 6)}


def test_trim_past_the_end_raises_the_end_and_creates_the_log(subject, shard):
    shard.commit(*appends(1, [0]), Trim(1, 5), Trim(2, 7))

    assert subject.restart().raw.logs() == {1: Span(5, 5, 0), 2: Span(7, 7, 0)}


def test_drop_removes_only_whole_entries_and_keeps_the_span(subject, shard):
    shard.commit(*appends(1, [0, 2, 4, 6], count=2))
    shard.commit(Drop(1, 1, 5), Drop(1, 6, 99))

    assert shard.raw.size(1) == 2
    assert subject.restart().bases(1) == [0, 4]
    assert subject.open().raw.logs() == {1: Span(0, 8, 2)}


def test_replace_swaps_only_an_entry_with_the_same_offsets(shard):
    shard.commit(*appends(1, [0, 2, 4], b"old", count=2), Drop(1, 4, 6))

    shard.commit(*(Replace(1, entry(at, b"newer", n)) for at, n in [(0, 2), (2, 1), (4, 2)]))

    assert [each.data for each in shard.entries(1)] == [b"newer", b"old"]
    assert shard.raw.size(1) == 8


def test_a_deleted_log_is_not_brought_back_by_late_removals(subject, shard):
    shard.commit(*appends(1, [0]))
    shard.commit(DeleteLog(1), DeleteLog(9), Drop(1, 0, 1), Replace(1, entry(0)))

    assert shard.raw.size(1) == 0
    assert subject.restart().contents() == ({}, {}, [])


def test_a_commit_that_reuses_an_offset_is_refused_whole(subject, shard):
    shard.commit(*appends(1, [0], count=2))

    with pytest.raises(StoreError, match="log 1 ends at offset 2"):
        shard.commit(Put(b"k", b"v"), *appends(2, [0]), *appends(1, [1]))

    reopened = subject.open()
    assert reopened.raw.logs() == {1: Span(0, 2, 1)}
    assert reopened.raw.load(*EVERY_KEY) == []


def test_entries_that_share_data_are_removed_independently(subject, shard):
    body = b"b" * 5000
    shard.commit(*(Append(log, entry(0, body)) for log in (1, 2, 3)))
    shard.commit(Trim(1, 1), DeleteLog(2))

    assert subject.restart().read(3)[0].data == body


def test_find_by_time_copes_with_producer_times_that_go_back(shard):
    times = [(10, 50), (20, -5), (20, 70), (30, 60)]
    shard.commit(*(Append(1, entry(n, arrival=a, produced=p)) for n, (a, p) in enumerate(times)))

    assert [shard.find(1, Seek.ARRIVAL, time) for time in (0, 11, 30, 31)] == [0, 1, 3, -1]
    assert [shard.find(1, Seek.PRODUCED, time) for time in (-9, 55, 71)] == [0, 2, -1]
    assert shard.find(1, Seek.PRODUCED, 55, start=3) == 3


def test_find_by_size_counts_back_from_the_end(shard):
    shard.commit(*appends(1, range(4), b"0123456789"))

    assert [shard.find(1, Seek.SIZE, size) for size in (99, 40, 39, 10, 9)] == [0, 0, 1, 3, -1]


def test_keys_are_scanned_in_byte_order_within_a_range(shard):
    shard.commit(*(Put(key, key) for key in (b"b", b"\xfe", b"a\x00", b"", b"a", b"c")))

    assert [key for key, _ in shard.scan(*EVERY_KEY)] == [b"", b"a", b"a\x00", b"b", b"c", b"\xfe"]
    assert shard.scan(b"a", b"c", 2) == [(b"a", b"a"), (b"a\x00", b"a\x00")]
    assert shard.raw.load(b"b", b"c") == [(b"b", b"b")]


def test_the_changes_of_a_commit_apply_in_order(subject, shard):
    shard.commit(Put(b"a", b"1"), Put(b"b", b"1"), Put(b"c", b"1"), Put(b"d", b"1"))
    shard.commit(Erase(b"a", b"c"), Put(b"b", b""), Put(b"d", b"2"), Put(b"d", None))

    assert subject.restart().raw.load(*EVERY_KEY) == [(b"b", b""), (b"c", b"1")]


def test_a_large_entry_and_a_large_value_survive_a_restart(subject, shard):
    large = random.Random(1).randbytes(3_000_000)
    shard.commit(Append(1, entry(0, large)), Put(b"k", large))

    reopened = subject.restart()
    assert reopened.read(1)[0].data == large
    assert reopened.raw.load(*EVERY_KEY) == [(b"k", large)]


def test_shards_commit_at_once_and_stay_apart(subject):
    names = ["/", "", "a/../b", "caf\N{LATIN SMALL LETTER E WITH ACUTE}"]
    answers = []
    for name in names:
        changes = [Append(1, entry(0, name.encode())), Put(b"k", name.encode())]
        subject.store.open(name).commit(changes, answers.append)
    subject.loop.run_until(lambda: len(answers) == len(names))
    subject.restart()

    assert answers == [None] * len(names)
    for name in names:
        assert subject.open(name).read(1)[0].data == name.encode()
        assert subject.open(name).scan(*EVERY_KEY) == [(b"k", name.encode())]


def test_a_closed_shard_calls_back_no_more_and_its_commit_is_all_or_nothing(subject, shard):
    answers = []
    shard.raw.commit([*appends(1, [0]), Put(b"k", b"v")], answers.append)
    shard.raw.read(1, 0, 1, answers.append)
    shard.raw.close()

    reopened = subject.open()
    seen = reopened.contents()
    reopened.commit()

    assert answers == []
    assert len(seen[0]) == len(seen[2])
    assert reopened.contents() == seen


def test_usage_grows_with_what_is_stored(subject, shard):
    before = subject.store.usage()
    shard.commit(*appends(1, [0], bytes(100_000)))

    assert subject.store.usage().used >= before.used + 90_000
    assert not before.low


@pytest.mark.parametrize("seed", range(3))
def test_random_commits_leave_what_they_leave_in_memory(subject, shard, seed):
    chance = random.Random(seed)
    commits = RandomCommits(chance)
    model = Subject(memory()).open()
    for step in range(1, 301):
        changes = commits.commit()
        shard.commit(*changes)
        model.commit(*changes)
        log, offset = commits.log_and_offset()
        seek = (log, chance.choice(list(Seek)), chance.randrange(3 * step), offset)
        keys = (commits.key(), commits.key(), chance.randrange(1, 20))
        assert shard.find(*seek) == model.find(*seek)
        assert shard.scan(*keys) == model.scan(*keys)
        assert fields(shard.read(log, offset)[:1]) == fields(model.read(log, offset)[:1])
        assert shard.raw.size(log) == model.raw.size(log)
        if step % 100 == 0:
            shard = subject.restart()
            assert shard.contents() == model.contents()
