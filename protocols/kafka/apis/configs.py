"""DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeVar

from broker.access import Right
from broker.errors import BrokerError
from broker.topics import Kind, split_list
from protocols.kafka.broker_configs import Entry
from protocols.kafka.call import Call
from protocols.kafka.codec.primitives import MAX_STRING
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.resources import RESOURCE_WEIGHT, Resource, check_count, resource
from protocols.kafka.schemas import configs as wire

Altered = TypeVar("Altered", wire.ReplacedConfigs, wire.ChangedConfigs)


def _refuse_description(
    request: wire.DescribeConfigsRequest, code: Code, text: str
) -> wire.DescribeConfigsResponse:
    return wire.DescribeConfigsResponse(
        results=[_result(it, code, text) for it in request.resources]
    )


@serves(wire.DESCRIBE_CONFIGS, refuse=_refuse_description)
def describe_configs(
    call: Call[wire.DescribeConfigsResponse], request: wire.DescribeConfigsRequest
) -> None:
    check_count(request.resources)
    wanted = {(it.resource_type, it.resource_name): it for it in request.resources}.values()
    work = (_describe(call, it, request) for it in wanted)
    call.reply_in_slices(
        work, RESOURCE_WEIGHT, lambda done: wire.DescribeConfigsResponse(results=done)
    )


def _describe(
    call: Call[Any], wanted: wire.WantedConfigs, request: wire.DescribeConfigsRequest
) -> wire.DescribedResource:
    keys = set(wanted.configuration_keys or ())
    try:
        found = resource(call, wanted.resource_type, wanted.resource_name, Right.DESCRIBE_CONFIGS)
        entries = [it for it in found.entries() if not keys or it.name in keys]
        for entry in entries:
            _check_fits(entry.name, entry.value or "")
    except BrokerError as error:
        return _result(wanted, code_for(error), reason(error))
    result = _result(wanted, Code.NONE, None)
    result.configs = [
        wire.DescribedConfig(
            name=it.name,
            value=it.value,
            read_only=it.read_only,
            is_default=it.origin is wire.Origin.DEFAULT,
            config_source=it.origin,
            synonyms=_synonyms(it) if request.include_synonyms else [],
            config_type=it.kind.value,
            documentation=it.meaning if request.include_documentation else None,
        )
        for it in entries
    ]
    return result


def _result(wanted: wire.WantedConfigs, code: Code, text: str | None) -> wire.DescribedResource:
    return wire.DescribedResource(
        error_code=code,
        error_message=text,
        resource_type=wanted.resource_type,
        resource_name=wanted.resource_name,
    )


def _synonyms(entry: Entry) -> list[wire.Synonym]:
    """List every source of a value for the config, starting with the one in force."""
    own = wire.Synonym(name=entry.name, value=entry.value, source=entry.origin)
    if entry.inherited is None:
        return [own]
    return [own, entry.inherited] if entry.origin is wire.Origin.TOPIC else [entry.inherited]


def _refuse_change(
    request: wire.AlterConfigsRequest | wire.IncrementalAlterConfigsRequest, code: Code, text: str
) -> wire.AlterConfigsResponse:
    return wire.AlterConfigsResponse(
        responses=[
            _altered(it.resource_type, it.resource_name, code, text) for it in request.resources
        ]
    )


@serves(wire.ALTER_CONFIGS, refuse=_refuse_change)
def alter_configs(call: Call[wire.AlterConfigsResponse], request: wire.AlterConfigsRequest) -> None:
    def replaced(found: Resource, wanted: wire.ReplacedConfigs) -> dict[str, str]:
        return {it.name: _required_value(it.name, it.value) for it in wanted.configs}

    _alter(call, request.resources, replaced, request.validate_only)


@serves(wire.INCREMENTAL_ALTER_CONFIGS, refuse=_refuse_change)
def incremental_alter_configs(
    call: Call[wire.AlterConfigsResponse], request: wire.IncrementalAlterConfigsRequest
) -> None:
    def changed(found: Resource, wanted: wire.ChangedConfigs) -> dict[str, str]:
        for change in wanted.configs:
            if change.config_operation != wire.Operation.DELETE:
                _required_value(change.name, change.value)
        overrides = dict(found.overrides())
        for change in wanted.configs:
            if change.config_operation == wire.Operation.DELETE:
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

    def alter(wanted: Altered) -> wire.AlteredResource:
        key = wanted.resource_type, wanted.resource_name
        try:
            if times[key] > 1 or len({it.name for it in wanted.configs}) < len(wanted.configs):
                raise Refused(Code.INVALID_REQUEST, "a resource or a config is named twice")
            if key == (wire.ResourceType.TOPIC, ""):
                raise Refused(Code.INVALID_REQUEST, "a topic's configs need the topic's name")
            found = resource(call, *key, Right.ALTER_CONFIGS)
            found.replace(overrides_of(found, wanted), validate_only)
        except BrokerError as error:
            return _altered(*key, code_for(error), reason(error))
        return _altered(*key, Code.NONE, None)

    work = map(alter, resources)
    call.reply_in_slices(
        work, RESOURCE_WEIGHT, lambda done: wire.AlterConfigsResponse(responses=done)
    )


def _altered(resource_type: int, name: str, code: Code, text: str | None) -> wire.AlteredResource:
    return wire.AlteredResource(
        error_code=code, error_message=text, resource_type=resource_type, resource_name=name
    )


def _value_after(found: Resource, change: wire.ConfigChange) -> str:
    value, operation = _required_value(change.name, change.value), change.config_operation
    if operation == wire.Operation.SET:
        return value
    if operation not in (wire.Operation.APPEND, wire.Operation.SUBTRACT):
        raise Refused(Code.INVALID_REQUEST, f"there is no config operation {operation}")
    entry = next((it for it in found.entries() if it.name == change.name), None)
    if entry is None or entry.kind is not Kind.LIST:
        raise Refused(Code.INVALID_CONFIG, f"{change.name!r} is not a config that holds a list")
    items, given = split_list(entry.value or ""), dict.fromkeys(split_list(value))
    if operation == wire.Operation.APPEND:
        return ",".join(dict.fromkeys(items) | given)
    return ",".join(item for item in items if item not in given)


def _check_fits(name: str, value: str) -> None:
    """Appending, or REST, can make a list of subscriptions that no Kafka string holds."""
    if (size := len(value.encode())) > MAX_STRING:
        text = f"{name} has {size} bytes, and Kafka's protocol carries {MAX_STRING}; use REST"
        raise Refused(Code.INVALID_CONFIG, text)


def _required_value(name: str, value: str | None) -> str:
    if value is None:
        raise Refused(Code.INVALID_REQUEST, f"the config {name!r} has a null value")
    return value


_NAMES: Final[dict[int, Callable[[Call[Any]], list[str]]]] = {
    wire.ResourceType.TOPIC: lambda call: [
        it.name for it in call.client.namespace.topics.visible(call.client)
    ],
    wire.ResourceType.BROKER: lambda call: list(map(str, call.brokers)),
    wire.ResourceType.BROKER_LOGGER: lambda call: [],
    wire.ResourceType.CLIENT_METRICS: lambda call: [],
    wire.ResourceType.GROUP: lambda call: call.client.namespace.groups.configs.names(call.client),
}


@serves(wire.LIST_CONFIG_RESOURCES)
def list_config_resources(
    call: Call[wire.ListConfigResourcesResponse], request: wire.ListConfigResourcesRequest
) -> wire.ListConfigResourcesResponse:
    # Version 0 was ListClientMetricsResources.
    kinds = [wire.ResourceType.CLIENT_METRICS] if call.version == 0 else request.resource_types
    if not _NAMES.keys() >= set(kinds):
        raise Refused(Code.UNSUPPORTED_VERSION, "an unknown resource type was asked for")
    return wire.ListConfigResourcesResponse(
        config_resources=[
            wire.ConfigResource(resource_type=kind, resource_name=name)
            for kind, names in _NAMES.items()
            if not kinds or kind in kinds
            for name in names(call)
        ]
    )
