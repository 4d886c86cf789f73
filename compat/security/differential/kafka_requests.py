"""One request of every API that Kafka authorizes, and the verdicts in its response.

None of them changes what a later one finds, so two brokers that differ once stay comparable.
"""

from msgspec import Struct
from msgspec.structs import asdict

from protocols.kafka.codes import Code
from protocols.kafka.schemas import (
    acls,
    commits,
    configs,
    consumer_groups,
    fetch,
    group_admin,
    groups,
    metadata,
    offsets,
    produce,
    replicas,
    share,
    topics,
    transactions,
)
from tests.kafka.batches import batch

DENIALS = {code for code in Code if code.name.endswith("_AUTHORIZATION_FAILED")}
EVERY_ACL = {
    "resource_type_filter": 1,
    "pattern_type_filter": 1,
    "operation": 1,
    "permission_type": 1,
}
NOBODY = {"producer_id": 987_654, "producer_epoch": 0}
TOPIC_CONFIGS, BROKER_CONFIGS, GROUP_CONFIGS = 2, 4, 32


def verdicts(value):
    """The denials and the authorized operations anywhere in a response."""
    if isinstance(value, list):
        return {each for item in value for each in verdicts(item)}
    found = set()
    for field, inner in asdict(value).items() if isinstance(value, Struct) else ():
        if field.endswith("error_code") and inner in DENIALS:
            found.add(Code(inner).name)
        elif field.endswith("authorized_operations") and inner >= 0:
            found.add(f"{field}={inner:b}")
        else:
            found |= verdicts(inner)
    return found


def about_topic(name):
    named = [metadata.WantedTopic(name=name)]
    looked_up = metadata.MetadataRequest(
        topics=named, allow_auto_topic_creation=False, include_topic_authorized_operations=True
    )
    latest = offsets.ListOffsetsPartition(partition_index=0, timestamp=-1)
    listed = [offsets.ListOffsetsTopic(name=name, partitions=[latest])]
    first = fetch.FetchPartition(partition=0, fetch_offset=0, partition_max_bytes=1)
    fetched = [fetch.FetchTopic(topic=name, partitions=[first])]
    records = [produce.PartitionData(index=0, records=batch(b"value"))]
    produced = [produce.TopicData(name=name, partition_data=records)]
    nothing = [offsets.DeleteRecordsPartition(partition_index=0, offset=0)]
    trimmed = [offsets.DeleteRecordsTopic(name=name, partitions=nothing)]
    new, grown = [topics.NewTopic(name=f"{name}.new")], [topics.Growth(name=name, count=2)]
    missing = [topics.TopicToDelete(name=f"{name}.missing")]
    producers = [transactions.ProducersTopic(name=name, partition_indexes=[0])]
    return [
        (metadata.METADATA, looked_up, 12),
        (offsets.LIST_OFFSETS, offsets.ListOffsetsRequest(replica_id=-1, topics=listed)),
        (fetch.FETCH, fetch.FetchRequest(max_wait_ms=0, min_bytes=0, topics=fetched), 12),
        (produce.PRODUCE, produce.ProduceRequest(acks=1, timeout_ms=9000, topic_data=produced), 9),
        (offsets.DELETE_RECORDS, offsets.DeleteRecordsRequest(topics=trimmed, timeout_ms=9000)),
        (topics.CREATE_TOPICS, topics.CreateTopicsRequest(topics=new, validate_only=True), 4),
        (
            topics.CREATE_PARTITIONS,
            topics.CreatePartitionsRequest(topics=grown, validate_only=True),
        ),
        (topics.DELETE_TOPICS, topics.DeleteTopicsRequest(topics=missing)),
        (transactions.DESCRIBE_PRODUCERS, transactions.DescribeProducersRequest(topics=producers)),
        *about_configs(TOPIC_CONFIGS, name, "retention.ms"),
    ]


def about_configs(kind, name, config):
    resource = {"resource_type": kind, "resource_name": name}
    change = configs.ConfigChange(name=config, config_operation=0, value="50000")
    changed = [configs.ChangedConfigs(**resource, configs=[change])]
    return [
        (
            configs.DESCRIBE_CONFIGS,
            configs.DescribeConfigsRequest(resources=[configs.WantedConfigs(**resource)]),
        ),
        (
            configs.INCREMENTAL_ALTER_CONFIGS,
            configs.IncrementalAlterConfigsRequest(resources=changed, validate_only=True),
        ),
    ]


def commit(group, topic):
    offset = commits.OffsetCommitPartition(partition_index=0, committed_offset=0)
    committed = [commits.OffsetCommitTopic(name=topic, partitions=[offset])]
    return commits.OFFSET_COMMIT, commits.OffsetCommitRequest(group_id=group, topics=committed)


