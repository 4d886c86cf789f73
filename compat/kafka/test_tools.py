"""Apache Kafka's own command-line tools."""

import json

import pytest
from kafka import KafkaProducer

from compat.kafka.admin import create_topic
from compat.peers import kafka

pytestmark = pytest.mark.extended


@pytest.fixture
def tool(server):
    def run(name, *arguments, stdin=""):
        return kafka.tool(name, "--bootstrap-server", server.kafka, *arguments, stdin=stdin)

    return run


def test_topics_creates_grows_describes_and_deletes(tool, name):
    tool("topics", "--create", "--topic", name, "--partitions", 2, "--config", "retention.ms=90000")
    tool("topics", "--alter", "--topic", name, "--partitions", 4)
    described = tool("topics", "--describe", "--topic", name)
    tool("topics", "--delete", "--topic", name)

    assert "PartitionCount: 4" in described
    assert "retention.ms=90000" in described
    assert described.count("Leader: 1") == 4
    assert name not in tool("topics", "--list")


def test_configs_changes_a_topic_and_describes_it_and_the_broker(server, tool, name):
    create_topic(server.kafka, name, configs={"segment.ms": "90000"})
    changes = ["--add-config", "cleanup.policy=[compact,delete]", "--delete-config", "segment.ms"]

    tool("configs", "--alter", "--topic", name, *changes)

    described = tool("configs", "--describe", "--topic", name)
    assert "cleanup.policy=compact,delete" in described
    assert "segment.ms" not in described
    assert "num.partitions=3" in tool("configs", "--describe", "--all", "--entity-type", "brokers")


def test_configs_changes_and_describes_a_group(tool, name):
    tool("configs", "--alter", "--group", name, "--add-config", "share.auto.offset.reset=earliest")

    assert "share.auto.offset.reset=earliest" in tool("configs", "--describe", "--group", name)


def test_the_console_consumer_reads_what_the_console_producer_wrote(tool, name):
    keyed = ["--reader-property", "parse.key=true"]
    shown = ["--formatter-property", "print.key=true", "--from-beginning", "--max-messages", 3]
    lines = ["a\tone", "b\ttwo", "c\tthree"]

    tool("console-producer", "--topic", name, *keyed, stdin="\n".join(lines))

    assert sorted(tool("console-consumer", "--topic", name, *shown).splitlines()) == lines
    ends = tool("get-offsets", "--topic", name).split()
    assert sum(int(end.split(":")[2]) for end in ends) == 3


def test_log_dirs_lists_a_topics_partitions(server, tool, name):
    create_topic(server.kafka, name, partitions=2)

    report = json.loads(tool("log-dirs", "--describe", "--topic-list", name).splitlines()[-1])

    partitions = report["brokers"][0]["logDirs"][0]["partitions"]
    assert sorted(it["partition"] for it in partitions) == [f"{name}-0", f"{name}-1"]


def test_broker_api_versions_and_features_describe_the_broker(tool):
    assert "Metadata(3): 0 to 13 [usable: 13]" in tool("broker-api-versions")
    assert "transaction.version" in tool("features", "describe")


def test_delete_records_moves_a_partitions_start(server, tool, name, tmp_path):
    create_topic(server.kafka, name, partitions=1)
    with KafkaProducer(bootstrap_servers=server.kafka) as producer:
        for value in (b"a", b"b", b"c"):
            producer.send(name, value).get(60)
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": name, "partition": 0, "offset": 2}]}))

    assert "low_watermark: 2" in tool("delete-records", "--offset-json-file", plan)


def test_transactions_shows_an_open_transaction_and_terminates_it(server, tool, name):
    create_topic(server.kafka, name, partitions=1)
    settings = {"transactional_id": name, "transaction_timeout_ms": 600_000}
    with KafkaProducer(bootstrap_servers=server.kafka, **settings) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(name, b"open").get(60)
        assert f"{name}-0" in tool("transactions", "describe", "--transactional-id", name)

        tool("transactions", "forceTerminateTransaction", "--transactionalId", name)

        (row,) = [it for it in tool("transactions", "list").splitlines() if name in it]
        assert "Ongoing" not in row


@pytest.mark.parametrize("throttle", [(), ("--throttle", 1_000_000)], ids=["plain", "throttled"])
def test_a_reassignment_that_moves_nothing_is_verified(server, tool, name, tmp_path, throttle):
    create_topic(server.kafka, name, partitions=1)
    plan = tmp_path / "plan.json"
    partitions = [{"topic": name, "partition": 0, "replicas": [1]}]
    plan.write_text(json.dumps({"version": 1, "partitions": partitions}))

    tool("reassign-partitions", "--reassignment-json-file", plan, "--execute", *throttle)

    assert "is completed" in tool(
        "reassign-partitions", "--reassignment-json-file", plan, "--verify"
    )
