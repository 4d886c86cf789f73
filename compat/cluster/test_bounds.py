"""A body is stored, sent and fetched once, and no statement grows with the work to be done."""

import random
from contextlib import closing

import pytest
from kafka import KafkaProducer

from broker.store.changes import Append, DeleteLog, Drop, Erase, Put, Replace, Trim
from broker.store.interface import Seek, Span, StoreError
from broker.store.local import LocalStore
from broker.store.postgres import bodies, reader, statement, writer
from broker.store.postgres.connection import Connection
from broker.store.postgres.functions import DELETE_ROWS, WALK_ROWS
from broker.store.postgres.store import PostgresStore
from broker.store.transfer import Transfer
from compat.cluster.postgres import query
from compat.cluster.wire import Wire
from compat.mesh.clients import PATIENCE, Amqp, Kafka
from compat.waiting import eventually
from tests.store import test_contract
from tests.store.driver import EVERY_KEY, entry

pytestmark = pytest.mark.extended

MB = 1024 * 1024
MANY = 2 * WALK_ROWS + 7
MISCOUNTED_BODIES = """
WITH uses AS (SELECT body FROM triwire.entries UNION ALL SELECT body FROM triwire.keys)
SELECT * FROM triwire.bodies
FULL JOIN (SELECT body AS id, count(*) FROM uses WHERE body > 0 GROUP BY body) used USING (id)
FULL JOIN (SELECT DISTINCT body AS id, true AS stored FROM triwire.chunks) stored USING (id)
WHERE (users = count AND stored) IS NOT TRUE
"""


@pytest.fixture
def wire(postgres):
    with closing(Wire(postgres.port)) as wire:
        yield wire


@pytest.fixture
def subject(wire, start, postgres, database):
    return start(url=postgres.url_of(database, wire.port))


@pytest.fixture
def shard(subject):
    return subject.open()


@pytest.fixture
def statements(monkeypatch):
    """The text of each statement that is sent from now on, but for the lease's."""
    sent, fetch = [], Connection.fetch

    def noting(self, text, *arguments):
        if "triwire.nodes" not in text:
            sent.append(text)
        return fetch(self, text, *arguments)

    monkeypatch.setattr(Connection, "fetch", noting)
    return sent


def rows(url, table):
    return query(url, f"SELECT count(*) FROM triwire.{table}")[0][0]


def body_bytes(url):
    return query(url, "SELECT coalesce(sum(length(data)), 0) FROM triwire.chunks")[0][0]


def fill(shard, log=1):
    shard.commit(*(Append(log, entry(n, b"0123456789", arrival=n)) for n in range(MANY)))


def test_an_ordinary_commit_is_one_statement(shard, statements):
    shard.commit(*(Append(1, entry(n, bytes([n]) * 100_000)) for n in range(30)))
    statements.clear()

    shard.commit(
        Append(1, entry(30)), Trim(1, 9), Drop(1, 12, 14), Erase(b"a", b"b"), Put(b"k", b"")
    )

    assert statements == [writer.COMMIT]


def test_a_body_is_sent_and_stored_once_for_many_logs_keys_and_commits(shard, wire, url):
    body, logs = random.Random(0).randbytes(9 * MB), range(3000)
    shard.commit(Append(9999, entry(0, body)))
    shard.commit(*(Append(log, entry(0, body)) for log in logs))
    shard.commit(Put(b"a", body), Put(b"b", body))

    assert (body_bytes(url), shard.raw.size(7)) == (len(body), len(body))
    assert wire.sent < len(body) + MB
    shard.commit(*(Trim(log, 1) for log in logs), DeleteLog(9999), Put(b"a", b"small"))
    assert shard.scan(*EVERY_KEY) == [(b"a", b"small"), (b"b", body)]
    shard.commit(Erase(b"b", b"c"))
    eventually(lambda: not rows(url, "bodies") and not rows(url, "chunks"))