def about_group(name, topic):
    stranger = {"group_id": name, "member_id": "stranger"}
    protocols = [groups.JoinGroupRequestProtocol(name="range", metadata=b"")]
    joining = groups.JoinGroupRequest(
        **stranger, session_timeout_ms=10_000, protocol_type="consumer", protocols=protocols
    )
    wanted = [commits.WantedTopic(name=topic, partition_indexes=[0])]
    fetched = commits.OffsetFetchRequest(groups=[commits.WantedGroup(group_id=name, topics=wanted)])
    unused = [commits.OffsetDeletePartition(partition_index=7)]
    forgotten = [commits.OffsetDeleteTopic(name=topic, partitions=unused)]
    described = group_admin.DescribeGroupsRequest(groups=[name], include_authorized_operations=True)
    shared = [share.WantedGroup(group_id=f"{name}.shared", topics=[])]
    return [
        (groups.FIND_COORDINATOR, groups.FindCoordinatorRequest(coordinator_keys=[name])),
        (groups.FIND_COORDINATOR, groups.FindCoordinatorRequest(key=name), 2),
        (groups.JOIN_GROUP, joining),
        (groups.HEARTBEAT, groups.HeartbeatRequest(**stranger, generation_id=1)),
        (
            groups.SYNC_GROUP,
            groups.SyncGroupRequest(**stranger, generation_id=1, assignments=[]),
            4,
        ),
        (groups.LEAVE_GROUP, groups.LeaveGroupRequest(**stranger), 2),
        (
            consumer_groups.CONSUMER_GROUP_HEARTBEAT,
            consumer_groups.ConsumerGroupHeartbeatRequest(**stranger, member_epoch=5),
        ),
        (
            consumer_groups.CONSUMER_GROUP_DESCRIBE,
            consumer_groups.ConsumerGroupDescribeRequest(group_ids=[name]),
        ),
        (
            consumer_groups.SHARE_GROUP_HEARTBEAT,
            consumer_groups.ShareGroupHeartbeatRequest(**stranger, member_epoch=5),
        ),
        (share.DESCRIBE_SHARE_GROUP_OFFSETS, share.DescribeShareGroupOffsetsRequest(groups=shared)),
        commit(name, topic),
        (commits.OFFSET_FETCH, fetched),
        (commits.OFFSET_DELETE, commits.OffsetDeleteRequest(group_id=name, topics=forgotten)),
        (group_admin.DESCRIBE_GROUPS, described),
        (group_admin.DELETE_GROUPS, group_admin.DeleteGroupsRequest(groups_names=[f"{name}.gone"])),
        *about_configs(GROUP_CONFIGS, name, "consumer.session.timeout.ms"),
    ]


def init(name):
    request = transactions.InitProducerIdRequest(transactional_id=name, transaction_timeout_ms=9000)
    return transactions.INIT_PRODUCER_ID, request


def about_transaction(name, group, topic):
    identity = {"transactional_id": name, **NOBODY}
    added = transactions.AddPartitionsToTxnRequest(
        **{f"v3_and_below_{field}": value for field, value in identity.items()},
        v3_and_below_topics=[transactions.TopicPartitions(name=topic, partitions=[0])],
    )
    return [
        (
            groups.FIND_COORDINATOR,
            groups.FindCoordinatorRequest(key_type=1, coordinator_keys=[name]),
        ),
        init(name),
        (transactions.ADD_PARTITIONS_TO_TXN, added),
        (
            transactions.ADD_OFFSETS_TO_TXN,
            transactions.AddOffsetsToTxnRequest(**identity, group_id=group),
        ),
        (
            commits.TXN_OFFSET_COMMIT,
            commits.TxnOffsetCommitRequest(**identity, group_id=group, topics=[]),
        ),
        (transactions.END_TXN, transactions.EndTxnRequest(**identity, committed=True)),
        (
            transactions.DESCRIBE_TRANSACTIONS,
            transactions.DescribeTransactionsRequest(transactional_ids=[name]),
        ),
    ]


def about_cluster():
    nameless = acls.NewAcl(
        resource_type=2,
        resource_name="",
        principal="User:x",
        host="*",
        operation=3,
        permission_type=3,
    )
    no_acl = acls.DescribeAclsRequest(**EVERY_ACL, principal_filter="User:nobody")
    described = metadata.DescribeClusterRequest(include_cluster_authorized_operations=True)
    return [
        init(None),
        (metadata.DESCRIBE_CLUSTER, described),
        (acls.DESCRIBE_ACLS, no_acl),
        (acls.CREATE_ACLS, acls.CreateAclsRequest(creations=[nameless])),
        (acls.DELETE_ACLS, acls.DeleteAclsRequest(filters=[no_acl])),
        (replicas.DESCRIBE_LOG_DIRS, replicas.DescribeLogDirsRequest(topics=[])),
        (replicas.LIST_PARTITION_REASSIGNMENTS, replicas.ListPartitionReassignmentsRequest()),
        *about_configs(BROKER_CONFIGS, "1", "leader.replication.throttled.rate"),
    ]


def listings(wire):
    """The names that a client is shown."""
    everything = metadata.MetadataRequest(topics=None)
    unfiltered = transactions.ListTransactionsRequest(state_filters=[], producer_id_filters=[])
    found = wire.call(transactions.LIST_TRANSACTIONS, unfiltered).transaction_states
    listed = wire.call(group_admin.LIST_GROUPS, group_admin.ListGroupsRequest()).groups
    named = wire.call(metadata.METADATA, everything).topics
    return {
        "topics": {each.name for each in named if not each.name.startswith("__")},
        "groups": {each.group_id for each in listed},
        "transactions": {each.transactional_id for each in found},
    }
