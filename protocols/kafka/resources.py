"""Kafka's config resources: topics, groups and brokers."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any, Final, Protocol

from broker.access import CLUSTER, Right
from broker.groups import GROUP_OPTIONS
from broker.settings import CoreSettings
from broker.topics import INERT, TOPIC_OPTIONS, Kind, Option, TopicConfig
from protocols.kafka.broker_configs import THROTTLES, TOPIC_DEFAULTS, Entry, Throttles, node_entries
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.naming import topic_by_name
from protocols.kafka.schemas.configs import Origin, ResourceType, Synonym

# A resource takes a few bytes to name, but has some forty configs to check or encode on the loop.
MAX_RESOURCES: Final = 10_000
RESOURCE_WEIGHT: Final = 50  # the work of one, in records of a `TurnBudget`


class Resource(Protocol):
    def entries(self) -> list[Entry]: ...

    def overrides(self) -> Mapping[str, str]: ...

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None: ...


def resource(call: Call[Any], resource_type: int, name: str, right: Right) -> Resource:
    """The resource, for a client that has DESCRIBE_CONFIGS or ALTER_CONFIGS, as `right` says."""
    if resource_type == ResourceType.TOPIC:
        return _Topic(call, name, right)
    if resource_type == ResourceType.GROUP:
        return _Group(call, name, right)
    restating = right is Right.ALTER_CONFIGS and call.client.may(Right.DECLARE, CLUSTER, "")
    if not restating:  # which `_Broker.replace` holds to a change of nothing
        call.client.require(right, CLUSTER, "")
    if resource_type == ResourceType.BROKER:
        return _Broker(call, name)
    if resource_type in (ResourceType.BROKER_LOGGER, ResourceType.CLIENT_METRICS) and name:
        return _Unconfigurable()
    text = f"resource type {resource_type} has no configs here; topics, groups and the broker do"
    raise Refused(Code.INVALID_REQUEST, text)


def check_count(resources: Sized) -> None:
    if len(resources) > MAX_RESOURCES:
        text = f"the request names {len(resources)} resources; the limit is {MAX_RESOURCES}"
        raise Refused(Code.POLICY_VIOLATION, text)


def topic_entries(overrides: Mapping[str, str], settings: CoreSettings) -> list[Entry]:
    if "compact" in overrides.get("cleanup.policy", ""):
        settings = replace(settings, object_store="")  # such a topic stays local
    return [
        _entry(option, overrides, Origin.TOPIC, settings, TOPIC_DEFAULTS.get(name))
        for name, option in TOPIC_OPTIONS.items()
    ]


class _Topic:
    def __init__(self, call: Call[Any], name: str, right: Right) -> None:
        self._client = call.client
        self._topic = topic_by_name(call.client, name, right)

    def entries(self) -> list[Entry]:
        return topic_entries(self.overrides(), self._client.shard.settings)

    def overrides(self) -> Mapping[str, str]:
        return self._topic.config.overrides

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        client, topic, topics = self._client, self._topic, self._client.namespace.topics
        change = topics.check_change if validate_only else topics.change
        change(client, topic, len(topic.partitions), TopicConfig(overrides, client.shard.settings))


class _Group:
    def __init__(self, call: Call[Any], name: str, right: Right) -> None:
        if not name:
            raise Refused(Code.INVALID_REQUEST, "a group's configs need the group's name")
        self._client = call.client
        self._configs = call.client.namespace.groups.configs
        self._name = name
        self._overrides = self._configs.overrides(call.client, name, right)

    def entries(self) -> list[Entry]:
        overrides, settings = self.overrides(), self._client.shard.settings
        return [_entry(it, overrides, Origin.GROUP, settings) for it in GROUP_OPTIONS.values()]

    def overrides(self) -> Mapping[str, str]:
        return self._overrides

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        self._configs.configure(self._client, self._name, overrides, dry_run=validate_only)


class _Unconfigurable:
    """A broker's loggers, or a subscription to client metrics. Triwire has neither."""

    def entries(self) -> list[Entry]:
        return []

    def overrides(self) -> Mapping[str, str]:
        return {}

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        if overrides:
            raise Refused(Code.INVALID_REQUEST, "loggers and client metrics have no configs here")


class _Broker:
    """A node, or with an empty name the cluster's dynamic defaults."""

    def __init__(self, call: Call[Any], name: str) -> None:
        if name and name not in map(str, call.brokers):
            raise Refused(Code.INVALID_REQUEST, f"there is no broker {name!r}")
        self._call = call
        self._id = name
        self._throttles = call.handler.shared(Throttles)
        self._key = (call.client.namespace.name, name)

    def entries(self) -> list[Entry]:
        origin = Origin.DYNAMIC_BROKER if self._id else Origin.DYNAMIC_DEFAULT_BROKER
        entries = [Entry(*it, origin, Kind.LONG, INERT) for it in self.overrides().items()]
        if self._id:
            fixed = list(node_entries(self._call, int(self._id)))
            fixed += (
                it._replace(name=it.inherited.name, inherited=None)
                for it in topic_entries({}, self._call.client.shard.settings)
                if it.inherited is not None
            )
            entries += (it._replace(read_only=True) for it in fixed)
        return sorted(entries, key=lambda it: it.name)

    def overrides(self) -> Mapping[str, str]:
        return self._throttles.get(self._key, {})

    def replace(self, overrides: Mapping[str, str], validate_only: bool) -> None:
        """Only a real change needs the right, since tools clear throttles that were never set."""
        for name in sorted(overrides.keys() - THROTTLES.keys()):
            text = f"{name[:100]!r} cannot be set while the broker runs; see `triwire serve --help`"
            raise Refused(Code.INVALID_REQUEST, text)
        rates = {name: THROTTLES[name].checked(value) for name, value in overrides.items()}
        if rates != self.overrides():
            self._call.client.require(Right.ALTER_CONFIGS, CLUSTER, "")
        if not validate_only:
            self._throttles[self._key] = rates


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
