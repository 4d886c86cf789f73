"""The consumer protocol that classic members embed in their join metadata and assignments.

This module is the core's `ConsumerProtocol`.
"""

from itertools import groupby
from typing import Final, TypeVar

from broker.groups import TopicPartition
from protocols.kafka.codec import MalformedError, Struct, decode, encode
from protocols.kafka.schemas import groups as wire

S = TypeVar("S", bound=Struct)

_VERSION_BYTES: Final = 2


def subscribed(metadata: bytes) -> frozenset[str] | None:
    subscription = _read(wire.ConsumerProtocolSubscription, metadata, 0)
    return None if subscription is None else frozenset(subscription.topics)


def owned(metadata: bytes) -> list[TopicPartition]:
    version = min(1, int.from_bytes(metadata[:_VERSION_BYTES]))
    subscription = _read(wire.ConsumerProtocolSubscription, metadata, version)
    return [] if subscription is None else _partitions(subscription.owned_partitions)


def assigned(assignment: bytes) -> list[TopicPartition] | None:
    if not assignment:
        return []
    read = _read(wire.ConsumerProtocolAssignment, assignment, 0)
    return None if read is None or read.user_data else _partitions(read.assigned_partitions)


def assignment(partitions: list[TopicPartition]) -> bytes:
    topics = [
        wire.TopicPartition(topic=topic, partitions=[index for _, index in run])
        for topic, run in groupby(partitions, lambda key: key[0])
    ]
    table = wire.ConsumerProtocolAssignment(assigned_partitions=topics, user_data=b"")
    return bytes(_VERSION_BYTES) + encode(table, 0)


def _read(table: type[S], data: bytes, version: int) -> S | None:
    """Later versions only append, so any can be read as an earlier one."""
    try:
        return decode(table, data, version, at=_VERSION_BYTES)
    except MalformedError:
        return None


def _partitions(topics: list[wire.TopicPartition]) -> list[TopicPartition]:
    return [(each.topic, index) for each in topics for index in each.partitions]
