"""What a node does while PostgreSQL waits for a synchronous standby that is not there."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pika
import pytest

from broker.store.changes import Append, Put
from broker.store.cluster import CATALOGUE
from broker.store.interface import StoreError
from broker.store.postgres import shard as shard_module
from broker.store.postgres.statement import STATEMENT_CHANGES
from compat.cluster.postgres import query
from compat.cluster.test_nodes import connect, rest, try_connecting
from compat.waiting import eventually
from tests.store.driver import EVERY_KEY, entry

pytestmark = pytest.mark.extended

WAITING = """
SELECT pid FROM pg_stat_activity
WHERE wait_event = 'SyncRep' AND datname = current_database() AND query ILIKE $1
"""
BACKENDS = """
SELECT pid FROM pg_stat_activity WHERE application_name = 'triwire' AND datname = current_database()
"""


@contextmanager
def standby_missing(postgres, url):
    postgres.await_standbys("absent")
    try:
        eventually(lambda: query(url, WAITING, "%UPDATE triwire.nodes%"))
        yield
    finally:
        postgres.await_standbys("")


def interrupt(url, statement, how="pg_cancel_backend"):
    ((pid,),) = eventually(lambda: query(url, WAITING, statement))
    query(url, f"SELECT {how}($1)", pid)


@pytest.mark.parametrize(
    ("how", "changes"),
    [
        ("pg_cancel_backend", 1),
        ("pg_cancel_backend", STATEMENT_CHANGES + 1),
        ("pg_terminate_backend", 1),
    ],
)
def test_neither_a_commit_nor_a_reload_succeeds_if_its_wait_is_ended(
    start, postgres, url, database, how, changes
):
    query(url, f"ALTER DATABASE {database} SET client_min_messages = error")
    subject, answers = start(lease_ms=20_000), []
    shard = subject.open()

    with standby_missing(postgres, url):
        shard.raw.commit([Append(1, entry(n)) for n in range(changes)], answers.append)
        interrupt(url, "%commit%", how)
        subject.loop.run_until(lambda: answers)
        # The rows are visible now, and a producer's retry would be answered from them.
        assert query(url, "SELECT count(*) FROM triwire.entries")[0][0] == changes
        subject.store.open_soon("/", None, answers.append)
        interrupt(url, "%claim_shard%", how)
        subject.loop.run_until(lambda: len(answers) == 2)

    assert [type(each) for each in answers] == [StoreError, StoreError]
    assert how == "pg_terminate_backend" or "may not be replicated" in str(answers[0])


def test_a_publish_whose_wait_is_cancelled_is_not_confirmed(nodes, postgres, url):
    channel = connect(nodes.add("--lease-ms=20s")).channel()
    channel.confirm_delivery()
    channel.queue_declare("q", durable=True)
    durable = pika.BasicProperties(delivery_mode=2)

    with ThreadPoolExecutor(1) as pool, standby_missing(postgres, url):
        publish = pool.submit(channel.basic_publish, "", "q", b"m", durable)
        interrupt(url, "%commit%")
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="may not be replicated"):
            publish.result(30)


def test_another_nodes_unreplicated_change_to_the_catalogue_is_not_loaded(
    start, postgres, url, monkeypatch
):
    one, answers = start("one"), []
    writer, reader = one.open(CATALOGUE), start("two").open(CATALOGUE)
    assert reader.raw.load(*EVERY_KEY) == []

    with standby_missing(postgres, url), monkeypatch.context() as patch:
        writer.raw.commit([Put(b"ann", b"new")], answers.append)
        interrupt(url, "%commit%")
        one.loop.run_until(lambda: answers)
        patch.setattr(shard_module, "LOAD_SECONDS", 0.5)
        with pytest.raises(StoreError, match="did not answer in time"):
            reader.raw.load(*EVERY_KEY)

    assert reader.raw.load(*EVERY_KEY) == [(b"ann", b"new")]


def test_backends_do_not_pile_up_and_the_node_resumes_unaided(nodes, postgres, url):
    node, seen, most = nodes.add("--lease-ms=500"), set(), 0

    def reconnected_often():
        nonlocal most
        backends = {pid for (pid,) in query(url, BACKENDS)}
        most = max(most, len(backends))
        seen.update(backends)
        return len(seen) > 14

    with standby_missing(postgres, url):
        eventually(reconnected_often, 90)
        assert rest(node, "GET", "/readyz")[0] == 503
        with pytest.raises(pika.exceptions.AMQPConnectionError, match="its database"):
            connect(node)

    assert most <= 10
    assert "change synchronous_standby_names" in node.log()
    eventually(lambda: try_connecting(node)).close()
