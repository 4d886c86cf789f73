"""Finds the partition that a request names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from broker.access import Right
from broker.errors import missing
from broker.node import Client
from broker.topics import NotLeaderOrFollower, Partition
from protocols.kafka.codec import NO_UUID
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused

if TYPE_CHECKING:
    from protocols.kafka.call import Call


def find_partition(
    client: Client, right: Right | None, topic: str, index: int, topic_id: bytes = NO_UUID
) -> Partition:
    """Look up by topic id if one is given, else by name. A `right` of None accepts any right."""
    topics = client.namespace.topics
    if topic_id != NO_UUID:
        if topic_id not in topics.by_uuid:
            raise missing("topic id", topic_id.hex())
        topic = topics.by_uuid[topic_id].name
    return topics.open(client, topic, right).partition(index)


def find_led(
    call: Call[Any], right: Right | None, topic: str, index: int, topic_id: bytes = NO_UUID
) -> Partition:
    """As `find_partition`, for a request that only the partition's leader may serve."""
    spread = call.handler.spread
    if spread is not None:
        return spread.partition(right, topic, index, topic_id)
    partition = find_partition(call.client, right, topic, index, topic_id)
    if partition.remote is not None:  # the namespace got its first shards during this request
        raise NotLeaderOrFollower.of(partition.topic.name, index)
    return partition


def check_leader_epoch(partition: Partition, expected: int) -> None:
    """Refuse a client whose metadata, if it names an epoch, is older or newer than this node's."""
    if expected >= 0 and expected != partition.epoch:
        code = Code.FENCED_LEADER_EPOCH if expected < partition.epoch else Code.UNKNOWN_LEADER_EPOCH
        raise Refused(code, f"the leader epoch is {partition.epoch}, not {expected}")
