"""Reads an argument table, refusing wrong and conflicting values in RabbitMQ's words."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Final

import msgspec

from protocols.amqp.codec.tables import Table
from protocols.amqp.errors import Refusal, precondition

# RabbitMQ's limit on a time to live: ten years.
LONGEST_MS: Final = 315_360_000_000


class Arguments:
    """Each reader gives None for an argument that is absent. Unknown arguments are never read."""

    def __init__(self, table: Table, about: str) -> None:
        self.table = table
        self.about = about  # "queue 'q' in vhost '/'"
        self.accepted: Table = {}  # those that have been read

    def integer(self, name: str, least: int = 0, most: int = 2**63 - 1) -> int | None:
        if name not in self.table:
            return None
        value = self.table[name]
        if not isinstance(value, int) or isinstance(value, bool):
            raise self.invalid(name, f"expected integer, got {value!r}")
        if not least <= value <= most:
            raise self.invalid(name, f"{value} is not from {least} to {most}")
        self.accepted[name] = value
        return value

    def number(self, name: str) -> float | None:
        """Text will do, since some clients cannot send a fraction."""
        if name not in self.table:
            return None
        value = self.table[name]
        try:
            if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
                raise ValueError
            self.accepted[name] = number = float(value)
        except ValueError:
            raise self.invalid(name, f"expected a number, got {value!r}") from None
        return number

    def flag(self, name: str) -> bool | None:
        if name not in self.table:
            return None
        value = self.table[name]
        if not isinstance(value, bool):
            raise self.invalid(name, f"expected a boolean, got {value!r}")
        self.accepted[name] = value
        return value

    def text(self, name: str, choices: Collection[str] = ()) -> str | None:
        if name not in self.table:
            return None
        value = self.table[name]
        if not isinstance(value, str) or len(value.encode()) > 255:
            raise self.invalid(name, f"expected a string of at most 255 bytes, got {value!r}")
        if choices and value not in choices:
            raise self.invalid(name, f"{value!r} is not one of {', '.join(choices)}")
        self.accepted[name] = value
        return value

    def forbid(self, names: Iterable[str], why: str) -> None:
        for name in names:
            if name in self.table:
                raise self.invalid(name, why)

    def invalid(self, name: str, why: str) -> Refusal:
        return precondition(f"invalid arg '{name}' for {self.about}: {why}")

    def record(self) -> bytes:
        """The accepted arguments, for the core to keep. This MessagePack map is stored."""
        return msgspec.msgpack.encode(self.accepted)

    def require_recorded(self, record: bytes) -> None:
        self.require_same(self.accepted, msgspec.msgpack.decode(record))

    def require_same(self, received: Mapping[str, object], current: Mapping[str, object]) -> None:
        for name in {**received, **current}:
            new, old = received.get(name), current.get(name)
            if new != old:
                raise precondition(
                    f"inequivalent arg '{name}' for {self.about}: "
                    f"received {_shown(new)} but current is {_shown(old)}"
                )


def _shown(value: object) -> str:
    if value is None:
        return "none"
    return f"'{str(value).lower() if isinstance(value, bool) else value}'"
