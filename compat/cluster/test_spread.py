"""A namespace with partition shards, on real nodes and with stock clients."""

import itertools
import os
import random
import signal
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from compat.cluster.nodes import LONG_LEASE, balanced
from compat.cluster.postgres import query
from compat.cluster.test_failover import writing
from compat.cluster.wire import Wire
from compat.crash.test_kills import await_progress
from compat.kafka.streams.test_word_count import WordCount
from compat.kafka.test_metadata import all_names
from compat.kafka.wire import Wire as KafkaWire
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = pytest.mark.extended

SHARDS = 6
SPREAD = f"--partition-shards={SHARDS}"
SECONDS = 60


def three(nodes, *flags):
    started = [nodes.add(LONG_LEASE, SPREAD, *flags) for _ in range(3)]
    nodes.evened_out(SHARDS, started)
    return started


def produce(node, topic, values, partitions=range(SHARDS), **settings):
    """Give each of the partitions all the values, and return the errors."""
    errors, settings = [], {"enable.idempotence": True, "log_level": 0, **settings}
    producer = Producer({"bootstrap.servers": node.kafka, **settings})
    for value, index in itertools.product(values, partitions):
        producer.produce(topic, value, partition=index, on_delivery=lambda it, _: errors.append(it))
    assert producer.flush(SECONDS) == 0
    return [error.name() for error in errors if error]


def consume(node, topic, count):
    """So many values of each partition."""
    found = {index: [] for index in range(SHARDS)}
    with Consumer({"bootstrap.servers": node.kafka, "group.id": "g", "log_level": 0}) as consumer:

        def read():
            for record in consumer.consume(1000, 0.05):
                if not record.error():
                    found[record.partition()].append(record.value())
            return all(len(each) >= count for each in found.values())

        consumer.assign([TopicPartition(topic, index, 0) for index in found])
        eventually(read, SECONDS)
    return list(found.values())


def leaders(node, topic):
    admin = AdminClient({"bootstrap.servers": node.kafka, "log_level": 0})
    found = admin.list_topics(topic, SECONDS)
    ports = {id: broker.port for id, broker in found.brokers.items()}
    return Counter(ports.get(each.leader) for each in found.topics[topic].partitions.values())


def port(node):
    return node.listeners["kafka"][1]


def test_a_node_that_joins_takes_its_share_and_one_that_stops_hands_it_over(nodes):
    first = nodes.add(LONG_LEASE, SPREAD)
    rest = Rest(first.http_url)
    rest.put("/v1/topics/t", partitions=SHARDS)
    assert produce(first, "t", [b"alone"]) == []

    second, third = nodes.add(LONG_LEASE), nodes.add(LONG_LEASE)
    eventually(lambda: leaders(third, "t") == {port(each): 2 for each in (first, second, third)})
    assert produce(second, "t", [b"three"]) == []
    shown = rest.get("/v1/topics/t")
    assert (shown["placement"], shown["messages"]) == ("spread", 2 * SHARDS)
    assert set(Counter(each["node"] for each in shown["offsets"]).values()) == {2}
    assert [len(it["partition_shards"]["/"]) for it in rest.get("/v1/nodes")["items"]] == [2] * 3
    eventually(lambda: rest.get("/v1/overview")["protocols"]["kafka"]["published"] >= SHARDS + 2)
    with KafkaWire(third.kafka, "at-an-outpost") as wire:
        assert all_names(wire) == ["t"]  # which it asks the home shard for
        (listed,) = rest.get("/v1/connections", search="at-an-outpost")["items"]
        rest.delete(f"/v1/connections/{listed['id']}")
        assert wire.socket.recv(1) == b""

    assert first.stop() == 0
    eventually(lambda: leaders(third, "t") == {port(second): 3, port(third): 3})
    assert produce(third, "t", [b"two"]) == []
    assert consume(second, "t", 3) == [[b"alone", b"three", b"two"]] * SHARDS


def test_partitions_are_written_while_the_home_shards_node_is_dead(nodes):
    home, other, _ = three(nodes)
    Rest(home.http_url).put("/v1/topics/t", partitions=SHARDS)
    shown = Rest(home.http_url).get("/v1/topics/t")["offsets"]
    index = next(each["partition"] for each in shown if each["node"] == "node-2")
    producer, errors = Producer({"bootstrap.servers": other.kafka, "log_level": 0}), []
    producer.produce("t", b"before", partition=index)
    assert producer.flush(SECONDS) == 0

    home.kill()
    producer.produce("t", b"after", partition=index, on_delivery=lambda it, _: errors.append(it))

    assert (producer.flush(SECONDS), errors) == (0, [None])
    assert nodes.owners().get("default", home) is home, "its long lease has yet to run out"


