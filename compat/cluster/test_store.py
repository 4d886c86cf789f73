"""The stores' contract suite on PostgreSQL, and what only a shared store has to do."""

import socket

import pytest

from broker.store.changes import Append, Put, Trim
from broker.store.interface import StoreError
from broker.store.postgres.store import PostgresStore
from broker.store.roster import CATALOGUE
from compat.cluster.postgres import query
from compat.waiting import eventually
from tests.store.driver import EVERY_KEY, Subject, entry
from tests.store.test_contract import *  # noqa: F403

pytestmark = pytest.mark.extended


@pytest.fixture
def url(postgres, database):
    return postgres.url_of(database)


@pytest.fixture
def start(url):
    subjects = []

    def open_store(post, name, url):
        store = PostgresStore(url, post, name, 5000)
        store.started()
        return store

    def start(name="one", url=url):
        subjects.append(Subject(lambda post: open_store(post, name, url)))
        return subjects[-1]

    yield start
    for each in subjects:
        each.store.close()


@pytest.fixture
def subject(start):
    return start()


def test_a_held_shard_is_refused_and_a_lapsed_owner_is_fenced(start, url):
    first, second = start("one"), start("two")
    old = first.open()
    with pytest.raises(StoreError, match="node one holds"):
        second.open()
    query(url, "UPDATE triwire.nodes SET life = 0, lease_until = now() WHERE name = 'one'")
    new = second.open()
    with pytest.raises(StoreError, match="taken the shard over"):
        old.commit(Put(b"k", b"late"))
    assert (new.raw.epoch, new.scan(*EVERY_KEY)) == (old.raw.epoch + 1, [])


def test_a_node_does_not_write_over_a_catalogue_record_that_it_has_not_seen(start):
    first, second = start("one").open(CATALOGUE), start("two").open(CATALOGUE)
    first.commit(Put(b"ann", b"old"), Put(b"closed", b"1"))
    second.commit(Put(b"bob", b"his"), Put(b"closed", b"1"))
    second.raw.load(*EVERY_KEY)
    first.commit(Put(b"ann", None))
    with pytest.raises(StoreError, match="try again"):
        second.commit(Put(b"ann", b"old, with a new key"))
    assert second.raw.load(*EVERY_KEY) == [(b"bob", b"his"), (b"closed", b"1")]
    second.commit(Put(b"ann", b"new"))


def test_a_silent_host_does_not_hide_the_next_one(start, postgres, database):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = postgres.url_of(database, silent.getsockname()[1], postgres.port)
        shard = start(url=url.replace("postgresql:", "postgres:")).open()
        shard.commit(Put(b"k", b"v"))
        assert shard.scan(*EVERY_KEY) == [(b"k", b"v")]


@pytest.mark.parametrize("password", ["hunter", "hunter/2", "hunter#2", "hunter?2", "a@hunter"])
def test_a_failure_to_connect_is_one_line_without_the_password(start, postgres, password):
    url = postgres.url_of("absent").replace("@", f":{password}@")
    with pytest.raises(StoreError, match=r'percent-encode|"absent" does not exist') as refusal:
        start(url=url)
    assert "hunter" not in str(refusal.value) and "\n" not in str(refusal.value)


def test_keys_longer_than_an_index_row_keep_their_order(subject):
    shard = subject.open()
    keys = [b"k" * 5000 + bytes([last]) for last in range(20)]
    shard.commit(*[Put(key, b"v") for key in reversed(keys)], Put(keys[3], None))
    assert [key for key, _ in shard.scan(keys[1], keys[6], 3)] == [keys[1], keys[2], keys[4]]


def test_loading_many_small_ranges_gives_what_scanning_does(subject):
    puts = [Put(b"%05d" % n, b"v" * (20_000 if n % 700 == 0 else 1)) for n in range(2500)]
    subject.open().commit(*puts)
    shard = subject.restart()
    loaded = [shard.raw.load(b"%04d" % n, b"%04d" % (n + 1)) for n in range(260)]
    assert sum(loaded, []) == shard.scan(*EVERY_KEY)  # noqa: RUF017


def test_trimming_gives_the_space_back(subject, url):
    shard = subject.open()
    size = "SELECT pg_total_relation_size('triwire.entries')"
    shard.commit(*[Append(1, entry(base, b"x" * 100_000)) for base in range(100)])
    assert query(url, size)[0][0] > 10_000_000
    shard.commit(Trim(1, 100))
    eventually(lambda: query(url, "VACUUM triwire.entries") or query(url, size)[0][0] < 1_000_000)


def test_a_later_format_is_refused(start, url):
    start()
    query(url, "UPDATE triwire.format SET version = 3")
    with pytest.raises(StoreError, match=r"format 3.*upgrade"):
        start("two")
