"""How a setting is declared. Its flag, variable, file key and reference line derive from that."""

from dataclasses import field
from enum import Enum
from typing import Final, TypeVar

KB: Final = 1024
MB: Final = 1024 * KB
SECOND: Final = 1000
MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE

T = TypeVar("T")


class Unit(Enum):
    """How a number may be written."""

    PLAIN = "plain"
    BYTES = "bytes"  # 512, "10MB", "10 MiB"
    MILLISECONDS = "milliseconds"  # 250, "30s", "72h"


def setting(
    default: T,
    meaning: str,
    *,
    unit: Unit = Unit.PLAIN,
    least: int = 0,
    most: int | None = None,
    choices: tuple[str, ...] = (),
    secret: bool = False,
) -> T:
    """Declare a field of a frozen settings dataclass. Names are unique across all such classes."""
    metadata = {"meaning": meaning, "unit": unit, "secret": secret}
    allowed = {"least": least, "most": most, "choices": choices}
    return field(default=default, metadata={**metadata, **allowed})
