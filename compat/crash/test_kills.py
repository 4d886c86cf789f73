"""SIGKILL under clients on all three protocols. `--kills 200` makes a long run of it."""

import itertools
import random
import time

import pytest
from kafka import KafkaConsumer, TopicPartition

from compat.crash import settlers, writers
from compat.mesh.clients import END, PATIENCE, Amqp, Kafka, Note, until_end
from compat.waiting import eventually

# So that the kills also meet new segments, checkpoints and cleaning.
BUSY_STORE = ("--segment-size=64KB", "--checkpoint-interval=1s")


def await_progress(crew):
    for writer in crew:
        writer.await_progress()


def numbers_from(protocol, bodies):
    return [int(body.split()[1]) for body in bodies if body.startswith(protocol.encode())]


def check_messages(bodies, publishers):
    """All that was acknowledged is there, in order. Only MQTT's client repeats itself.

    What was never acknowledged has no place in the order: a paused node may pass it on after its
    publisher has moved to another connection.
    """
    for protocol, writer in publishers.items():
        stored, acknowledged = numbers_from(protocol, bodies), set(writer.acknowledged)
        assert acknowledged - set(stored) == set(), f"lost from {protocol}"
        if protocol != "mqtt":
            assert len(stored) == len(set(stored)), f"repeated from {protocol}"
            promised = [number for number in stored if number in acknowledged]
            assert promised == sorted(promised), f"out of order from {protocol}"


def check_offsets(kafka, writer):
    """Each record is at the offset that its producer was told."""
    notes = itertools.takewhile(lambda note: note.body != END, kafka.read("in.kafka"))
    assert {int(note.body.split()[1]): note.raw.offset for note in notes} == writer.offsets


def check_transactions(kafka, writer):
    """Both topics hold the same: all that was committed, and nothing that was aborted."""
    found = []
    for topic in writer.topics:
        kafka.publish(topic, Note(END))
        consumer = kafka.connect(
            KafkaConsumer,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            consumer_timeout_ms=PATIENCE * 1000,
        )
        consumer.assign([TopicPartition(topic, 0)])
        found.append([int(value) for value in iter(lambda c=consumer: next(c).value, END)])
    left, right = found
    assert left == right == sorted(set(left))
    assert set(writer.acknowledged) <= set(left)
    assert not any(map(writer.aborts, left))


def check_settled(amqp, settler, publisher):
    """Each message was delivered or still waits, and none came back once it was settled."""
    amqp.publish(settler.queue, Note(END), exchange="")
    waiting = until_end(amqp.read(settler.queue))
    assert (settler.returned, settler.unmarked) == ([], [])
    assert set(waiting).isdisjoint(settler.acknowledged)
    assert set(publisher.acknowledged) <= set(numbers_from("amqp", [*settler.seen, *waiting]))


@pytest.mark.timeout(0)  # the run is as long as --kills makes it, and each wait has its deadline
def test_nothing_acknowledged_is_lost(launch, request, caplog):
    # Each error that a client logs would be kept, and through its traceback so would its sockets.
    for client in ("kafka", "pika"):
        caplog.set_level("CRITICAL", client)
    server = launch(*BUSY_STORE)
    with Kafka(server) as kafka, Amqp(server) as amqp:
        kafka.create("in.kafka")
        kafka.create("everything", {"subscriptions": "in/>"})
        queue = amqp.bind("amq.mesh", "in/>")
        for topic in settlers.KafkaTransactions.topics:
            kafka.create(topic)
        amqp.channel.queue_declare(settlers.AmqpSettler.queue, durable=True)
        amqp.channel.queue_bind(settlers.AmqpSettler.queue, "amq.topic", "in.amqp")
    publishers = {
        "kafka": writers.KafkaRecords(server),
        "amqp": writers.AmqpMessages(server),
        "mqtt": writers.MqttMessages(server),
    }
    declarations = writers.AmqpDeclarations(server)
    topics = writers.KafkaTopics(server)
    commits = writers.KafkaCommits(server)
    settler, session = settlers.AmqpSettler(server), settlers.MqttSession(server)
    transactions = settlers.KafkaTransactions(server)
    crew = [*publishers.values(), declarations, topics, commits, settler, transactions, session]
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
    for writer in crew[:-1]:  # The session stays, to get the rest.
        writer.stop()
    server.kill()
    server.restart()

    with Kafka(server) as kafka, Amqp(server) as amqp:
        kafka.publish("in/kafka", Note(END))
        check_messages(until_end(kafka.read("in.kafka")), {"kafka": publishers["kafka"]})
        check_messages(until_end(kafka.read("everything")), publishers)
        check_messages(until_end(amqp.read(queue)), publishers)
        check_offsets(kafka, publishers["kafka"])
        check_transactions(kafka, transactions)
        check_settled(amqp, settler, publishers["amqp"])
        eventually(lambda: END in session.acknowledged, PATIENCE)
        session.stop()
        # At least once: what was on its way at a kill comes again.
        check_messages(list(dict.fromkeys(session.acknowledged))[:-1], publishers)

        assert {f"topic-{n}" for n in topics.acknowledged} <= set(kafka.admin.list_topics())
        kafka.publish(f"topic-{topics.acknowledged[-1]}", Note(b"still takes writes"))
        for number in declarations.acknowledged:
            amqp.publish("", Note(b"routed"), exchange=f"exchange-{number}", mandatory=True)
        groups = {f"group-{number}": number for number in commits.acknowledged}
        stored = kafka.admin.list_group_offsets(list(groups))
        assert {g: stored[g][commits.partition].offset for g in groups} == groups
    print({writer.name: len(writer.acknowledged) for writer in crew})