def test_readers_of_a_shared_body_get_one_object_from_one_fetch(subject, shard, wire):
    body, pages = random.Random(0).randbytes(4 * MB), []
    shard.commit(*(Append(log, entry(0, body)) for log in range(50)))
    shard = subject.restart()

    for log in range(49):
        shard.raw.read(log, 0, 1, pages.append)
    subject.loop.run_until(lambda: len(pages) == 49)
    pages.append(shard.read(49))

    assert pages[0][0].data == body
    assert len({id(page[0].data) for page in pages}) == 1
    assert wire.received < len(body) + MB


def test_a_body_that_was_freed_is_stored_again_when_it_comes_back(subject, shard, url):
    body = b"b" * 300
    shard.commit(Append(1, entry(0, body)), Append(2, entry(0, body)))
    shard.commit(Trim(1, 1), Replace(2, entry(0, b"other")))
    assert body_bytes(url) == 0

    shard.commit(Append(1, entry(1, body)), Append(2, entry(1, body)))

    assert (subject.restart().read(1)[0].data, body_bytes(url)) == (body, 300)


def test_a_large_record_for_many_queues_is_delivered_and_stored_once(nodes, url):
    node, body = nodes.add(), random.Random(0).randbytes(9_000_000)
    with Kafka(node) as kafka, Amqp(node) as amqp:
        kafka.create("big")
        queues = [amqp.bind("amq.topic", "big") for _ in range(120)]
        producer = kafka.connect(KafkaProducer, max_request_size=2 * len(body))

        producer.send("big", body).get(PATIENCE)

        for queue in queues[0], queues[-1]:
            assert next(amqp.read(queue)).body == body
    assert len(body) < body_bytes(url) < 2 * len(body) + MB  # in the topic, and for the queues


