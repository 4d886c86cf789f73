"""Arguments as a definitions file holds them: in JSON, and skipped if they cannot be used."""

from typing import Any, Final

import msgspec

from broker.arguments import CLASSIC, MAX_TTL_MS, QUORUM, STREAM, ArgumentReader
from broker.routing import Binding

# The starts of the arguments that Triwire takes on any queue, and RabbitMQ only on these types.
_ONLY_FOR: Final = {
    "x-dead-letter-strategy": (QUORUM,),
    "x-delivery-limit": (QUORUM,),
    "x-initial-cluster-size": (STREAM,),
    "x-max-in-memory-": (QUORUM,),
    "x-max-priority": (CLASSIC,),
    "x-queue-master-locator": (CLASSIC,),
    "x-queue-mode": (CLASSIC,),
    "x-queue-version": (CLASSIC,),
    "x-quorum-": (QUORUM,),
    "x-stream-": (STREAM,),
}
# The values that RabbitMQ takes for arguments that have no effect here, and so are not checked.
_CHOICES: Final[dict[str, tuple[object, ...]]] = {
    "x-dead-letter-strategy": ("at-most-once", "at-least-once"),
    "x-queue-leader-locator": ("client-local", "balanced", "random", "least-leaders"),
    "x-queue-version": (1, 2),
}


class ImportedArguments(ArgumentReader):
    max_ttl_ms = max_text_bytes = 2**63 - 1  # an export may hold what only REST can declare

    def __init__(self, table: dict[str, object]) -> None:
        super().__init__(table)
        self._mistyped: set[str] = set()

    def wrong_type(self, name: str, why: str) -> None:
        self._mistyped.add(name)

    def omissions(self) -> list[str]:
        """Why each argument that was not read is left out."""
        return [
            f"{name} has a value of the wrong type"
            if name in self._mistyped
            else f"the argument {name} has no counterpart"
            for name in self.table
            if name not in self.accepted
        ]


def binding_arguments(binding: Binding) -> dict[str, Any]:
    """A binding's arguments. An AMQP value of a type that JSON lacks becomes text."""
    stored = msgspec.msgpack.decode(binding.arguments) if binding.arguments else {}
    return dict(msgspec.json.decode(msgspec.json.encode(stored, enc_hook=str)))


def rabbitmq_takes(kind: str, name: str, value: Any) -> bool:
    """Whether a queue of this type can have the argument there. If not, its whole import fails."""
    if name in ("x-message-ttl", "x-expires") and type(value) is int and value > MAX_TTL_MS:
        return False
    if any(name.startswith(start) and kind not in kinds for start, kinds in _ONLY_FOR.items()):
        return False
    return not has_null(value) and value in _CHOICES.get(name, (value,))


def has_null(value: Any) -> bool:
    """AMQP's void is exported as null, which RabbitMQ refuses anywhere in a table."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(has_null, parts))
