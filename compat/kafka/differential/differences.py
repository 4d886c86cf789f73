"""What the differential test does not compare. docs/compatibility/kafka.md gives the reasons."""

from operator import attrgetter

from protocols.kafka.schemas import share
from protocols.kafka.schemas.configs import Origin
from tests.kafka.batches import records

# Fields whose values are each broker's own.
OWN_VALUES = {
    "CreatedConfig.value",
    "DescribedPartition.start_offset",
    "acknowledge_error_message",
    "assignment_epoch",
    "cluster_id",
    "error_message",
    "heartbeat_interval_ms",
    "port",
}
# Configs that only one of the brokers has, or whose defaults differ in value or source.
OWN_CONFIGS = (
    "consumer.heartbeat.interval.ms",
    "diskless.enable",
    "fifo",
    "max.decompressed.message.bytes",
    "max.message.bytes",
    "mesh.subject",
    "min.insync.replicas",
    "placement",
    "share.delivery.count.limit",
    "share.heartbeat.interval.ms",
    "share.isolation.level",
    "share.partition.max.record.locks",
    "streams.",
    "subscriptions",
)
SHARE_RESPONSES = (share.ShareFetchResponse, share.ShareAcknowledgeResponse)
ASSIGNED = ("NamedPartitions.partitions", "TopicPartitions.partitions")
SET_BY_A_CLIENT = (Origin.TOPIC, Origin.GROUP)
# Lists that Apache Kafka gives in the order of a hash table, and the field to sort each by.
UNORDERED = {
    "AlterConfigsResponse.responses": "resource_name",
    "ConsumerGroup.members": "member_id",
    "CreatePartitionsResponse.results": "name",
    "CreateTopicsResponse.topics": "name",
    "CreatedTopic.configs": "name",
    "DeleteGroupsResponse.results": "group_id",
    "DeleteTopicsResponse.responses": "name topic_id",
    "DescribeConfigsResponse.results": "resource_name",
    "DescribeGroupsResponse.groups": "group_id",
    "DescribeTopicPartitionsResponse.topics": "name",
    "DescribedGroup.members": "member_id",
    "DescribedResource.configs": "name",
    "JoinGroupResponse.members": "member_id",
    "ListedTopic.partitions": "partition_index",
    "MetadataResponse.topics": "name topic_id",
    "OffsetCommitResponse.topics": "name",
    "TopicMetadata.partitions": "partition_index",
    "TopicOutcome.partitions": "partition_index",
}


def comparable(table, field, translated=lambda it: it):
    """The value of a field in an answer, without what may differ between the brokers."""
    value, place = getattr(table, field), f"{type(table).__name__}.{field}"
    if field in OWN_VALUES or place in OWN_VALUES:
        return None
    if field == "records":
        return _records(table)
    if field == "acquired_records":
        return _delivery_counts(table)
    if isinstance(table, SHARE_RESPONSES) and field == "responses":
        return [it for it in value if any(map(_has_news, it.partitions))]
    if field == "subscribed_topic_names" or place in ASSIGNED:
        return sorted(value)
    if field == "configs":
        value = [it for it in value or () if _is_common(it)]
    if field == "aborted_transactions":
        return value or []
    if field == "synonyms":
        value = [it for it in value if it.source in SET_BY_A_CLIENT]
    if place in UNORDERED:
        key = attrgetter(*UNORDERED[place].split())
        value = sorted(value, key=lambda it: repr(key(translated(it))))
    return value


def _is_common(config):
    is_set = config.config_source in SET_BY_A_CLIENT
    return is_set or not config.name.startswith(OWN_CONFIGS)


def _records(partition):
    """A share consumer skips the records that Apache Kafka sends beside the acquired ones."""
    found = records(b"".join(partition.records or ()))
    if isinstance(partition, share.FetchedPartition):
        found = [it for it in found if it.offset in _delivery_counts(partition)]
    return [(it.offset, it.timestamp, it.value) for it in found]


def _delivery_counts(partition):
    return {
        offset: run.delivery_count
        for run in partition.acquired_records
        for offset in range(run.first_offset, run.last_offset + 1)
    }


def _has_news(partition):
    fields = ("error_code", "acknowledge_error_code", "acquired_records")
    return any(getattr(partition, field, None) for field in fields)
