"""Real Celery workers: one on its defaults, the rest with a prefetch of one and late acks."""

import time
import uuid

import pytest
from amqp import Connection, ConsumerCancelled

from compat.amqp.workers.celery_tasks import DEFAULTS, application
from compat.amqp.workers.process import worker
from compat.waiting import eventually

PLAIN_WORKER = "celery -A compat.amqp.workers.celery_tasks worker --concurrency=1"
WORKER = f"{PLAIN_WORKER} --without-mingle"  # which would look for other workers for a second
PATIENCE_S = 60
HOUR_S = 3600


@pytest.fixture(scope="module")
def app(shared_server):
    """An application whose worker is running."""
    arguments = (shared_server.amqp_url, f"celery-{uuid.uuid4().hex}")
    with worker(WORKER, *arguments), application(*arguments) as app:
        yield app


def test_a_result_comes_back_by_rpc(app):
    assert app.send_task("add", (2, 3)).get(PATIENCE_S) == 5


def test_a_task_is_retried(app):
    assert app.send_task("flaky").get(PATIENCE_S) == 2


def test_a_countdown_is_kept(app):
    sent = time.time()

    assert app.send_task("clock", countdown=0.3).get(PATIENCE_S) >= sent + 0.3


def test_the_worker_answers_a_ping(app):
    replies = eventually(app.control.inspect(limit=1).ping, PATIENCE_S)

    assert list(replies.values()) == [{"ok": "pong"}]


@pytest.mark.own
def test_tasks_do_not_stall_behind_countdowns(app):
    for _ in range(3):
        app.send_task("clock", countdown=HOUR_S)

    assert app.send_task("add", (1, 1)).get(PATIENCE_S) == 2


def test_py_amqp_deletes_a_queue_that_it_consumes(server, name):
    with Connection(f"127.0.0.1:{server.amqp_port}") as connection:
        channel = connection.channel()
        channel.queue_declare(name)
        channel.basic_consume(name, callback=print)

        assert channel.queue_delete(name) == 0
        with pytest.raises(ConsumerCancelled):
            connection.drain_events(PATIENCE_S)


@pytest.mark.extended
def test_a_worker_runs_on_its_defaults(server):
    arguments = (server.amqp_url, "celery", DEFAULTS)
    with worker(PLAIN_WORKER, *arguments), application(*arguments) as app:
        assert app.send_task("add", (2, 3)).get(PATIENCE_S) == 5
        assert app.send_task("flaky").get(PATIENCE_S) == 2
        assert eventually(app.control.inspect(limit=1).ping, PATIENCE_S)


@pytest.mark.extended
def test_a_killed_workers_task_runs_again_and_priorities_order_the_rest(
    server, amqp, name, tmp_path
):
    marker = tmp_path / "started"
    with application(server.amqp_url, name) as app:
        with worker(WORKER, server.amqp_url, name):
            hung = app.send_task("hang_once", (str(marker),))
            eventually(marker.exists, PATIENCE_S)
            results = {n: app.send_task("clock", priority=n) for n in (1, 9, 5)}
            eventually(lambda: amqp.ready(name) == 3)  # so the prefetch holds

        with worker(WORKER, server.amqp_url, name):
            assert hung.get(PATIENCE_S) is True
            ran_at = {n: result.get(PATIENCE_S) for n, result in results.items()}

    assert sorted(ran_at, key=ran_at.get) == [9, 5, 1]


@pytest.mark.extended
def test_in_quorum_mode_a_countdown_passes_through_the_chain_of_ttl_queues(server, amqp, name):
    arguments = (server.amqp_url, name, "quorum")
    with worker(WORKER, *arguments), application(*arguments) as app:
        app.send_task("add", (0, 0)).get(PATIENCE_S)
        last_in_chain = amqp.bound("celery_delayed_0", "#")
        sent = time.time()

        result = app.send_task("clock", countdown=3.5)

        assert amqp.take(last_in_chain).headers["id"] == result.id
        assert result.get(PATIENCE_S) >= sent + 3
