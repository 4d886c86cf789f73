"""Describing and changing the configs of topics, the broker and groups."""

import pytest

from compat.kafka.admin import create_topic
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas.configs import (
    ALTER_CONFIGS,
    DESCRIBE_CONFIGS,
    INCREMENTAL_ALTER_CONFIGS,
    LIST_CONFIG_RESOURCES,
    AlterConfigsRequest,
    ChangedConfigs,
    ConfigChange,
    ConfigValue,
    DescribeConfigsRequest,
    IncrementalAlterConfigsRequest,
    ListConfigResourcesRequest,
    Operation,
    Origin,
    ReplacedConfigs,
    ResourceType,
    WantedConfigs,
)

TOPIC, BROKER, GROUP = ResourceType.TOPIC, ResourceType.BROKER, ResourceType.GROUP
SET, DELETE, APPEND, SUBTRACT = Operation


def describe(wire, kind, name, keys=None, version=None, **options):
    wanted = WantedConfigs(resource_type=kind, resource_name=name, configuration_keys=keys)
    request = DescribeConfigsRequest(resources=[wanted], **options)
    return wire.call(DESCRIBE_CONFIGS, request, version).results[0]


def overrides(wire, kind, name):
    configs = describe(wire, kind, name).configs
    return {it.name: it.value for it in configs if it.config_source in (Origin.TOPIC, Origin.GROUP)}


def change(wire, kind, name, *changes, **options):
    configs = [ConfigChange(config_operation=op, name=key, value=text) for op, key, text in changes]
    resource = ChangedConfigs(resource_type=kind, resource_name=name, configs=configs)
    request = IncrementalAlterConfigsRequest(resources=[resource], **options)
    return wire.call(INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code


def test_a_topic_with_no_overrides_lists_its_defaults(server, wire, name):
    create_topic(server.kafka, name)

    configs = {it.name: it for it in describe(wire, TOPIC, name).configs}

    values = [configs[key].value for key in ("retention.ms", "retention.bytes", "cleanup.policy")]
    assert values == ["604800000", "-1", "delete"]
    assert configs["retention.ms"].config_source == Origin.DEFAULT


def test_the_broker_lists_its_settings(server, wire):
    configs = {it.name: it.value for it in describe(wire, BROKER, "1").configs}

    assert configs["num.partitions"] == "3"
    assert configs["auto.create.topics.enable"] == "true"
    assert configs["message.max.bytes"] == "10485760"
    assert configs["log.cleanup.policy"] == "delete"


def test_only_the_configs_asked_for_are_listed_with_synonyms_and_meaning(server, wire, name):
    create_topic(server.kafka, name, configs={"cleanup.policy": "compact"})
    extras = {"include_synonyms": True, "include_documentation": True}

    (config,) = describe(wire, TOPIC, name, ["cleanup.policy", "no.such"], **extras).configs

    assert [(it.name, it.value, it.source) for it in config.synonyms] == [
        ("cleanup.policy", "compact", Origin.TOPIC),
        ("log.cleanup.policy", "delete", Origin.DEFAULT),
    ]
    assert "compact" in config.documentation


@pytest.mark.own
def test_version_0_says_which_values_are_defaults(server, wire, name):
    create_topic(server.kafka, name, configs={"retention.ms": "1000"})

    configs = describe(wire, TOPIC, name, version=0).configs

    assert [it.name for it in configs if not it.is_default] == ["retention.ms"]


@pytest.mark.parametrize(
    ("kind", "resource", "code"),
    [
        (TOPIC, "never-made", Code.UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, "not legal", Code.INVALID_TOPIC_EXCEPTION),
        (BROKER, "7", Code.INVALID_REQUEST),
        (GROUP, "", Code.INVALID_REQUEST),
    ],
)
def test_describing_what_is_not_there_is_refused(wire, kind, resource, code):
    assert describe(wire, kind, resource).error_code == code


def test_a_list_is_appended_to_and_subtracted_from(server, wire, name):
    create_topic(server.kafka, name)

    change(wire, TOPIC, name, (APPEND, "cleanup.policy", "compact,delete"))
    eventually(lambda: overrides(wire, TOPIC, name) == {"cleanup.policy": "delete,compact"})
    change(wire, TOPIC, name, (SUBTRACT, "cleanup.policy", "delete"))
    eventually(lambda: overrides(wire, TOPIC, name) == {"cleanup.policy": "compact"})

    assert change(wire, TOPIC, name, (DELETE, "cleanup.policy", None)) == Code.NONE
    eventually(lambda: overrides(wire, TOPIC, name) == {})


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ((SET, "retention.ms", "soon"), Code.INVALID_CONFIG),
        ((SET, "no.such", "1"), Code.INVALID_CONFIG),
        ((APPEND, "retention.ms", "1"), Code.INVALID_CONFIG),
        ((SET, "retention.ms", None), Code.INVALID_REQUEST),
        ((SET, "retention.bytes", "2"), Code.INVALID_REQUEST),
    ],
)
def test_one_wrong_change_refuses_them_all_and_later_requests_work(server, wire, name, wrong, code):
    create_topic(server.kafka, name)

    assert change(wire, TOPIC, name, (SET, "retention.bytes", "1"), wrong) == code
    assert change(wire, TOPIC, name, (SET, "segment.ms", "9000"), validate_only=True) == Code.NONE
    assert change(wire, TOPIC, name, (SET, "retention.ms", "5000")) == Code.NONE
    eventually(lambda: overrides(wire, TOPIC, name) == {"retention.ms": "5000"})


def test_alter_configs_replaces_every_override(server, wire, name):
    create_topic(server.kafka, name, configs={"retention.ms": "5000"})
    configs = [ConfigValue(name="retention.bytes", value="4096")]
    resource = ReplacedConfigs(resource_type=TOPIC, resource_name=name, configs=configs)

    response = wire.call(ALTER_CONFIGS, AlterConfigsRequest(resources=[resource]))

    assert response.responses[0].error_code == Code.NONE
    eventually(lambda: overrides(wire, TOPIC, name) == {"retention.bytes": "4096"})


def test_a_group_has_configs_before_it_has_members(wire, name):
    assert change(wire, GROUP, name, (SET, "share.auto.offset.reset", "x")) == Code.INVALID_CONFIG
    assert change(wire, GROUP, name, (SET, "share.auto.offset.reset", "earliest")) == Code.NONE

    eventually(lambda: overrides(wire, GROUP, name) == {"share.auto.offset.reset": "earliest"})


@pytest.mark.own
@pytest.mark.parametrize("broker", ["1", ""])
def test_the_brokers_configs_cannot_be_changed(wire, broker):
    assert change(wire, BROKER, broker, (SET, "log.retention.ms", "1")) == Code.INVALID_REQUEST


def test_resources_are_listed_by_type(server, wire, name):
    create_topic(server.kafka, name)

    request = ListConfigResourcesRequest(resource_types=[TOPIC, BROKER])
    listed = wire.call(LIST_CONFIG_RESOURCES, request).config_resources

    assert {(TOPIC, name), (BROKER, "1")} <= {(it.resource_type, it.resource_name) for it in listed}


@pytest.mark.own
def test_a_list_cannot_grow_past_what_the_protocol_carries(server, wire, name):
    first, second = (",".join(f"{name}/{half}/{n:080}" for n in range(200)) for half in "ab")
    create_topic(server.kafka, name, configs={"subscriptions": first})

    assert change(wire, TOPIC, name, (APPEND, "subscriptions", second)) == Code.INVALID_CONFIG
    assert overrides(wire, TOPIC, name) == {"subscriptions": first}
