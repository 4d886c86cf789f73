"""Triwire's settings and fixed values, under the names of Apache Kafka's broker configs."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from broker.groups import (
    ASSIGNORS,
    GROUP_OPTIONS,
    SHARE_DELIVERIES,
    SHARE_IN_FLIGHT,
    SHARE_LOCK,
    SWEEP_MS,
)
from broker.settings import HOUR, MINUTE
from broker.topics import INT_MAX, PRODUCER_IDLE_MS, Kind, Option
from broker.transactions import TRANSACTION_IDLE_MS
from protocols.kafka.call import Call
from protocols.kafka.sasl import MECHANISMS
from protocols.kafka.schemas.configs import Origin, Synonym

# The store is not a directory per partition, and its real path is hidden from tenants.
LOG_DIR: Final = "/triwire"
MAX_PAGE_PARTITIONS: Final = 2000  # in one DescribeTopicPartitions response

# The broker config that gives a topic config its default.
TOPIC_DEFAULTS: Final = {
    "cleanup.policy": "log.cleanup.policy",
    "compression.gzip.level": "compression.gzip.level",
    "compression.lz4.level": "compression.lz4.level",
    "compression.type": "compression.type",
    "compression.zstd.level": "compression.zstd.level",
    "delete.retention.ms": "log.cleaner.delete.retention.ms",
    "file.delete.delay.ms": "log.segment.delete.delay.ms",
    "flush.messages": "log.flush.interval.messages",
    "index.interval.bytes": "log.index.interval.bytes",
    "local.retention.bytes": "log.local.retention.bytes",
    "local.retention.ms": "log.local.retention.ms",
    "max.compaction.lag.ms": "log.cleaner.max.compaction.lag.ms",
    "max.message.bytes": "message.max.bytes",
    "message.timestamp.after.max.ms": "log.message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms": "log.message.timestamp.before.max.ms",
    "message.timestamp.type": "log.message.timestamp.type",
    "min.cleanable.dirty.ratio": "log.cleaner.min.cleanable.ratio",
    "min.compaction.lag.ms": "log.cleaner.min.compaction.lag.ms",
    "min.insync.replicas": "min.insync.replicas",
    "preallocate": "log.preallocate",
    "retention.bytes": "log.retention.bytes",
    "retention.ms": "log.retention.ms",
    "segment.bytes": "log.segment.bytes",
    "segment.index.bytes": "log.index.size.max.bytes",
    "segment.ms": "log.roll.ms",
    "unclean.leader.election.enable": "unclean.leader.election.enable",
}
# Broker configs that are settings of the node under another name.
SETTINGS: Final = {
    "auto.create.topics.enable": "kafka_auto_create_topics",
    "fetch.max.bytes": "kafka_max_fetch_bytes",
    "group.consumer.heartbeat.interval.ms": "group_heartbeat_interval_ms",
    "group.consumer.max.size": "group_max_size",
    "group.consumer.session.timeout.ms": "group_session_timeout_ms",
    "group.max.session.timeout.ms": "group_max_session_timeout_ms",
    "group.max.size": "group_max_size",
    "group.min.session.timeout.ms": "group_min_session_timeout_ms",
    "group.share.heartbeat.interval.ms": "group_heartbeat_interval_ms",
    "group.share.max.size": "group_max_size",
    "group.share.session.timeout.ms": "group_session_timeout_ms",
    "log.retention.hours": "retention_ms",
    "max.connections": "max_connections",
    "max.decompressed.message.bytes": "kafka_max_decompressed_bytes",
    "num.partitions": "default_partitions",
    "offset.metadata.max.bytes": "max_offset_metadata",
    "offsets.retention.minutes": "offset_retention_ms",
    "sasl.server.max.receive.size": "max_login_bytes",
    "socket.request.max.bytes": "kafka_max_request_bytes",
    "transaction.max.timeout.ms": "max_transaction_ms",
}
# Kafka counts these in larger units than milliseconds. A part of a unit is rounded up.
_UNITS: Final = {"log.retention.hours": HOUR, "offsets.retention.minutes": MINUTE}
# The group configs whose defaults Kafka gives as `group.` and the same name.
_SHARE_DEFAULTS: Final = (SHARE_DELIVERIES, SHARE_IN_FLIGHT, SHARE_LOCK)
_FIXED: Final = (
    ("default.replication.factor", 1, Kind.INT, "A partition has one replica."),
    ("delete.topic.enable", "true", Kind.BOOLEAN, "Topics can be deleted."),
    ("group.consumer.assignors", ",".join(ASSIGNORS), Kind.LIST, "The first is the default."),
    ("group.initial.rebalance.delay.ms", 0, Kind.INT, "A new group does not wait for members."),
    ("log.dirs", LOG_DIR, Kind.LIST, "The name that DescribeLogDirs gives the store."),
    ("max.request.partition.size.limit", MAX_PAGE_PARTITIONS, Kind.INT, "Partitions in one page."),
    ("offsets.retention.check.interval.ms", SWEEP_MS, Kind.LONG, "The longest between checks."),
    ("producer.id.expiration.ms", PRODUCER_IDLE_MS, Kind.INT, "When an idle one is forgotten."),
    ("sasl.enabled.mechanisms", ",".join(MECHANISMS), Kind.LIST, "The ways to log in by SASL."),
    (
        "transactional.id.expiration.ms",
        TRANSACTION_IDLE_MS,
        Kind.INT,
        "When an idle id is dropped.",
    ),
)
# The only broker configs that can be set. No replica is ever copied, so no rate is exceeded.
THROTTLES: Final = {
    name: Option(name, Kind.LONG, None)
    for name in (
        "follower.replication.throttled.rate",
        "leader.replication.throttled.rate",
        "replica.alter.log.dirs.io.max.bytes.per.second",
    )
}


class Throttles(dict[tuple[str, str], dict[str, str]]):
    """The throttles set since the node started, by the names of a namespace and of a broker."""


class Entry(NamedTuple):
    """One config of a resource."""

    name: str
    value: str | None
    origin: Origin
    kind: Kind
    meaning: str
    inherited: Synonym | None = None  # the broker config that gives its default
    read_only: bool = False


def node_entries(call: Call[Any], node_id: int) -> Iterator[Entry]:
    """A node's configs, except for those that are the defaults of topics."""
    host, port = call.brokers[node_id]
    listener = f"KAFKA://[{host}]:{port}" if ":" in host else f"KAFKA://{host}:{port}"
    identity = (
        ("advertised.listeners", listener, Kind.LIST, "The node's address for this client."),
        ("broker.id", node_id, Kind.INT, "The id of the node."),
        ("node.id", node_id, Kind.INT, "The id of the node."),
    )
    for name, value, kind, meaning in (*identity, *_FIXED):
        yield Entry(name, str(value), Origin.STATIC_BROKER, kind, meaning)
    for option in map(GROUP_OPTIONS.__getitem__, _SHARE_DEFAULTS):
        yield Entry(
            f"group.{option.name}", option.default, Origin.DEFAULT, Kind.INT, option.meaning
        )
    yield from _setting_entries(call)


def _setting_entries(call: Call[Any]) -> Iterator[Entry]:
    declared = {
        field.name: (getattr(settings, field.name), field)
        for settings in (call.settings, call.client.shard.settings)
        for field in dataclasses.fields(settings)
    }
    for name, setting in SETTINGS.items():
        value, field = declared[setting]
        origin = Origin.DEFAULT if value == field.default else Origin.STATIC_BROKER
        meaning = f"{field.metadata['meaning']} This is the setting {setting}."
        if isinstance(value, bool):
            yield Entry(name, str(value).lower(), origin, Kind.BOOLEAN, meaning)
        else:
            number = min(-(-value // _UNITS.get(name, 1)), INT_MAX)  # tools parse it as 32 bits
            yield Entry(name, str(number), origin, Kind.INT, meaning)