def test_permissions_and_the_storage_quota_hold_at_every_leader(nodes):
    home, other, _ = three(nodes, f"--admin-password={PASSWORD}")
    admin = Rest(other.http_url, basic("admin"))
    for topic in "open", "closed":
        admin.put(f"/v1/topics/{topic}", partitions=SHARDS)
    admin.put("/v1/users/ann", password=PASSWORD, read=[">"], write=["open"])
    login = {"sasl.username": "ann", "sasl.password": PASSWORD, "sasl.mechanism": "SCRAM-SHA-256"}
    login |= {"security.protocol": "SASL_PLAINTEXT"}
    plain = {**login, "enable.idempotence": False, "retries": 0}

    assert produce(other, "open", [b"x" * 1000], **login) == []
    for index in range(SHARDS):  # after one such refusal, librdkafka fails the others by itself
        assert produce(home, "closed", [b"no"], [index], **plain) == ["TOPIC_AUTHORIZATION_FAILED"]
    admin.put("/v1/namespaces/%2F", max_storage_bytes=1000)

    eventually(lambda: len(produce(other, "open", [b"over"], **plain)) == SHARDS, SECONDS)


def test_a_diskless_topics_records_are_in_objects_and_never_in_the_database(nodes, tmp_path):
    objects = f"--object-store={(tmp_path / 'objects').as_uri()}"
    first, second = nodes.add(LONG_LEASE, SPREAD, objects), nodes.add(LONG_LEASE, objects)
    nodes.evened_out(SHARDS, [first, second])
    rest, values = Rest(first.http_url), [os.urandom(100_000) for _ in range(10)]
    rest.put("/v1/topics/t", partitions=SHARDS, config={"diskless.enable": True})

    assert produce(first, "t", values) == []

    shown = rest.get("/v1/topics/t")
    assert shown["bytes"] == shown["remote_bytes"] + shown["local_bytes"] > 6_000_000
    eventually(lambda: not rest.get("/v1/topics/t")["local_bytes"])
    assert query(nodes.url, "SELECT count(*) FROM triwire.bodies")[0][0] == 0
    second.stop()
    assert consume(first, "t", len(values)) == [values] * SHARDS


class Faults:
    """Three nodes with spread topics, each of which can be killed, paused or cut off."""

    def __init__(self, nodes, postgres, database, request):
        self.nodes, self.wires, self._random = nodes, {}, random.Random(1)
        for _ in range(3):
            wire = Wire(postgres.port)
            request.addfinalizer(wire.close)
            self.wires[nodes.add(SPREAD, url=postgres.url_of(database, wire.port))] = wire
        kinds = itertools.cycle(["kill", "pause", "cut"])
        self.rounds = itertools.islice(kinds, request.config.getoption("kills"))

    def strike(self, kind):
        """Have a random node lose its shards to the others, and bring it back."""
        node = self._random.choice(list(self.wires))
        strike, heal = {
            "kill": (node.kill, node.restart),
            "pause": (
                lambda: os.kill(node.pid, signal.SIGSTOP),
                lambda: os.kill(node.pid, signal.SIGCONT),
            ),
            "cut": (self.wires[node].cut, self.wires[node].mend),
        }[kind]

        def taken_over():
            owners = self.nodes.owners()
            return len(owners) == SHARDS + 1 and node not in owners.values()

        strike()
        eventually(taken_over, SECONDS)
        heal()


@pytest.fixture
def faults(nodes, postgres, database, request):
    return Faults(nodes, postgres, database, request)


@pytest.mark.timeout(0)  # each wait has its own deadline
def test_writers_on_every_protocol_lose_nothing_when_any_node_is_lost(faults, tmp_path):
    with balanced(tmp_path, faults.wires) as front, writing(front) as crew:
        for kind in faults.rounds:
            faults.strike(kind)
            await_progress(crew)


@pytest.mark.timeout(0)
def test_kafka_streams_counts_exactly_when_any_node_is_lost(faults, name, tmp_path):
    bootstrap = ",".join(node.kafka for node in faults.wires)
    with closing(WordCount(bootstrap, name, tmp_path)) as application:
        application.feed_until_busy()
        for kind in faults.rounds:
            faults.strike(kind)
            application.feed_until_busy()

        application.assert_exact()