def test_a_migration_stores_once_what_the_directory_had_shared(url, tmp_path):
    transfer, bodies = Transfer(), [b"a" * 20_000, b"b" * 5 * MB]
    with (
        closing(LocalStore(tmp_path / "data", transfer.post)) as source,
        closing(PostgresStore(url, transfer.post, "migrate", 5000)) as target,
    ):
        old = source.open("/")
        transfer.commit(old, [Append(log, entry(0, bodies[log // 4])) for log in range(8)])
        transfer.copy(old, target.open("/"))

    assert (body_bytes(url), rows(url, "entries")) == (sum(map(len, bodies)), 8)


def test_a_commit_of_many_statements_is_all_or_nothing(subject, shard, url):
    query(url, f"ALTER TABLE triwire.entries ADD CHECK (base < {MANY - 1})")

    with pytest.raises(StoreError, match="check constraint"):
        fill(shard)

    assert subject.open().contents() == ({}, {}, [])


def test_a_large_removal_takes_effect_at_once_and_is_finished_after_a_crash(
    subject, shard, url, monkeypatch
):
    fill(shard, 1)
    fill(shard, 2)
    with monkeypatch.context() as patch:
        patch.setattr(writer.Writer, "_sweep_soon", lambda _: None)
        shard.commit(Trim(1, MANY - 2), DeleteLog(2))
    assert rows(url, "entries") == 2 * MANY - DELETE_ROWS

    for each in shard, subject.restart():
        assert each.raw.logs() == {1: Span(MANY - 2, MANY, 20)}
    assert (each.bases(1), each.bases(2)) == ([MANY - 2, MANY - 1], [])
    eventually(lambda: (rows(url, "entries"), rows(url, "logs")) == (2, 1))


def test_a_size_that_a_crash_left_half_counted_is_right_at_the_next_opening(
    subject, shard, monkeypatch
):
    fill(shard)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "RECOUNT", "SELECT $1::int / 0, $2::int, $3::bigint[]")
        with pytest.raises(StoreError):
            shard.commit(Trim(1, MANY - 2))

    assert subject.restart().raw.logs() == {1: Span(MANY - 2, MANY, 20)}


def test_large_drops_and_erases_go_in_steps(shard, statements):
    fill(shard)
    shard.commit(*(Put(b"k%05d" % n, b"v") for n in range(MANY)))
    assert len(shard.scan(*EVERY_KEY)) == MANY
    statements.clear()

    shard.commit(Drop(1, 1, MANY - 1), Erase(b"k", b"l"), Put(b"k00009", b"new"))

    assert statements.count(writer.COMMIT) >= 2 * MANY // DELETE_ROWS
    assert shard.bases(1) == [0, MANY - 1]
    assert (shard.raw.size(1), shard.scan(*EVERY_KEY)) == (20, [(b"k00009", b"new")])


def test_a_wipe_is_answered_once_every_row_has_gone(shard, url):
    fill(shard)
    shard.commit(Put(b"k", bytes(9 * MB)))

    shard.commit(Erase(b"", b"\xff"), DeleteLog(1))
    shard.raw.close()

    assert not any(rows(url, each) for each in ("entries", "logs", "keys", "bodies", "chunks"))


def test_a_roles_statement_timeout_does_not_stop_a_large_expiry(start, url, database):
    query(url, f"ALTER ROLE triwire IN DATABASE {database} SET statement_timeout = '100ms'")
    shard = start().open()
    query(url, f"ALTER ROLE triwire IN DATABASE {database} RESET statement_timeout")
    shard.commit(*(Append(1, entry(n, bytes([n]) * MB)) for n in range(60)))

    shard.commit(Trim(1, 59))

    assert shard.raw.size(1) == MB
    eventually(lambda: rows(url, "entries") == 1)


def test_finds_do_not_walk_a_long_log_again(shard, statements):
    fill(shard)
    assert shard.find(1, Seek.SIZE, 20) == MANY - 2
    assert shard.find(1, Seek.ARRIVAL, MANY - 1) == MANY - 1
    statements.clear()

    assert shard.find(1, Seek.ARRIVAL, MANY - 2) == MANY - 2
    assert shard.find(1, Seek.ARRIVAL, WALK_ROWS + 1) == WALK_ROWS + 1
    assert shard.find(1, Seek.PRODUCED, 1) == -1
    assert shard.find(1, Seek.SIZE, 10 * (MANY - 3)) == 3

    assert statements == 4 * [reader.FIND]
    shard.commit(Replace(1, entry(5, produced=1)))
    assert shard.find(1, Seek.PRODUCED, 1) == 5


def test_random_commits_in_tiny_steps_leave_the_same_and_no_stray_body(start, url, monkeypatch):
    for module, name, value in [
        (statement, "STATEMENT_CHANGES", 5),
        (statement, "SHARED_BYTES", 12),
        (statement, "CHUNK_BYTES", 90),
        (bodies, "CHUNK_BYTES", 90),
        (bodies, "FETCH_BYTES", 300),
        (bodies, "CACHE_BYTES", 3000),
        (writer, "STATEMENT_BYTES", 300),
    ]:
        monkeypatch.setattr(module, name, value)
    subject = start()
    query(
        url,
        "CREATE OR REPLACE FUNCTION triwire.spent(r triwire.removal) RETURNS boolean "
        "LANGUAGE sql AS 'SELECT r.rows >= 2'",
    )

    test_contract.test_random_commits_leave_what_they_leave_in_memory(subject, subject.open(), 3)

    eventually(lambda: not query(url, MISCOUNTED_BODIES))


def test_a_body_that_is_read_while_a_long_commit_frees_it_can_be_stored_again(
    subject, shard, monkeypatch
):
    body, read, run = b"x" * 1000, [], Connection.run
    shard.commit(Append(1, entry(0, body)), Append(2, entry(0, body)))

    async def reading_first(self, text, *arguments):
        if text == "COMMIT":
            read.extend(await shard.raw._reader.read(1, 0, MB))
        return await run(self, text, *arguments)

    monkeypatch.setattr(Connection, "run", reading_first)
    monkeypatch.setattr(statement, "STATEMENT_CHANGES", 1)
    shard.commit(Trim(1, 1), Trim(2, 1))

    shard.commit(Put(b"again", read[0].data))

    assert shard.scan(*EVERY_KEY) == [(b"again", body)]
