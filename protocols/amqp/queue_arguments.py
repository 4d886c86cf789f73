"""Queue arguments, and the fields of the core's policy that they set."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from broker.delivery.policy import EXCLUSIVE, Policy
from broker.errors import Invalid
from protocols.amqp.arguments import LONGEST_MS, Arguments

X_QUEUE_TYPE: Final = "x-queue-type"
CLASSIC: Final = "classic"
QUORUM: Final = "quorum"
STREAM: Final = "stream"
QUORUM_DELIVERY_LIMIT: Final = 20


def _access(arguments: Arguments, name: str) -> str:
    return EXCLUSIVE if arguments.flag(name) else Policy().access


def _delivery_limit(arguments: Arguments, name: str) -> int | None:
    limit = arguments.integer(name, least=-1)
    return None if limit == -1 else limit


_duration: Final = partial(Arguments.integer, most=LONGEST_MS)

# Each argument's field, and how its value is read. The core checks ranges and combinations.
FIELDS: Final[dict[str, tuple[str, Callable[[Arguments, str], object]]]] = {
    "x-ack-timeout": ("ack_timeout_ms", _duration),
    "x-dead-letter-exchange": ("dead_letter_exchange", Arguments.text),
    "x-dead-letter-routing-key": ("dead_letter_key", Arguments.text),
    "x-dead-message-queue": ("dead_message_queue", Arguments.text),
    "x-delivery-limit": ("max_redeliveries", _delivery_limit),
    "x-expires": ("expires_ms", _duration),
    "x-max-consumers": ("max_consumers", Arguments.integer),
    "x-max-length": ("max_messages", Arguments.integer),
    "x-max-length-bytes": ("max_bytes", Arguments.integer),
    "x-max-priority": ("max_priority", Arguments.integer),
    "x-message-ttl": ("ttl_ms", _duration),
    "x-overflow": ("overflow", Arguments.text),
    "x-redeliver-to": ("redeliver_to", Arguments.text),
    "x-redelivery-backoff": ("redelivery_backoff", Arguments.number),
    "x-redelivery-delay": ("redelivery_delay_ms", _duration),
    "x-respect-dmq-eligible": ("respect_dmq_eligible", Arguments.flag),
    "x-single-active-consumer": ("access", _access),
}


def queue_type(arguments: Arguments) -> str:
    kind = arguments.text(X_QUEUE_TYPE, (CLASSIC, QUORUM, STREAM)) or CLASSIC
    arguments.accepted[X_QUEUE_TYPE] = kind
    return kind


def read_policy(arguments: Arguments, kind: str) -> Policy:
    arguments.forbid(["x-max-age", "x-stream-max-segment-size-bytes"], "it is for streams")
    arguments.text("x-queue-mode", ("default", "lazy"))  # every queue here pages to disk
    values: dict[str, Any] = {"max_redeliveries": QUORUM_DELIVERY_LIMIT} if kind == QUORUM else {}
    for name, (field, read) in FIELDS.items():
        if name in arguments.table:
            values[field] = read(arguments, name)
    policy = Policy(**values)
    try:
        policy.check()
    except Invalid as error:
        name = next(name for name, (field, _) in FIELDS.items() if field == error.name)
        raise arguments.invalid(name, str(error)) from None
    return policy


def require_policy(arguments: Arguments, asked: Policy, current: Policy) -> None:
    """For a queue that AMQP did not declare: only the arguments that are given must agree."""
    given = {name: field for name, (field, _) in FIELDS.items() if name in arguments.table}
    arguments.require_same(
        {name: getattr(asked, field) for name, field in given.items()},
        {name: getattr(current, field) for name, field in given.items()},
    )
