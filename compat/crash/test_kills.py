"""SIGKILL under writers on all three protocols. `--kills 200` makes a long run of it."""

import random
import time

import pytest

from compat.crash import writers
from compat.mesh.clients import END, Amqp, Kafka, Note, until_end


def await_progress(crew):
    for writer in crew:
        writer.await_progress()


def numbers_from(protocol, bodies):
    return [int(body.split()[1]) for body in bodies if body.startswith(protocol.encode())]


def check_messages(bodies, publishers):
    """All that was acknowledged is there, in order. Only MQTT's client repeats itself."""
    for protocol, writer in publishers.items():
        stored = numbers_from(protocol, bodies)
        assert set(writer.acknowledged) - set(stored) == set(), f"lost from {protocol}"
        if protocol != "mqtt":
            assert stored == sorted(set(stored)), f"repeated or out of order from {protocol}"


@pytest.mark.timeout(0)  # the run is as long as --kills makes it, and each wait has its deadline
def test_nothing_acknowledged_is_lost(launch, request, caplog):
    # Each error that a client logs would be kept, and through its traceback so would its sockets.
    for client in ("kafka", "pika"):
        caplog.set_level("CRITICAL", client)
    server = launch()
    with Kafka(server) as kafka, Amqp(server) as amqp:
        kafka.create("in.kafka")
        kafka.create("everything", {"subscriptions": "in/>"})
        queue = amqp.bind("amq.mesh", "in/>")
    publishers = {
        "kafka": writers.KafkaRecords(server),
        "amqp": writers.AmqpMessages(server),
        "mqtt": writers.MqttMessages(server),
    }
    declarations = writers.AmqpDeclarations(server)
    topics = writers.KafkaTopics(server)
    commits = writers.KafkaCommits(server)
    crew = [*publishers.values(), declarations, topics, commits]
    moments = random.Random(0)

    for writer in crew:
        request.addfinalizer(writer.stopping.set)
        writer.start()
    for _ in range(request.config.getoption("kills")):
        await_progress(crew)
        time.sleep(moments.uniform(0, 0.05))  # so that kills land at different points of a commit
        server.kill()
        server.restart()
    await_progress(crew)
    for writer in crew:
        writer.stop()
    server.kill()
    server.restart()

    with Kafka(server) as kafka, Amqp(server) as amqp:
        kafka.publish("in/kafka", Note(END))
        check_messages(until_end(kafka.read("in.kafka")), {"kafka": publishers["kafka"]})
        check_messages(until_end(kafka.read("everything")), publishers)
        check_messages(until_end(amqp.read(queue)), publishers)

        assert {f"topic-{n}" for n in topics.acknowledged} <= set(kafka.admin.list_topics())
        kafka.publish(f"topic-{topics.acknowledged[-1]}", Note(b"still takes writes"))
        for number in declarations.acknowledged:
            amqp.publish("", Note(b"routed"), exchange=f"exchange-{number}", mandatory=True)
        groups = {f"group-{number}": number for number in commits.acknowledged}
        stored = kafka.admin.list_group_offsets(list(groups))
        assert {g: stored[g][commits.partition].offset for g in groups} == groups
    print({writer.name: len(writer.acknowledged) for writer in crew})
