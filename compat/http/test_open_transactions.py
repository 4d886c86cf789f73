"""REST and the command line say which Kafka transaction keeps records from the mesh."""

import time

import pytest
from confluent_kafka import Producer

from tests.http.rest import bodies
from tests.http.test_commands import Shell

pytestmark = pytest.mark.own


def open_transaction(broker, topic, transactional_id):
    config = {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000}
    producer = Producer({"bootstrap.servers": broker.kafka, **config})
    producer.list_topics(topic, timeout=30)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, b"undecided", partition=0)
    assert producer.flush(30) == 0
    return producer


def test_a_topic_shows_the_transaction_that_holds_the_mesh_back(server, rest, name):
    topic = rest.put(f"/v1/topics/{name}", partitions=1)
    queue = rest.put(f"/v1/queues/{name}-copy", subscriptions=[name])
    rest.send(topic, "before")
    producer = open_transaction(server, name, f"{name}-id")
    rest.send(topic, "behind", "too")

    [hold] = rest.get(topic)["open_transactions"]
    began, due = hold.pop("began_at"), hold.pop("times_out_at")
    assert hold == {"partition": 0, "transactional_id": f"{name}-id", "offset": 1, "waiting": 3}
    assert (began, due) == (pytest.approx(time.time() * 1000, abs=300_000), began + 600_000)
    row = Shell(url=rest.url).rows(f"topic show {name}")[-1]
    assert (row[1], row[-1]) == (f"{name}-id", "3")
    assert rest.drain(queue) == ["before"]

    producer.commit_transaction(30)
    assert bodies(rest.wait(queue))[0] == "undecided"
    assert rest.get(topic)["open_transactions"] == []
    assert "transaction" not in Shell(url=rest.url)(f"topic show {name}")
