"""What the broker says of itself, as the tools that judge a broker by that read it."""

import kafka
import pytest

from compat.kafka.clients import programs
from compat.kafka.test_configs import BROKER, DELETE, SET, change, describe
from compat.kafka.wire import Wire
from compat.peers import kafka as apache
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas import metadata
from protocols.kafka.schemas.configs import Origin

EVERY_TOPIC_OPERATION = 0b1101_1111_1000
INT = 3
THROTTLE = "leader.replication.throttled.rate"
# Broker configs whose default is the same on both brokers.
DEFAULTS = {
    "fetch.max.bytes": 55 * 2**20,
    "group.consumer.session.timeout.ms": 45_000,
    "group.max.session.timeout.ms": 1_800_000,
    "group.min.session.timeout.ms": 6000,
    "group.share.delivery.count.limit": 5,
    "group.share.record.lock.duration.ms": 30_000,
    "group.share.session.timeout.ms": 45_000,
    "log.retention.hours": 168,
    "offset.metadata.max.bytes": 4096,
    "offsets.retention.minutes": 10_080,
    "producer.id.expiration.ms": 86_400_000,
    "sasl.server.max.receive.size": 524_288,
    "transaction.max.timeout.ms": 900_000,
    "transactional.id.expiration.ms": 604_800_000,
}


def test_the_broker_lists_its_limits_under_kafkas_names(wire):
    configs = describe(wire, BROKER, "1", list(DEFAULTS)).configs

    assert {it.name: int(it.value) for it in configs} == DEFAULTS
    assert {it.config_type for it in configs} == {INT}


def test_a_broker_config_follows_its_setting_and_fits_its_type(launch):
    flags = ["--max-transaction-ms=5000", "--offset-retention-ms=90000", "--group-max-size=7"]
    expected = {
        "fetch.max.bytes": str(2**31 - 1),
        "group.max.size": "7",
        "offsets.retention.minutes": "2",
        "transaction.max.timeout.ms": "5000",
    }

    with Wire(launch("--memory", f"--kafka-max-fetch-bytes={2**32}", *flags).kafka) as wire:
        configs = describe(wire, BROKER, "1", list(expected)).configs

    assert {it.name: it.value for it in configs} == expected
    assert {it.config_source for it in configs} == {Origin.STATIC_BROKER}


def test_a_throttle_is_set_read_back_and_cleared_twice(wire):
    def rates():
        return [it.value for it in describe(wire, BROKER, "1", [THROTTLE]).configs]

    assert change(wire, BROKER, "1", (SET, THROTTLE, "1000")) == Code.NONE
    eventually(lambda: rates() == ["1000"])

    for _ in range(2):
        assert change(wire, BROKER, "1", (DELETE, THROTTLE, None)) == Code.NONE
    eventually(lambda: rates() == [])


def test_a_missing_topic_has_authorized_operations_too(wire, name):
    request = metadata.MetadataRequest(
        topics=[metadata.WantedTopic(name=name)],
        allow_auto_topic_creation=False,
        include_topic_authorized_operations=True,
    )
    page = metadata.DescribeTopicPartitionsRequest(topics=[metadata.NamedTopic(name=name)])

    for api, asked in [(metadata.METADATA, request), (metadata.DESCRIBE_TOPIC_PARTITIONS, page)]:
        (topic,) = wire.call(api, asked).topics
        assert topic.error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
        assert topic.topic_authorized_operations == EVERY_TOPIC_OPERATION


def test_kafka_python_takes_the_broker_for_kafka_4(server):
    with kafka.KafkaProducer(bootstrap_servers=server.kafka) as producer:
        assert producer.config["api_version"] >= (4, 1)


@pytest.mark.extended
def test_the_features_tool_names_a_release_4_metadata_version(server):
    lines = apache.tool("features", "--bootstrap-server", server.kafka, "describe").splitlines()

    assert any("metadata.version" in it and "FinalizedVersionLevel: 4." in it for it in lines)


@pytest.mark.extended
@pytest.mark.own
def test_franz_go_guesses_the_release_that_the_compatibility_page_says(server):
    assert programs.go("franz-go").run("guess", server.kafka) == ["between v1.0 and v1.1"]
