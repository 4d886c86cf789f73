"""Queue arguments, and the fields of the core's policy that they set."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from broker.delivery import EXCLUSIVE, Policy
from broker.errors import Invalid
from broker.queues import ARGUMENTS, QUEUE_TYPE, QUORUM_DELIVERY_LIMIT, SINGLE_ACTIVE_CONSUMER
from protocols.amqp.arguments import LONGEST_MS, Arguments

CLASSIC: Final = "classic"
QUORUM: Final = "quorum"
STREAM: Final = "stream"
UNDEFINED: Final = "undefined"  # how RabbitMQ's own exports spell the lack of a type


def _access(arguments: Arguments, name: str) -> str:
    return EXCLUSIVE if arguments.flag(name) else Policy().access


def _delivery_limit(arguments: Arguments, name: str) -> int | None:
    """Below zero there is no limit. RabbitMQ's quorum queues take a value of any type."""
    value, quorum = arguments.table[name], arguments.accepted[QUEUE_TYPE] == QUORUM
    if quorum and type(value) is not int:
        if value is None:
            return QUORUM_DELIVERY_LIMIT
        arguments.table[name] = int(value) if type(value) is float and 0 <= value < 2**63 else -1
    limit = arguments.integer(name, least=-(2**63) if quorum else -1)
    return None if limit is None or limit < 0 else limit


FIELDS: Final = {**ARGUMENTS, SINGLE_ACTIVE_CONSUMER: "access"}

# How each field is read that is not a plain integer. The core checks ranges and combinations.
_READERS: Final[dict[str, Callable[[Arguments, str], object]]] = {
    "access": _access,
    "dead_letter_exchange": Arguments.text,
    "dead_letter_key": Arguments.text,
    "dead_message_queue": Arguments.text,
    "expires_ms": partial(Arguments.integer, most=LONGEST_MS),
    "max_redeliveries": _delivery_limit,
    "overflow": Arguments.text,
    "redeliver_to": Arguments.text,
    "redelivery_backoff": Arguments.number,
    "respect_dmq_eligible": Arguments.flag,
    "ttl_ms": partial(Arguments.integer, most=LONGEST_MS),
}


def queue_type(arguments: Arguments) -> str:
    kind = CLASSIC
    if arguments.table.get(QUEUE_TYPE) != UNDEFINED:
        kind = arguments.text(QUEUE_TYPE, (CLASSIC, QUORUM, STREAM)) or CLASSIC
    arguments.accepted[QUEUE_TYPE] = kind
    return kind


def read_policy(arguments: Arguments, kind: str) -> Policy:
    arguments.text("x-queue-mode", ("default", "lazy"))  # every queue here pages to disk
    values: dict[str, Any] = {"max_redeliveries": QUORUM_DELIVERY_LIMIT} if kind == QUORUM else {}
    for name, field in FIELDS.items():
        if name in arguments.table:
            values[field] = _READERS.get(field, Arguments.integer)(arguments, name)
    policy = Policy(**values)
    try:
        policy.check()
    except Invalid as error:
        name = next(name for name, field in FIELDS.items() if field == error.name)
        raise arguments.invalid(name, str(error)) from None
    return policy


def require_policy(arguments: Arguments, asked: Policy, current: Policy) -> None:
    """For a queue that AMQP did not declare: only the arguments that are given must agree."""
    given = {name: field for name, field in FIELDS.items() if name in arguments.table}
    arguments.require_same(
        {name: getattr(asked, field) for name, field in given.items()},
        {name: getattr(current, field) for name, field in given.items()},
    )
