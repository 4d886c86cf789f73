"""RabbitMQ's `arguments` of queues, streams and exchanges, to and from the core's definitions.

Each reader returns what it made, and why it left out each argument that it did.
"""

from __future__ import annotations

import re
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from broker.delivery import EXCLUSIVE, Policy
from broker.queues import (
    ARGUMENTS,
    QUEUE_TYPE,
    QUORUM_DELIVERY_LIMIT,
    SINGLE_ACTIVE_CONSUMER,
    QueueDefinition,
)
from broker.routing import Binding, ExchangeDefinition
from broker.settings import HOUR, MINUTE, SECOND

Arguments = dict[str, Any]

DELAYED: Final = "x-delayed-message"
DELAYED_TYPE: Final = "x-delayed-type"
_EXCHANGE_ARGUMENTS: Final = {
    "alternate-exchange": "alternate",
    "hash-header": "hash_header",
    "hash-property": "hash_property",
}
_DAY: Final = 24 * HOUR
_AGES: Final = {"Y": 365 * _DAY, "M": 30 * _DAY, "D": _DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def arguments_of(queue: QueueDefinition) -> Arguments:
    policy, usual = queue.policy, Policy()
    arguments = {
        name: getattr(policy, field)
        for name, field in ARGUMENTS.items()
        if getattr(policy, field) != getattr(usual, field)
    }
    if policy.access == EXCLUSIVE:
        arguments[SINGLE_ACTIVE_CONSUMER] = True
    if queue.type == "quorum":
        arguments.setdefault("x-delivery-limit", -1)
    return {QUEUE_TYPE: queue.type, **arguments}


def read_policy(arguments: Arguments, queue_type: str) -> tuple[Policy, list[str]]:
    policy = Policy(max_redeliveries=QUORUM_DELIVERY_LIMIT if queue_type == "quorum" else None)
    omissions = []
    for name, value in arguments.items():
        if name == SINGLE_ACTIVE_CONSUMER and isinstance(value, bool):
            policy = replace(policy, access=EXCLUSIVE) if value else policy
        elif (name, value) == ("x-delivery-limit", -1):
            policy = replace(policy, max_redeliveries=None)
        elif name in ARGUMENTS:
            try:
                one = msgspec.convert({ARGUMENTS[name]: value}, Policy)
            except msgspec.ValidationError:
                omissions.append(f"{name} has a value of the wrong type")
            else:
                policy = replace(policy, **{ARGUMENTS[name]: getattr(one, ARGUMENTS[name])})
        elif name != QUEUE_TYPE:
            omissions.append(_unknown(name))
    return policy, omissions


def read_stream(arguments: Arguments) -> tuple[dict[str, str], list[str]]:
    """A stream is a topic, which here too keeps everything unless it is told otherwise."""
    config, omissions = {"retention.ms": "-1"}, []
    for name, value in arguments.items():
        if name == "x-max-age" and (age := re.fullmatch(r"([0-9]{1,9})([YMDhms])", str(value))):
            config["retention.ms"] = str(int(age[1]) * _AGES[age[2]])
        elif name == "x-max-length-bytes":
            config["retention.bytes"] = str(value)
        elif name != QUEUE_TYPE:
            omissions.append(_unknown(name))
    return config, omissions


def exchange_arguments(exchange: ExchangeDefinition) -> Arguments:
    arguments = {name: getattr(exchange, field) for name, field in _EXCHANGE_ARGUMENTS.items()}
    arguments[DELAYED_TYPE] = exchange.type if exchange.delayed else None
    return {name: value for name, value in arguments.items() if value is not None}


def read_exchange(
    plain: ExchangeDefinition, arguments: Arguments
) -> tuple[ExchangeDefinition, list[str]]:
    exchange, omissions = plain, []
    for name, value in arguments.items():
        if name == DELAYED_TYPE and plain.type == DELAYED:
            exchange = replace(exchange, type=str(value), delayed=True)
        elif name in _EXCHANGE_ARGUMENTS and isinstance(value, str):
            exchange = replace(exchange, **{_EXCHANGE_ARGUMENTS[name]: value})
        else:
            omissions.append(_unknown(name))
    return exchange, omissions


def binding_arguments(binding: Binding) -> Arguments:
    """With AMQP's values that JSON lacks as text."""
    stored = msgspec.msgpack.decode(binding.arguments) if binding.arguments else {}
    return dict(msgspec.json.decode(msgspec.json.encode(stored, enc_hook=str)))


def _unknown(name: str) -> str:
    return f"the argument {name} has no counterpart"
