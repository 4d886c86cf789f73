"""The keys that a policy's definition may have: RabbitMQ's, and Triwire's own."""

from typing import Final, NamedTuple

from broker.arguments import CLASSIC, INTERVAL_RULE, QUORUM, STREAM, interval_ms
from broker.errors import Invalid

LARGEST: Final = 2**63 - 1
MAX_TEXT_BYTES: Final = 255
_NO_EFFECT: Final = "Kept for RabbitMQ; it has no effect here."
_TYPES: Final[dict[str, tuple[type, ...]]] = {
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "boolean": (bool,),
}


class PolicyKey(NamedTuple):
    """As in RabbitMQ, a policy does not apply at all to a queue type that a key `excludes`."""

    name: str
    type: str  # integer, number, string, boolean, or any
    meaning: str = _NO_EFFECT
    field: str = ""  # of a queue's settings
    excludes: tuple[str, ...] = ()
    operator: bool = False  # an operator policy may have it
    own: bool = False  # RabbitMQ does not have it
    choices: tuple[str, ...] = ()
    least: int = 0

    @property
    def inert(self) -> bool:
        return self.meaning == _NO_EFFECT

    def check(self, value: object) -> None:
        if rule := self._broken_rule(value):
            raise Invalid(
                f"{self.name} is {value!r:.100}; it must be {rule}", "setting", "definition"
            )

    def _broken_rule(self, value: object) -> str:
        if type(value) not in _TYPES.get(self.type, (type(value),)):
            return "an integer" if self.type == "integer" else f"a {self.type}"
        if self.choices and value not in self.choices:
            return "one of " + ", ".join(self.choices)
        if isinstance(value, int | float) and not self.least <= value <= LARGEST:
            return f"from {self.least} to {LARGEST}"
        if isinstance(value, str) and len(value.encode()) > MAX_TEXT_BYTES:
            return f"at most {MAX_TEXT_BYTES} bytes long"
        if self.name == "max-age" and interval_ms(str(value)) is None:
            return INTERVAL_RULE
        return ""


def _limit(name: str, field: str, meaning: str, least: int = 0) -> PolicyKey:
    return PolicyKey(name, "integer", meaning, field, (STREAM,), operator=True, least=least)


def _own(name: str, type: str, field: str, meaning: str, *choices: str) -> PolicyKey:
    operator = field.startswith("max_")
    return PolicyKey(name, type, meaning, field, (STREAM,), operator, True, choices)


def _inert(name: str, type: str, *excludes: str, operator: bool = False) -> PolicyKey:
    return PolicyKey(name, type, excludes=excludes, operator=operator)


_TABLE: Final = (
    PolicyKey("alternate-exchange", "string", "The exchange that gets what no binding matches."),
    PolicyKey(
        "dead-letter-exchange",
        "string",
        "The exchange that dead messages are published to.",
        "dead_letter_exchange",
        (STREAM,),
    ),
    PolicyKey(
        "dead-letter-routing-key",
        "string",
        "The routing key that dead messages are published with.",
        "dead_letter_key",
        (STREAM,),
    ),
    _limit(
        "delivery-limit",
        "max_redeliveries",
        "How often a quorum queue delivers a message again; below 0 is no limit.",
        -LARGEST,
    )._replace(excludes=(CLASSIC, STREAM)),
    _limit("expires", "expires_ms", "A queue unused for so many milliseconds is deleted.", 1),
    PolicyKey(
        "max-age", "string", "How long a stream keeps a message, as in 7D.", "", (CLASSIC, QUORUM)
    ),
    _limit("max-length", "max_messages", "The most ready messages."),
    _limit("max-length-bytes", "max_bytes", "The most bytes of ready messages.")._replace(
        excludes=()
    ),
    _limit("message-ttl", "ttl_ms", "A message expires after so many milliseconds."),
    PolicyKey(
        "overflow",
        "string",
        "What a full queue does with a new message.",
        "overflow",
        (STREAM,),
        operator=True,
        choices=("drop-head", "reject-publish", "reject-publish-dlx"),
    ),
    _own(
        "ack-timeout", "integer", "ack_timeout_ms", "Milliseconds until an unacked one is retried."
    ),
    _own("dead-message-queue", "string", "dead_message_queue", "The queue for dead messages."),
    _own("max-consumers", "integer", "max_consumers", "The most consumers."),
    _own(
        "max-redeliveries", "integer", "max_redeliveries", "delivery-limit, for classic queues too."
    ),
    _own("redeliver-to", "string", "redeliver_to", "Which consumer gets a retry.", "any", "same"),
    _own("redelivery-backoff", "number", "redelivery_backoff", "Each retry waits so much longer."),
    _own(
        "redelivery-delay", "integer", "redelivery_delay_ms", "Milliseconds until the first retry."
    ),
    _own(
        "respect-dmq-eligible",
        "boolean",
        "respect_dmq_eligible",
        "Whether only messages that are marked as eligible go to the dead message queue.",
    ),
    _inert("consumer-timeout", "integer"),
    _inert("dead-letter-strategy", "string", CLASSIC, STREAM)._replace(
        choices=("at-most-once", "at-least-once")
    ),
    _inert("federation-upstream", "string"),
    _inert("federation-upstream-pattern", "string"),
    _inert("federation-upstream-set", "string"),
    _inert("ha-mode", "string", QUORUM, STREAM, operator=True),
    _inert("ha-params", "any", QUORUM, STREAM, operator=True),
    _inert("ha-promote-on-failure", "string", QUORUM, STREAM),
    _inert("ha-promote-on-shutdown", "string", QUORUM, STREAM),
    _inert("ha-sync-batch-size", "integer"),
    _inert("ha-sync-mode", "string", QUORUM, STREAM, operator=True),
    _inert("initial-cluster-size", "integer", CLASSIC, QUORUM),
    _inert("max-in-memory-bytes", "integer", CLASSIC, STREAM, operator=True),
    _inert("max-in-memory-length", "integer", CLASSIC, STREAM, operator=True),
    _inert("queue-leader-locator", "string")._replace(
        choices=("client-local", "balanced", "random", "least-leaders")
    ),
    _inert("queue-master-locator", "string", QUORUM, STREAM),
    _inert("queue-mode", "string", QUORUM, STREAM)._replace(choices=("default", "lazy")),
    _inert("queue-version", "integer", operator=True),
    _inert("stream-filter-size-bytes", "integer"),
    _inert("stream-max-segment-size-bytes", "integer", CLASSIC, QUORUM),
    _inert("target-group-size", "integer", CLASSIC, STREAM, operator=True),
)
# Triwire's own keys may also be spelt as the fields of a queue are in REST and the config file.
POLICY_KEYS: Final = {key.name: key for key in _TABLE} | {
    key.field: key for key in _TABLE if key.own
}
