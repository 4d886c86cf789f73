"""What a single node answers about log directories, elections and reassignments."""

import pytest
from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.structs import TopicPartitionReplica

from compat.kafka.admin import create_topic, metadata_of
from compat.kafka.clients import programs
from compat.kafka.clients.python import KafkaPython
from protocols.kafka.codes import Code
from protocols.kafka.schemas import replicas


@pytest.fixture
def admin(server):
    with KafkaAdminClient(bootstrap_servers=server.kafka) as client:
        yield client


def test_a_partitions_size_is_reported(server, wire, name, request):
    create_topic(server.kafka, name, partitions=1)
    KafkaPython().produce(server.kafka, name, "none", 0, 100)
    wanted = replicas.TopicPartitions(topic=name, partitions=[0, 5])

    response = wire.call(
        replicas.DESCRIBE_LOG_DIRS, replicas.DescribeLogDirsRequest(topics=[wanted])
    )

    (topic,) = response.results[0].topics
    (partition,) = topic.partitions
    diskless = request.config.getoption("diskless")  # the size is of what is kept locally
    assert partition.partition_size in ([0] if diskless else range(10_001, 20_000))


def test_a_partition_can_be_moved_only_to_the_directory_that_it_is_in(server, admin, name):
    create_topic(server.kafka, name)
    here = admin.describe_log_dirs()[0]["log_dirs"][0]["log_dir"]
    stays, leaves = (TopicPartitionReplica(name, index, 1) for index in (0, 1))

    results = admin.alter_replica_log_dirs({stays: here, leaves: "/elsewhere"})

    assert results == {stays: errors.NoError, leaves: errors.LogDirNotFoundError}


def test_a_partition_can_be_reassigned_only_to_the_node_that_has_it(server, wire, admin, name):
    create_topic(server.kafka, name)
    leader = metadata_of(wire, name).partitions[0].leader_id
    targets = {0: [leader], 1: [9], 2: None, 3: [leader]}
    partitions = [
        replicas.TargetReplicas(partition_index=i, replicas=r) for i, r in targets.items()
    ]
    request = replicas.AlterPartitionReassignmentsRequest(
        topics=[replicas.ReassignedTopic(name=name, partitions=partitions)]
    )

    (topic,) = wire.call(replicas.ALTER_PARTITION_REASSIGNMENTS, request).responses

    assert [it.error_code for it in topic.partitions] == [
        Code.NONE,
        Code.INVALID_REPLICA_ASSIGNMENT,
        Code.NO_REASSIGNMENT_IN_PROGRESS,
        Code.UNKNOWN_TOPIC_OR_PARTITION,
    ]
    assert admin.list_partition_reassignments([TopicPartition(name, 0)]) == {}


def test_no_election_is_needed(server, wire, name):
    create_topic(server.kafka, name, partitions=1)
    wanted = replicas.TopicPartitions(topic=name, partitions=[0, 1])

    response = wire.call(
        replicas.ELECT_LEADERS, replicas.ElectLeadersRequest(topic_partitions=[wanted])
    )

    assert [it.error_code for it in response.replica_election_results[0].partition_result] == [
        Code.ELECTION_NOT_NEEDED,
        Code.UNKNOWN_TOPIC_OR_PARTITION,
    ]


def test_the_node_is_the_quorums_only_voter(admin):
    (quorum,) = admin.describe_metadata_quorum()["topics"][0]["partitions"]

    assert [voter["replica_id"] for voter in quorum["current_voters"]] == [quorum["leader_id"]]


def apply(server, name, retention, partitions, replicas):
    """The changes that Terraform's Kafka provider would plan, which are then made."""
    return programs.go("sarama").run("apply", server.kafka, name, retention, partitions, replicas)


@pytest.mark.extended
def test_a_topic_declared_with_one_replica_is_applied_changed_and_then_left_alone(server, name):
    assert apply(server, name, 60_000, 2, 1) == ["create"]
    assert apply(server, name, 60_000, 2, 1) == []

    changes = ["config [retention.ms=60000] -> 90000", "partitions 2 -> 4"]
    assert apply(server, name, 90_000, 4, 1) == changes
    assert apply(server, name, 90_000, 4, 1) == []


@pytest.mark.extended
@pytest.mark.own
def test_a_topic_declared_with_three_replicas_drifts_until_it_is_declared_with_one(server, name):
    assert apply(server, name, 60_000, 2, 3) == ["create"]
    assert apply(server, name, 60_000, 2, 3) == ["replication_factor 1 -> 3"]
    assert apply(server, name, 60_000, 2, 1) == []
