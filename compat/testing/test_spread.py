"""The test kit and tracing, on topics whose partitions are on other shards and nodes."""

import confluent_kafka
import pytest

from compat.cluster.nodes import spread_out
from compat.mesh.clients import Kafka
from compat.testing.test_trace import story, tracing
from compat.waiting import eventually
from tests.http.rest import Rest
from triwire._run import addresses

pytestmark = pytest.mark.own


def test_the_controls_reach_a_spread_topic(launch):
    kit = addresses(launch("--testing", "--memory", "--partition-shards=2").listeners)
    rest = Rest(kit.http_url)
    rest.put("/v1/topics/orders", partitions=1, retention_hours=1)
    producer = confluent_kafka.Producer({"bootstrap.servers": kit.kafka, "transactional.id": "t"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("orders", b"by kafka")
    producer.commit_transaction(30)
    rest.send("/v1/topics/orders", "by rest")
    assert [each.body for each in kit.published()] == [b"by kafka", b"by rest"]

    kit.restart()
    with Kafka(kit) as kafka, kit.fault("duplicate", times=1):
        inbox = kafka.read("orders")
        assert [next(inbox).body for _ in range(3)] == [b"by kafka", b"by rest", b"by kafka"]

    kit.advance(2 * 3600)
    assert eventually(lambda: rest.get("/v1/topics/orders")["messages"] == 0)
    kit.reset()
    assert rest.get("/v1/topics")["items"] == []


@pytest.mark.extended
def test_a_trace_has_the_records_that_other_nodes_lead(tmp_path, request):
    python = request.config.getoption("server_python")
    with spread_out(tmp_path, python, 3, diskless=False) as node, Kafka(node) as kafka:
        rest = Rest(node.http_url)
        rest.put("/v1/topics/orders", partitions=3)

        with tracing(rest, topic="orders") as take:
            for partition in range(3):
                kafka.producer.send("orders", b"kettle", partition=partition).get(30)
            events = take(6)
            inbox = kafka.read("orders", 3)
            assert [next(inbox).body for _ in range(3)] == [b"kettle"] * 3
            events += take(3)

    for partition in range(3):
        own = [each for each in events if each["partition"] == partition]
        assert story(own) == "published routed delivered"
