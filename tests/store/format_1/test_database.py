"""A database of format 1 that holds every kind of state, as a killed node left it.

Every later version has to pass the directory's tests on this dump too.
"""

import asyncpg
import pytest

from broker.store.interface import StoreError
from broker.store.postgres.store import PostgresStore
from compat.cluster.postgres import Postgres, query
from compat.launched import Launched
from tests.store.driver import EVERY_KEY, Subject, fields
from tests.store.format_1.clients import FLAGS
from tests.store.format_1.make_database import restore
from tests.store.format_1.test_opening import (  # noqa: F401
    KINDS,
    test_a_user_logs_in_to_her_namespace,
    test_an_mqtt_session_gets_what_waited_for_it,
    test_kafka_reads_what_was_committed_and_compacted,
    test_queues_keep_priorities_progress_delays_and_dead_letters,
    test_retained_messages_stay_and_the_will_is_published,
    test_shared_groups_and_a_queue_that_fell_behind_go_on_from_their_places,
)

pytestmark = pytest.mark.extended

ENTRIES = """
SELECT arrival, base, stop - base, data, encoding, flags, produced, producer FROM triwire.entries
WHERE shard = $1 ORDER BY log, stop
"""
KEYS = "SELECT key, value FROM triwire.keys WHERE shard = $1 ORDER BY key"
LOGS = "SELECT log, start, stop, size FROM triwire.logs WHERE shard = $1"
RENEW = "UPDATE triwire.nodes SET lease_until = now() + interval '1 hour' WHERE name = 'first'"
# What a node of format 1 needs in order to serve anything.
OLD_STATEMENTS = [
    RENEW,
    "INSERT INTO triwire.nodes (name, life, card, renewed_at, lease_until)"
    " VALUES ('second', 2, '', now(), now())",
    "SELECT FROM triwire.claim('catalogue', NULL)",
    "SELECT FROM triwire.commit(1, 0, '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}')",
    "SELECT data FROM triwire.entries",
    "SELECT value FROM triwire.keys",
]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def restored(postgres):
    url = postgres.url_of(postgres.new_database())
    restore(url)
    query(url, "UPDATE triwire.nodes SET lease_until = now()")
    return url


@pytest.fixture(scope="module")
def opened(postgres, tmp_path_factory):
    flags = (*FLAGS, f"--store={restored(postgres)}")
    with Launched(tmp_path_factory.mktemp("format-1"), flags) as server:
        yield server


def test_every_entry_and_every_kind_of_key_reads_as_it_was_stored(postgres, request):
    url = restored(postgres)
    before = {
        name: [list(map(tuple, query(url, each, id))) for each in (LOGS, ENTRIES, KEYS)]
        for id, name in query(url, "SELECT id, name FROM triwire.shards")
    }
    subject = Subject(lambda post: PostgresStore(url, post, "new", 5000))
    request.addfinalizer(subject.store.close)

    for name, (logs, entries, pairs) in before.items():
        shard = subject.open(name)
        assert shard.raw.logs() == {log: tuple(span) for log, *span in logs}
        assert [e for log, *_ in sorted(logs) for e in fields(shard.entries(log))] == entries
        assert shard.scan(*EVERY_KEY) == pairs
    kinds = {key.partition(b"/")[0].decode() for *_, pairs in before.values() for key, _ in pairs}
    assert kinds == set(KINDS.split())


def test_a_node_of_format_1_that_still_runs_is_shut_out_and_keeps_its_lease(postgres, request):
    url = restored(postgres)
    for statement in OLD_STATEMENTS:
        query(url, statement)
    query(url, "DELETE FROM triwire.nodes WHERE name = 'second'")
    with pytest.raises(StoreError, match="already holds a cluster, in which 'first' runs"):
        PostgresStore(url, print, "migrate", 5000, serving=False)

    store = PostgresStore(url, print, "new", 5000)
    request.addfinalizer(store.close)

    assert query(url, "SELECT version FROM triwire.format")[0][0] > 1
    for statement in OLD_STATEMENTS:
        with pytest.raises(asyncpg.PostgresError, match=r"upgrade Triwire|does not exist"):
            query(url, statement)
    with pytest.raises(StoreError, match="node first holds"):
        store.open("default")
