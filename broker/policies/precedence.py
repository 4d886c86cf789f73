"""Which value is in force, of a policy's, an operator policy's and a queue's own.

The rules are RabbitMQ's, which differ by queue type.
"""

from collections.abc import Mapping
from typing import Any, Final

from msgspec.structs import replace

from broker.arguments import QUORUM, QUORUM_DELIVERY_LIMIT, interval_ms
from broker.delivery import DROP_HEAD, REJECT_PUBLISH_DLX, Policy
from broker.messages import MAX_DELAY_MS
from broker.policies.keys import POLICY_KEYS
from broker.queues import QueueDefinition

# Of two values for one of these fields, the lower is in force.
_LIMITS: Final = frozenset(
    ("max_messages", "max_bytes", "ttl_ms", "expires_ms", "max_redeliveries", "max_consumers")
)
_DURATIONS: Final = ("ttl_ms", "expires_ms")
_DEFAULTS: Final = Policy()


def merged(policy: Mapping[str, Any], operator_policy: Mapping[str, Any]) -> dict[str, Any]:
    """The two definitions as one. The operator's value wins, unless the other is a lower limit."""
    values = {POLICY_KEYS[name].name: value for name, value in policy.items()}
    for name, value in operator_policy.items():
        key = POLICY_KEYS[name]
        if key.name not in values:
            values[key.name] = value
        elif key.field in _LIMITS or key.name.startswith("max-in-memory"):
            values[key.name] = _lower(values[key.name], value)
        elif key.name == "target-group-size":
            values[key.name] = max(values[key.name], value)
        else:
            values[key.name] = value
    return values


def queue_settings(name: str, declared: QueueDefinition, definition: Mapping[str, Any]) -> Policy:
    """The settings in force for a queue, given the merged definition of its policies."""
    given: dict[str, Any] = {}
    for key, value in definition.items():
        if field := POLICY_KEYS[key].field:
            value = min(value, MAX_DELAY_MS) if field in _DURATIONS else value
            given[field] = _lower(given[field], value) if field in given else value
    own = _own_values(declared)
    if "dead_letter_exchange" in own or given.get("dead_message_queue") == name:
        given.pop("dead_message_queue", None)
    if "dead_message_queue" in own:
        given.pop("dead_letter_exchange", None)
    elif "dead_message_queue" in given:  # an unchanged application marks no message as eligible
        given.setdefault("respect_dmq_eligible", False)
    if "dead_letter_exchange" not in own and "dead_letter_exchange" not in given:
        given.pop("dead_letter_key", None)
    if declared.type == QUORUM and "overflow" in given:
        own.pop("overflow", None)
        if given["overflow"] == REJECT_PUBLISH_DLX:  # which RabbitMQ's quorum queues lack
            given["overflow"] = DROP_HEAD
    for field in given.keys() & own.keys():
        given[field] = _lower(given[field], own[field]) if field in _LIMITS else own[field]
    if given.get("max_redeliveries", 0) < 0:
        given["max_redeliveries"] = None
    return replace(declared.policy, **given)


def stream_configs(definition: Mapping[str, Any]) -> dict[str, str]:
    """The topic configs that a definition gives a stream. They win over the stream's own."""
    configs: dict[str, str] = {}
    if "max-age" in definition:
        configs["retention.ms"] = str(interval_ms(definition["max-age"]))
    if "max-length-bytes" in definition:
        configs["retention.bytes"] = str(definition["max-length-bytes"])
    return configs


def _own_values(declared: QueueDefinition) -> dict[str, Any]:
    """The settings that were chosen for a queue, as against those that were left as defaults."""
    settings, named = declared.policy, declared.named_fields()
    own = {
        field: value
        for field in settings.__struct_fields__
        if (value := getattr(settings, field)) is not None
        and (field in named or value != getattr(_DEFAULTS, field))
    }
    usual_limit = declared.type == QUORUM and settings.max_redeliveries == QUORUM_DELIVERY_LIMIT
    if usual_limit and "max_redeliveries" not in named:
        del own["max_redeliveries"]
    # REST gives every queue an overflow, which says nothing while it has no limit.
    if "overflow" not in named and "max_messages" not in own and "max_bytes" not in own:
        own.pop("overflow", None)
    return own


def _lower(one: int, other: int) -> int:
    """The lower of two limits, where one below zero is no limit."""
    return max(one, other) if one < 0 or other < 0 else min(one, other)
