"""A real Dramatiq worker."""

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

from compat.amqp.workers.process import worker
from compat.waiting import eventually

WORKER = "dramatiq compat.amqp.workers.dramatiq_actors --processes=1 --threads=1"


def test_messages_are_run_delayed_retried_and_dead_lettered(server, amqp, name, tmp_path):
    notes = tmp_path / "notes"
    notes.touch()
    broker = RabbitmqBroker(url=server.amqp_url)
    broker.declare_queue(name, ensure=True)

    def send(actor, *arguments, delay=None):
        broker.enqueue(dramatiq.Message(name, actor, (str(notes), *arguments), {}, {}), delay=delay)

    send("note", "now")
    send("note", "delayed", delay=200)
    send("fail")
    broker.close()

    with worker(WORKER, server.amqp_url, name):
        dead = amqp.take(f"{name}.XQ")
        eventually(lambda: "delayed" in notes.read_text())

    assert dramatiq.Message.decode(dead.body).actor_name == "fail"
    assert sorted(notes.read_text().split()) == ["delayed", "failed", "failed", "now"]
