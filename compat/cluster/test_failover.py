"""Writers on every protocol while the owner, or the database, is lost, for `--kills` rounds."""

import itertools
import os
import signal
import time
from contextlib import contextmanager

import pytest

from compat.cluster.nodes import Nodes, balanced
from compat.cluster.postgres import Postgres
from compat.cluster.wire import Wire
from compat.crash import writers
from compat.crash.test_kills import await_progress, check_messages
from compat.mesh.clients import END, Amqp, Kafka, Note, until_end

pytestmark = [pytest.mark.extended, pytest.mark.timeout(0)]  # each wait has its own deadline


class KafkaOffsets(writers.KafkaRecords):
    """Also notes the place that each record was promised."""

    def __init__(self, server):
        super().__init__(server)
        self.places = []

    def step(self):
        number = next(self.numbers)
        stored = self.producer.send("in.kafka", b"kafka %d" % number).get()
        self.places.append((stored.partition, stored.offset))
        self.acknowledged.append(number)


@contextmanager
def writing(front):
    """Keeps writers at work through the block, then checks all that they were promised."""
    with Kafka(front) as kafka, Amqp(front) as amqp:
        kafka.create("in.kafka")
        kafka.create("everything", {"subscriptions": "in/>"})
        queue = amqp.bind("amq.mesh", "in/>")
    crew = {
        "kafka": KafkaOffsets(front),
        "amqp": writers.AmqpMessages(front),
        "mqtt": writers.MqttMessages(front),
    }
    try:
        for writer in crew.values():
            writer.start()
        await_progress(crew.values())
        yield crew.values()
        await_progress(crew.values())
    finally:
        for writer in crew.values():
            writer.stop()
    places = crew["kafka"].places
    assert places == sorted(set(places)), "an offset was used twice"
    with Kafka(front) as kafka, Amqp(front) as amqp:
        kafka.publish("in/kafka", Note(END))
        check_messages(until_end(kafka.read("in.kafka")), {"kafka": crew["kafka"]})
        check_messages(until_end(kafka.read("everything")), crew)
        check_messages(until_end(amqp.read(queue)), crew)
    print({protocol: len(writer.acknowledged) for protocol, writer in crew.items()})


def test_losing_the_owner_loses_nothing(nodes, postgres, database, tmp_path, request):
    wires = {}
    for _ in range(3):
        wire = Wire(postgres.port)
        request.addfinalizer(wire.close)
        wires[nodes.add(url=postgres.url_of(database, wire.port))] = wire
    faults = {
        "kill": (lambda node: node.kill(), lambda node: node.restart()),
        "pause": (
            lambda node: os.kill(node.pid, signal.SIGSTOP),
            lambda node: os.kill(node.pid, signal.SIGCONT),
        ),
        "cut": (lambda node: wires[node].cut(), lambda node: wires[node].mend()),
    }
    rounds = itertools.islice(itertools.cycle(faults), request.config.getoption("kills"))
    outages = {fault: [] for fault in faults}

    with balanced(tmp_path, wires) as front, writing(front) as crew:
        for fault in rounds:
            strike, heal = faults[fault]
            owner, began = nodes.owner(), time.monotonic()
            strike(owner)
            nodes.owner(other_than=owner)
            if fault == "pause":
                heal(owner)  # a Kafka client waits on it, and must be told nothing false
            await_progress(crew)
            outages[fault].append(round(time.monotonic() - began, 1))
            if fault != "pause":
                heal(owner)
    print("seconds until every writer was served again:", outages)


def test_promoting_a_synchronous_standby_loses_nothing(tmp_path, request):
    with Postgres() as primary, Postgres(primary) as standby:
        url = primary.url_of("postgres", primary.port, standby.port)
        with Nodes(tmp_path, url, request.config.getoption("server_python")) as nodes:
            three = [nodes.add() for _ in range(3)]
            with balanced(tmp_path, three) as front, writing(front) as crew:
                began = time.monotonic()
                primary.kill()
                standby.promote()
                await_progress(crew)
                print(f"served again after {time.monotonic() - began:.1f} s")
            assert "no synchronous standby" not in three[0].log()
