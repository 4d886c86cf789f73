"""An exchange's arguments, to and from its definition."""

from typing import Any, Final

from broker.arguments.reader import ArgumentReader, recorded
from broker.routing import ExchangeDefinition

DELAYED: Final = "x-delayed-message"
DELAYED_TYPE: Final = "x-delayed-type"


def read_exchange(
    arguments: ArgumentReader, kind: str, durable: bool, auto_delete: bool, internal: bool
) -> ExchangeDefinition:
    """Whether the type exists is checked when the exchange is created."""
    if delayed := kind == DELAYED:
        kind = arguments.text(DELAYED_TYPE) or kind
    header = hashed = None
    if kind == "x-consistent-hash":
        header = arguments.text("hash-header")
        hashed = arguments.text("hash-property", ("correlation_id", "message_id", "timestamp"))
        if header is not None:
            arguments.forbid(["hash-property"], "it and hash-header exclude each other")
    flags, alternate = (durable, auto_delete, internal), arguments.text("alternate-exchange")
    others = arguments.record_others()
    return ExchangeDefinition(kind, *flags, alternate, delayed, header, hashed, b"", others)


def exchange_arguments(exchange: ExchangeDefinition) -> dict[str, Any]:
    arguments = {
        "alternate-exchange": exchange.alternate,
        "hash-header": exchange.hash_header,
        "hash-property": exchange.hash_property,
        DELAYED_TYPE: exchange.type if exchange.delayed else None,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    return recorded(b"", exchange.other_arguments) | given
