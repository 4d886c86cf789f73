"""DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeVar

from broker.errors import BrokerError
from broker.topics import Kind, split_list
from protocols.kafka.broker_configs import Entry
from protocols.kafka.call import Call
from protocols.kafka.codec.primitives import MAX_STRING
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.resources import RESOURCES_A_TURN, Resource, check_count, resource
from protocols.kafka.schemas.configs import (
    ALTER_CONFIGS,
    DESCRIBE_CONFIGS,
    INCREMENTAL_ALTER_CONFIGS,
    LIST_CONFIG_RESOURCES,
    AlterConfigsRequest,
    AlterConfigsResponse,
    AlteredResource,
    ChangedConfigs,
    ConfigChange,
    ConfigResource,
    DescribeConfigsRequest,
    DescribeConfigsResponse,
    DescribedConfig,
    DescribedResource,
    IncrementalAlterConfigsRequest,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
    Operation,
    Origin,
    ReplacedConfigs,
    ResourceType,
    Synonym,
    WantedConfigs,
)

Altered = TypeVar("Altered", ReplacedConfigs, ChangedConfigs)


def _refuse_description(
    request: DescribeConfigsRequest, code: Code, text: str
) -> DescribeConfigsResponse:
    return DescribeConfigsResponse(results=[_result(it, code, text) for it in request.resources])


@serves(DESCRIBE_CONFIGS, refuse=_refuse_description)
def describe_configs(call: Call[DescribeConfigsResponse], request: DescribeConfigsRequest) -> None:
    check_count(request.resources)
    wanted = {(it.resource_type, it.resource_name): it for it in request.resources}.values()
    work = (_describe(call, it, request) for it in wanted)
    call.reply_in_slices(work, RESOURCES_A_TURN, lambda done: DescribeConfigsResponse(results=done))


def _describe(
    call: Call[Any], wanted: WantedConfigs, request: DescribeConfigsRequest
) -> DescribedResource:
    keys = set(wanted.configuration_keys or ())
    try:
        found = resource(call, wanted.resource_type, wanted.resource_name)
        entries = [it for it in found.entries() if not keys or it.name in keys]
        for entry in entries:
            _check_fits(entry.name, entry.value or "")
    except BrokerError as error:
        return _result(wanted, code_for(error), reason(error))
    result = _result(wanted, Code.NONE, None)
    result.configs = [
        DescribedConfig(
            name=it.name,
            value=it.value,
            read_only=it.read_only,
            is_default=it.origin is Origin.DEFAULT,
            config_source=it.origin,
            synonyms=_synonyms(it) if request.include_synonyms else [],
            config_type=it.kind.value,
            documentation=it.meaning if request.include_documentation else None,
        )
        for it in entries
    ]
    return result


def _result(wanted: WantedConfigs, code: Code, text: str | None) -> DescribedResource:
    return DescribedResource(
        error_code=code,
        error_message=text,
        resource_type=wanted.resource_type,
        resource_name=wanted.resource_name,
    )


def _synonyms(entry: Entry) -> list[Synonym]:
    """Every place that gives the config a value, the one in force first."""
    own = Synonym(name=entry.name, value=entry.value, source=entry.origin)
    if entry.inherited is None:
        return [own]
    return [own, entry.inherited] if entry.origin is Origin.TOPIC else [entry.inherited]


def _refuse_change(
    request: AlterConfigsRequest | IncrementalAlterConfigsRequest, code: Code, text: str
) -> AlterConfigsResponse:
    return AlterConfigsResponse(
        responses=[
            _altered(it.resource_type, it.resource_name, code, text) for it in request.resources
        ]
    )


@serves(ALTER_CONFIGS, refuse=_refuse_change)
def alter_configs(call: Call[AlterConfigsResponse], request: AlterConfigsRequest) -> None:
    def replaced(found: Resource, wanted: ReplacedConfigs) -> dict[str, str]:
        return {it.name: _given(it.name, it.value) for it in wanted.configs}

    _alter(call, request.resources, replaced, request.validate_only)


@serves(INCREMENTAL_ALTER_CONFIGS, refuse=_refuse_change)
def incremental_alter_configs(
    call: Call[AlterConfigsResponse], request: IncrementalAlterConfigsRequest
) -> None:
    def changed(found: Resource, wanted: ChangedConfigs) -> dict[str, str]:
        for change in wanted.configs:
            if change.config_operation != Operation.DELETE:
                _given(change.name, change.value)
        overrides = dict(found.overrides())
        for change in wanted.configs:
            if change.config_operation == Operation.DELETE:
                overrides.pop(change.name, None)
            else:
                overrides[change.name] = _value_after(found, change)
                _check_fits(change.name, overrides[change.name])
        return overrides

    _alter(call, request.resources, changed, request.validate_only)


def _alter(
    call: Call[Any],
    resources: Sequence[Altered],
    overrides_of: Callable[[Resource, Altered], dict[str, str]],
    validate_only: bool,
) -> None:
    """Each resource is changed as a whole or not at all."""
    check_count(resources)
    times = Counter((it.resource_type, it.resource_name) for it in resources)

    def alter(wanted: Altered) -> AlteredResource:
        key = wanted.resource_type, wanted.resource_name
        try:
            if times[key] > 1 or len({it.name for it in wanted.configs}) < len(wanted.configs):
                raise Refused(Code.INVALID_REQUEST, "a resource or a config is named twice")
            if key == (ResourceType.TOPIC, ""):
                raise Refused(Code.INVALID_REQUEST, "a topic's configs need the topic's name")
            found = resource(call, *key)
            found.replace(overrides_of(found, wanted), validate_only)
        except BrokerError as error:
            return _altered(*key, code_for(error), reason(error))
        return _altered(*key, Code.NONE, None)

    work = map(alter, resources)
    call.reply_in_slices(work, RESOURCES_A_TURN, lambda done: AlterConfigsResponse(responses=done))


def _altered(resource_type: int, name: str, code: Code, text: str | None) -> AlteredResource:
    return AlteredResource(
        error_code=code, error_message=text, resource_type=resource_type, resource_name=name
    )


def _value_after(found: Resource, change: ConfigChange) -> str:
    value, operation = _given(change.name, change.value), change.config_operation
    if operation == Operation.SET:
        return value
    if operation not in (Operation.APPEND, Operation.SUBTRACT):
        raise Refused(Code.INVALID_REQUEST, f"there is no config operation {operation}")
    entry = next((it for it in found.entries() if it.name == change.name), None)
    if entry is None or entry.kind is not Kind.LIST:
        raise Refused(Code.INVALID_CONFIG, f"{change.name!r} is not a config that holds a list")
    items, given = split_list(entry.value or ""), dict.fromkeys(split_list(value))
    if operation == Operation.APPEND:
        return ",".join(dict.fromkeys(items) | given)
    return ",".join(item for item in items if item not in given)


def _check_fits(name: str, value: str) -> None:
    """Appending, or REST, can make a list of subscriptions that no Kafka string holds."""
    if (size := len(value.encode())) > MAX_STRING:
        text = f"{name} has {size} bytes, and Kafka's protocol carries {MAX_STRING}; use REST"
        raise Refused(Code.INVALID_CONFIG, text)


def _given(name: str, value: str | None) -> str:
    if value is None:
        raise Refused(Code.INVALID_REQUEST, f"the config {name!r} has a null value")
    return value


_NAMES: Final[dict[int, Callable[[Call[Any]], list[str]]]] = {
    ResourceType.TOPIC: lambda call: [
        it.name for it in call.client.namespace.topics.visible(call.client)
    ],
    ResourceType.BROKER: lambda call: list(map(str, call.brokers)),
    ResourceType.BROKER_LOGGER: lambda call: [],
    ResourceType.CLIENT_METRICS: lambda call: [],
    ResourceType.GROUP: lambda call: call.client.namespace.groups.configs.names(call.client),
}


@serves(LIST_CONFIG_RESOURCES)
def list_config_resources(
    call: Call[ListConfigResourcesResponse], request: ListConfigResourcesRequest
) -> ListConfigResourcesResponse:
    # Version 0 was ListClientMetricsResources.
    kinds = [ResourceType.CLIENT_METRICS] if call.version == 0 else request.resource_types
    if not _NAMES.keys() >= set(kinds):
        raise Refused(Code.UNSUPPORTED_VERSION, "an unknown resource type was asked for")
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(resource_type=kind, resource_name=name)
            for kind, names in _NAMES.items()
            if not kinds or kind in kinds
            for name in names(call)
        ]
    )
