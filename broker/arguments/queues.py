"""A queue's arguments, to and from its `Policy`."""

from collections.abc import Callable
from typing import Any, Final

from broker.arguments.reader import ArgumentReader
from broker.delivery import EXCLUSIVE, Policy
from broker.errors import Invalid

QUEUE_TYPE: Final = "x-queue-type"
CLASSIC: Final = "classic"
QUORUM: Final = "quorum"
STREAM: Final = "stream"
UNDEFINED: Final = "undefined"  # how RabbitMQ's own exports spell the lack of a type
QUORUM_DELIVERY_LIMIT: Final = 20

# The field of `Policy` that each argument sets.
POLICY_FIELDS: Final = {
    "x-max-consumers": "max_consumers",
    "x-max-length-bytes": "max_bytes",
    "x-max-length": "max_messages",
    "x-overflow": "overflow",
    "x-delivery-limit": "max_redeliveries",
    "x-redelivery-delay": "redelivery_delay_ms",
    "x-redelivery-backoff": "redelivery_backoff",
    "x-redeliver-to": "redeliver_to",
    "x-ack-timeout": "ack_timeout_ms",
    "x-message-ttl": "ttl_ms",
    "x-dead-message-queue": "dead_message_queue",
    "x-respect-dmq-eligible": "respect_dmq_eligible",
    "x-dead-letter-exchange": "dead_letter_exchange",
    "x-dead-letter-routing-key": "dead_letter_key",
    "x-max-priority": "max_priority",
    "x-expires": "expires_ms",
    "x-single-active-consumer": "access",
}


def _access(arguments: ArgumentReader, name: str) -> str:
    return EXCLUSIVE if arguments.flag(name) else Policy().access


def _delivery_limit(arguments: ArgumentReader, name: str) -> int | None:
    """Below zero there is no limit. RabbitMQ's quorum queues take a value of any type."""
    value, quorum = arguments.table[name], arguments.accepted[QUEUE_TYPE] == QUORUM
    if quorum and type(value) is not int:
        if value is None:
            return QUORUM_DELIVERY_LIMIT
        arguments.table[name] = int(value) if type(value) is float and 0 <= value < 2**63 else -1
    limit = arguments.integer(name, least=-(2**63) if quorum else -1)
    return None if limit is None or limit < 0 else limit


# How to read each field that is not a plain integer. `Policy.check` has the other ranges.
_READERS: Final[dict[str, Callable[[ArgumentReader, str], object]]] = {
    "access": _access,
    "dead_letter_exchange": ArgumentReader.text,
    "dead_letter_key": ArgumentReader.text,
    "dead_message_queue": ArgumentReader.text,
    "expires_ms": ArgumentReader.ttl,
    "max_redeliveries": _delivery_limit,
    "overflow": ArgumentReader.text,
    "redeliver_to": ArgumentReader.text,
    "redelivery_backoff": ArgumentReader.number,
    "respect_dmq_eligible": ArgumentReader.flag,
    "ttl_ms": ArgumentReader.ttl,
}


def read_queue_type(arguments: ArgumentReader, default: str = CLASSIC) -> str:
    kind = default
    if arguments.table.get(QUEUE_TYPE) != UNDEFINED:
        kind = arguments.text(QUEUE_TYPE, (CLASSIC, QUORUM, STREAM)) or default
    arguments.accepted[QUEUE_TYPE] = kind
    return kind


def read_policy(arguments: ArgumentReader) -> Policy:
    quorum = (arguments.accepted.get(QUEUE_TYPE) or read_queue_type(arguments)) == QUORUM
    arguments.text("x-queue-mode", ("default", "lazy"))  # every queue here pages to disk
    values: dict[str, Any] = {"max_redeliveries": QUORUM_DELIVERY_LIMIT} if quorum else {}
    for name, field in POLICY_FIELDS.items():
        if name in arguments.table:
            value = _READERS.get(field, ArgumentReader.integer)(arguments, name)
            if name in arguments.accepted:
                values[field] = value
    policy = Policy(**values)
    try:
        policy.check()
    except Invalid as error:
        name = next(name for name, field in POLICY_FIELDS.items() if field == error.name)
        raise arguments.invalid(name, str(error)) from None
    return policy


def queue_arguments(kind: str, policy: Policy) -> dict[str, Any]:
    """The arguments that would declare a queue of this type with this policy."""
    arguments: dict[str, Any] = {QUEUE_TYPE: kind}
    default = Policy()
    for name, field in POLICY_FIELDS.items():
        if (value := getattr(policy, field)) != getattr(default, field):
            arguments[name] = True if field == "access" else value
    if kind == QUORUM:
        arguments.setdefault("x-delivery-limit", -1)
    return arguments
