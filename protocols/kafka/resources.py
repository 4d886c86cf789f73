"""What has configs, in Kafka's sense: a topic, a group, and the broker."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sized
from typing import Any, Final, NamedTuple, Protocol

from broker.access.user import Right
from broker.groups import configs as group_configs
from broker.settings import CoreSettings
from broker.topics import config as topic_configs
from broker.topics.config import Kind, Option, TopicConfig
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.naming import topic_by_name
from protocols.kafka.schemas.configs import Origin, ResourceType, Synonym

# A few bytes of request stand for forty configs, all checked or written out on the loop.
MAX_RESOURCES: Final = 10_000
RESOURCES_A_TURN: Final = 20
# The broker config that gives a topic config its default.
_BROKER_NAMES: Final = {
    "cleanup.policy": "log.cleanup.policy",
    "compression.type": "compression.type",
    "delete.retention.ms": "log.cleaner.delete.retention.ms",
    "max.compaction.lag.ms": "log.cleaner.max.compaction.lag.ms",
    "max.message.bytes": "message.max.bytes",
    "message.timestamp.after.max.ms": "log.message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms": "log.message.timestamp.before.max.ms",
    "message.timestamp.type": "log.message.timestamp.type",
    "min.cleanable.dirty.ratio": "log.cleaner.min.cleanable.ratio",
    "min.compaction.lag.ms": "log.cleaner.min.compaction.lag.ms",
    "min.insync.replicas": "min.insync.replicas",
    "retention.bytes": "log.retention.bytes",
    "retention.ms": "log.retention.ms",
    "segment.bytes": "log.segment.bytes",
    "segment.ms": "log.roll.ms",
}
# Broker configs that are settings of the node under another name.
_SETTING_NAMES: Final = {
    "auto.create.topics.enable": "kafka_auto_create_topics",
    "fetch.max.bytes": "kafka_max_fetch_bytes",
    "group.consumer.heartbeat.interval.ms": "group_heartbeat_interval_ms",
    "group.consumer.session.timeout.ms": "group_session_timeout_ms",
    "max.connections": "max_connections",
    "num.partitions": "default_partitions",
    "socket.request.max.bytes": "kafka_max_request_bytes",
}


class Entry(NamedTuple):
    """One config of a resource."""

    name: str
    value: str | None
    origin: Origin
    kind: Kind
    meaning: str
    inherited: Synonym | None = None  # the broker config that stands behind it


class Resource(Protocol):
    read_only: bool

    def entries(self) -> list[Entry]: ...

    def overrides(self) -> Mapping[str, str]: ...

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None: ...


def resource(call: Call[Any], resource_type: int, name: str) -> Resource:
    if resource_type == ResourceType.TOPIC:
        return _Topic(call, name)
    if resource_type == ResourceType.GROUP:
        return _Group(call, name)
    if resource_type == ResourceType.BROKER:
        return _Broker(call, name)
    text = f"resource type {resource_type} has no configs here; topics, groups and the broker do"
    raise Refused(Code.INVALID_REQUEST, text)


def check_count(resources: Sized) -> None:
    if len(resources) > MAX_RESOURCES:
        text = f"the request names {len(resources)} resources; the limit is {MAX_RESOURCES}"
        raise Refused(Code.POLICY_VIOLATION, text)


def topic_entries(overrides: Mapping[str, str], settings: CoreSettings) -> list[Entry]:
    return [
        _entry(option, overrides, Origin.TOPIC, settings, _BROKER_NAMES.get(name))
        for name, option in topic_configs.OPTIONS.items()
    ]


class _Topic:
    read_only = False

    def __init__(self, call: Call[Any], name: str) -> None:
        self._client = call.client
        self._topic = topic_by_name(call.client, name)

    def entries(self) -> list[Entry]:
        return topic_entries(self.overrides(), self._client.space.settings)

    def overrides(self) -> Mapping[str, str]:
        return self._topic.config.overrides

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        client, topic, topics = self._client, self._topic, self._client.space.topics
        topic.require(client, Right.MANAGE)
        change = topics.check_change if validate_only else topics.change
        change(client, topic, len(topic.partitions), TopicConfig(overrides, client.space.settings))


class _Group:
    read_only = False

    def __init__(self, call: Call[Any], name: str) -> None:
        if not name:
            raise Refused(Code.INVALID_REQUEST, "a group's configs need the group's name")
        self._client = call.client
        self._configs = call.client.space.groups.configs
        self._name = name

    def entries(self) -> list[Entry]:
        overrides, settings = self.overrides(), self._client.space.settings
        return [
            _entry(it, overrides, Origin.GROUP, settings) for it in group_configs.OPTIONS.values()
        ]

    def overrides(self) -> Mapping[str, str]:
        return self._configs.overrides(self._client, self._name)

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        self._configs.configure(self._client, self._name, overrides, dry_run=validate_only)


class _Broker:
    """A node, or with an empty name the cluster's dynamic defaults, of which there are none."""

    read_only = True

    def __init__(self, call: Call[Any], name: str) -> None:
        if name and name not in map(str, call.brokers):
            raise Refused(Code.INVALID_REQUEST, f"there is no broker {name!r}")
        self._call = call
        self._id = name

    def entries(self) -> list[Entry]:
        if not self._id:
            return []
        entries = [*self._facts(), *self._settings(), *self._topic_defaults()]
        return sorted(entries, key=lambda it: it.name)

    def overrides(self) -> Mapping[str, str]:
        return {}

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        text = "the broker's configs cannot be changed while it runs; see `triwire serve --help`"
        raise Refused(Code.INVALID_REQUEST, text)

    def _facts(self) -> list[Entry]:
        host, port = self._call.brokers[int(self._id)]
        listener = f"KAFKA://[{host}]:{port}" if ":" in host else f"KAFKA://{host}:{port}"
        facts = [
            ("advertised.listeners", listener, Kind.LIST, "Its address for this client."),
            ("broker.id", self._id, Kind.INT, "The id of the node."),
            ("node.id", self._id, Kind.INT, "The id of the node."),
            ("default.replication.factor", 1, Kind.INT, "A partition has one replica."),
            ("delete.topic.enable", "true", Kind.BOOLEAN, "Topics can be deleted."),
        ]
        return [Entry(n, str(v), Origin.STATIC_BROKER, kind, why) for n, v, kind, why in facts]

    def _settings(self) -> list[Entry]:
        declared = {
            field.name: (getattr(settings, field.name), field)
            for settings in (self._call.settings, self._call.client.space.settings)
            for field in dataclasses.fields(settings)
        }
        entries = []
        for name, setting in _SETTING_NAMES.items():
            value, field = declared[setting]
            origin = Origin.DEFAULT if value == field.default else Origin.STATIC_BROKER
            kind = Kind.BOOLEAN if isinstance(value, bool) else Kind.INT
            meaning = f"{field.metadata['meaning']} This is the setting {setting}."
            entries.append(Entry(name, str(value).lower(), origin, kind, meaning))
        return entries

    def _topic_defaults(self) -> list[Entry]:
        return [
            it._replace(name=it.inherited.name, inherited=None)
            for it in topic_entries({}, self._call.client.space.settings)
            if it.inherited is not None
        ]


def _entry(
    option: Option,
    overrides: Mapping[str, str],
    origin: Origin,
    settings: CoreSettings,
    broker_name: str | None = None,
) -> Entry:
    default = option.default_for(settings)
    as_shipped = not option.setting or default == str(getattr(CoreSettings, option.setting))
    fallback = Origin.DEFAULT if as_shipped else Origin.STATIC_BROKER
    return Entry(
        option.name,
        overrides.get(option.name, default),
        origin if option.name in overrides else fallback,
        option.kind,
        option.meaning,
        Synonym(name=broker_name, value=default, source=fallback) if broker_name else None,
    )
