"""Produce, group and transaction rounds with eight stock clients."""

import pytest
from kafka import KafkaAdminClient

from compat.kafka.admin import CODECS, create_topic, stored_codecs
from compat.kafka.clients import lines, programs, python

IN_PROCESS = {
    "kafka-python": python.KafkaPython,
    "aiokafka": python.Aiokafka,
    "confluent-kafka": python.Confluent,
    "confluent-kafka-848": lambda: python.Confluent(group_protocol="consumer"),
}
PROGRAMS = {
    "java": lambda: programs.java("classic"),
    "java-848": lambda: programs.java("consumer"),
    "franz-go": lambda: programs.go("franz-go"),
    "sarama": lambda: programs.go("sarama"),
    "sarama-newest": lambda: programs.go("sarama-newest"),
    "kafkajs": programs.kafkajs,
    "kcat": programs.Kcat,
}
CLIENTS = IN_PROCESS | PROGRAMS
# Writes the input of the client being tested.
WRITER = python.Confluent()


def each_client(*, but=()):
    return pytest.mark.parametrize(
        "client",
        [
            pytest.param(name, marks=[pytest.mark.extended] * (name in PROGRAMS))
            for name in CLIENTS
            if name not in but
        ],
        indirect=True,
    )


@pytest.fixture
def client(request):
    return CLIENTS[request.param]()


def committed_total(address, group):
    with KafkaAdminClient(bootstrap_servers=address) as admin:
        return sum(it.offset for it in admin.list_group_offsets(group)[group].values())


@each_client(but=("confluent-kafka-848", "java-848"))
def test_every_codec_is_stored_as_sent_and_read_back_in_order(server, name, client, request):
    codecs = CODECS[:2] if "kafkajs" in request.node.name else CODECS  # the rest are plug-ins
    create_topic(server.kafka, name, partitions=1)

    for turn, codec in enumerate(codecs):
        client.produce(server.kafka, name, codec, turn * 50, 50)

    assert stored_codecs(server.kafka, name) == set(codecs)
    total = len(codecs) * 50
    assert client.consume(server.kafka, name, name, total) == lines(0, total)


@each_client()
def test_a_group_reads_every_partition_and_resumes_from_its_commits(server, name, client):
    create_topic(server.kafka, name, partitions=3)
    WRITER.produce(server.kafka, name, "none", 0, 30)

    first = client.consume(server.kafka, name, name, 30)
    WRITER.produce(server.kafka, name, "none", 30, 30)
    second = client.consume(server.kafka, name, name, 30)

    assert sorted(first) == sorted(lines(0, 30))
    assert sorted(second) == lines(30, 30)
    assert committed_total(server.kafka, name) == 60


@each_client(but=("kcat",))
def test_a_transaction_commits_records_with_offsets_and_an_aborted_one_is_unseen(
    server, name, client
):
    source, sink = f"{name}-source", f"{name}-sink"
    create_topic(server.kafka, source, partitions=3)
    create_topic(server.kafka, sink, partitions=1)
    WRITER.produce(server.kafka, source, "none", 10, 9)

    client.relay(server.kafka, source, sink, name, 9)

    assert sorted(client.consume(server.kafka, sink, f"{name}-check", 9)) == lines(10, 9)
    assert committed_total(server.kafka, name) == 9


@pytest.mark.extended
def test_kcat_commits_its_input_as_one_transaction(server, name):
    create_topic(server.kafka, name, partitions=1)
    kcat = programs.Kcat()

    kcat.produce(server.kafka, name, "none", 0, 5, "-X", f"transactional.id={name}")

    assert kcat.consume(server.kafka, name, name, 5) == lines(0, 5)
    end = programs.run("kcat", "-Q", "-b", server.kafka, "-t", f"{name}:0:-1")
    assert end == [f"{name} [0] offset 6"]  # five records and the marker
