"""Reads typed values from a table of arguments."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, Final

import msgspec

from broker.errors import Invalid

MAX_TTL_MS: Final = 315_360_000_000  # ten years, as in RabbitMQ
# So much is kept of the arguments that have no effect, to be shown and exported.
MAX_OTHER_BYTES: Final = 2048


class ArgumentReader:
    """Each read gives None if the argument is absent. Adapters override the two error methods."""

    max_ttl_ms, max_text_bytes = MAX_TTL_MS, 255

    def __init__(self, table: dict[str, object]) -> None:
        self.table = table
        self.accepted: dict[str, object] = {}  # the arguments read so far

    def integer(self, name: str, least: int = 0, most: int = 2**63 - 1) -> int | None:
        value = self.table.get(name)
        if not isinstance(value, int) or isinstance(value, bool):
            self._expect(name, "integer")
            return None
        if not least <= value <= most:
            raise self.invalid(name, f"{value} is not from {least} to {most}")
        self.accepted[name] = value
        return value

    def ttl(self, name: str) -> int | None:
        return self.integer(name, most=self.max_ttl_ms)

    def number(self, name: str) -> float | None:
        """Also accepts text, since some clients cannot send a fraction."""
        value = self.table.get(name)
        if isinstance(value, int | float | Decimal | str) and not isinstance(value, bool):
            with suppress(ValueError, OverflowError):
                self.accepted[name] = number = float(value)
                return number
        self._expect(name, "a number")
        return None

    def flag(self, name: str) -> bool | None:
        if not isinstance(value := self.table.get(name), bool):
            self._expect(name, "a boolean")
            return None
        self.accepted[name] = value
        return value

    def text(self, name: str, choices: Collection[str] = ()) -> str | None:
        value = self.table.get(name)
        if not isinstance(value, str) or len(value.encode()) > self.max_text_bytes:
            self._expect(name, f"a string of at most {self.max_text_bytes} bytes")
            return None
        if choices and value not in choices:
            raise self.invalid(name, f"{value!r} is not one of {', '.join(choices)}")
        self.accepted[name] = value
        return value

    def record(self) -> bytes:
        """The arguments read so far, which a later declaration must match. This map is stored."""
        return msgspec.msgpack.encode(self.accepted)

    def record_others(self) -> bytes:
        """The arguments that have not been read, as JSON to be stored, as far as they fit."""
        others: dict[str, msgspec.Raw] = {}
        room = MAX_OTHER_BYTES
        for name, value in self.table.items():
            if name not in self.accepted and room > 0:
                with suppress(TypeError, ValueError, RecursionError):  # JSON lacks some values
                    encoded = msgspec.json.encode(value)
                    room -= len(name.encode()) + len(encoded) + 4
                    if room >= 0:
                        others[name] = msgspec.Raw(encoded)
        return msgspec.json.encode(others) if others else b""

    def forbid(self, names: Iterable[str], why: str) -> None:
        for name in names:
            if name in self.table:
                raise self.invalid(name, why)

    def invalid(self, name: str, why: str) -> Exception:
        return Invalid(f"{name}: {why}")

    def wrong_type(self, name: str, why: str) -> None:
        """If an override returns, the argument is treated as absent."""
        raise self.invalid(name, why)

    def _expect(self, name: str, expected: str) -> None:
        if name in self.table:
            self.wrong_type(name, f"expected {expected}, got {self.table[name]!r}")


def recorded(record: bytes, others: bytes = b"") -> dict[str, Any]:
    """The arguments in what `record` and `record_others` gave."""
    unread: dict[str, Any] = msgspec.json.decode(others) if others else {}
    return unread | msgspec.msgpack.decode(record) if record else unread
