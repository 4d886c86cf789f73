"""Arguments as a definitions file holds them: in JSON, and skipped if they cannot be used."""

from typing import Any

import msgspec

from broker.arguments import ArgumentReader
from broker.routing import Binding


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
