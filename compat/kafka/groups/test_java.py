"""The Java client and Kafka's own tools, on consumer groups and share groups."""

import subprocess
from pathlib import Path

import pytest

from compat.kafka.groups.sharing import ShareConsumer, configure, produce
from compat.peers import kafka
from compat.waiting import eventually

pytestmark = pytest.mark.extended


def java(*arguments):
    source = Path(__file__).with_name("Groups.java")
    command = ["java", *kafka.QUICK_JVM, kafka.QUIET, "-cp", kafka.install(), source, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()


def first_partition(output):
    """Partition 0's row in a tool's table, by heading."""
    headings, *lines = map(str.split, output[output.index("GROUP") :].splitlines())
    rows = [dict(zip(headings, cells, strict=False)) for cells in lines]
    return next(row for row in rows if row.get("PARTITION") == "0")


@pytest.fixture
def tool(server, topic, outsider):
    return lambda name, *arguments: kafka.tool(
        name, "--bootstrap-server", server.kafka, "--group", topic, *arguments
    )


def test_java_consumers_rebalance_by_the_consumer_protocol(server, topic, outsider):
    produce(server, topic, 1)

    printed = java("rebalance", server.kafka, topic)

    assert printed == ["alone 4", "together [0, 1, 2, 3]", "alone 4"]
    assert outsider.fetch(topic).committed_offset == 1


def test_the_java_share_consumer_renews_releases_rejects_and_accepts(server, topic, member):
    configure(server, topic, {"share.auto.offset.reset": "earliest"})
    produce(server, topic, 4)

    printed = java("share", server.kafka, topic)

    assert printed == ["0 1", "0 1", "1 1", "1 2", "2 1", "3 1"]
    observer = member(ShareConsumer)
    assert eventually(lambda: observer.progress()[1] == 0)


def test_the_consumer_groups_tool_shows_lag_resets_and_deletes(server, topic, tool, outsider):
    produce(server, topic, 10)
    outsider.commit(topic, 4)

    described = first_partition(tool("consumer-groups", "--describe"))
    assert [described[it] for it in ("CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")] == ["4", "10", "6"]

    tool("consumer-groups", "--reset-offsets", "--topic", topic, "--to-latest", "--execute")
    assert outsider.fetch(topic).committed_offset == 10

    assert "successful" in tool("consumer-groups", "--delete")
    assert outsider.listed() is None


def test_the_share_groups_tool_follows_and_resets_the_console_consumer(server, topic, tool):
    def consume(count):
        return tool("console-share-consumer", "--topic", topic, "--max-messages", count).split()

    configure(server, topic, {"share.auto.offset.reset": "earliest"})
    produce(server, topic, 3)
    assert consume(3) == ["0", "1", "2"]
    produce(server, topic, 2)

    described = first_partition(tool("share-groups", "--describe"))
    assert described["LAG"] == "2"

    tool("share-groups", "--reset-offsets", "--topic", topic, "--to-earliest", "--execute")
    assert consume(5) == ["0", "1", "2", "0", "1"]
