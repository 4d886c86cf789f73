"""Metadata, DescribeCluster and DescribeTopicPartitions."""

import pytest

from compat.kafka.admin import create_topic, metadata_of
from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.codec import NO_UUID
from protocols.kafka.codes import Code
from protocols.kafka.schemas.metadata import (
    DESCRIBE_CLUSTER,
    DESCRIBE_TOPIC_PARTITIONS,
    METADATA,
    DescribeClusterRequest,
    DescribeTopicPartitionsRequest,
    MetadataRequest,
    NamedTopic,
    PageStart,
    WantedTopic,
)


def all_names(wire):
    return [it.name for it in wire.call(METADATA, MetadataRequest(topics=None)).topics]


def by_id(wire, topic_id):
    request = MetadataRequest(topics=[WantedTopic(name=None, topic_id=topic_id)])
    return wire.call(METADATA, request).topics[0]


def addresses_told(address):
    with Wire(address) as wire:
        brokers = wire.call(METADATA, MetadataRequest(topics=[])).brokers
    return [f"{broker.host}:{broker.port}" for broker in brokers]


@pytest.mark.unspread
@pytest.mark.parametrize("version", METADATA.versions)
def test_every_version_names_a_live_leader_for_each_partition(server, name, version):
    create_topic(server.kafka, name, partitions=2)
    with Wire(server.kafka) as wire:
        found = wire.call(METADATA, MetadataRequest(topics=[WantedTopic(name=name)]), version)

    node = found.brokers[0].node_id
    partitions = sorted(found.topics[0].partitions, key=lambda it: it.partition_index)
    assert [(it.partition_index, it.leader_id, it.isr_nodes) for it in partitions] == [
        (0, node, [node]),
        (1, node, [node]),
    ]
    assert version == 0 or found.controller_id == node


def test_an_empty_list_means_every_topic_only_in_version_0(server, wire, name):
    create_topic(server.kafka, name)

    assert name in [it.name for it in wire.call(METADATA, MetadataRequest(topics=[]), 0).topics]
    assert wire.call(METADATA, MetadataRequest(topics=[]), 1).topics == []


def test_a_missing_topic_is_created_only_if_the_client_allows_it(wire, name):
    assert metadata_of(wire, name).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert name not in all_names(wire)

    metadata_of(wire, name, create=True)

    assert len(eventually(lambda: metadata_of(wire, name).partitions)) == 3


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize("illegal", ["", ".", "..", "a b", "a/b", "é", "x" * 250], ids=ascii)
def test_an_illegal_name_is_refused_and_makes_no_topic(wire, illegal, create):
    assert metadata_of(wire, illegal, create).error_code == Code.INVALID_TOPIC_EXCEPTION
    assert illegal not in all_names(wire)


def test_auto_creation_can_be_switched_off(launch):
    with Wire(launch("--kafka-auto-create-topics", "off").kafka) as wire:
        assert metadata_of(wire, "new", create=True).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION


def test_a_topic_is_found_by_its_id(server, wire, name):
    topic_id = create_topic(server.kafka, name).topic_id

    assert topic_id != NO_UUID
    assert by_id(wire, topic_id).name == name
    assert by_id(wire, b"no such topic id").error_code == Code.UNKNOWN_TOPIC_ID


def test_topic_and_cluster_ids_survive_a_crash_and_the_leader_epoch_does_not_go_back(launch):
    broker = launch()

    def identity():
        with Wire(broker.kafka) as wire:
            found = wire.call(METADATA, MetadataRequest(topics=[WantedTopic(name="kept")]))
        return (
            found.cluster_id,
            found.topics[0].topic_id,
            found.topics[0].partitions[0].leader_epoch,
        )

    before = identity()
    broker.kill()
    broker.restart()
    after = identity()

    assert after[:2] == before[:2]
    assert after[2] >= before[2] >= 0


def test_a_client_is_told_the_address_that_it_reached(server):
    assert server.kafka in addresses_told(server.kafka)


def test_a_client_is_told_the_advertised_address_if_there_is_one(launch):
    broker = launch("--advertised-host", "localhost", "--advertised-port", "19092")

    assert addresses_told(broker.kafka) == ["localhost:19092"]


def test_describe_cluster_agrees_with_metadata(wire):
    metadata = wire.call(METADATA, MetadataRequest(topics=[]))
    cluster = wire.call(DESCRIBE_CLUSTER, DescribeClusterRequest())

    assert (cluster.cluster_id, cluster.controller_id) == (
        metadata.cluster_id,
        metadata.controller_id,
    )
    assert {it.port for it in cluster.brokers} == {it.port for it in metadata.brokers}


def test_describe_cluster_refuses_to_pass_for_a_controller(wire):
    response = wire.call(DESCRIBE_CLUSTER, DescribeClusterRequest(endpoint_type=2))

    assert response.error_code == Code.MISMATCHED_ENDPOINT_TYPE


def test_an_open_broker_authorizes_every_operation(server, wire, name):
    create_topic(server.kafka, name)
    request = MetadataRequest(
        topics=[WantedTopic(name=name)],
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )

    found = wire.call(METADATA, request, 10)

    assert found.topics[0].topic_authorized_operations == 0b1101_1111_1000
    assert found.cluster_authorized_operations == 0b1_1111_1010_0000


def test_partitions_are_described_page_by_page(server, wire, name):
    names = [f"{name}-a", f"{name}-b"]
    for each in names:
        create_topic(server.kafka, each, partitions=3)
    topics = [NamedTopic(name=each) for each in reversed(names)]

    pages, cursor = [], None
    while cursor or not pages:
        request = DescribeTopicPartitionsRequest(
            topics=topics, response_partition_limit=2, cursor=cursor
        )
        page = wire.call(DESCRIBE_TOPIC_PARTITIONS, request)
        pages.append(
            [f"{t.name[-1]}{p.partition_index}" for t in page.topics for p in t.partitions]
        )
        cursor = page.next_cursor

    assert pages == [["a0", "a1"], ["a2", "b0"], ["b1", "b2"]]


def test_describing_partitions_reports_a_missing_topic_and_a_stray_cursor(wire, name):
    topics = [NamedTopic(name=name)]
    stray = PageStart(topic_name="elsewhere", partition_index=0)

    codes = [
        wire.call(
            DESCRIBE_TOPIC_PARTITIONS, DescribeTopicPartitionsRequest(topics=topics, cursor=c)
        )
        .topics[0]
        .error_code
        for c in (None, stray)
    ]

    assert codes == [Code.UNKNOWN_TOPIC_OR_PARTITION, Code.INVALID_REQUEST]
