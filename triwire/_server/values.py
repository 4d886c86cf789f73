"""Reads values as people write them: `10 MiB`, `72h`, `on`. A ValueError says what is expected."""

import re
from fractions import Fraction
from typing import Final

from broker.settings import HOUR, KB, MINUTE, SECOND, Unit

SIZES: Final = {"TB": KB**4, "GB": KB**3, "MB": KB**2, "KB": KB, "B": 1}
DURATIONS: Final = {"h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}


def _aliases(names: dict[str, int]) -> dict[str, int]:
    return {name: scale for words, scale in names.items() for name in words.split()}


SIZE_UNITS: Final = _aliases(
    {"b byte bytes": 1}
    | {f"{p} {p}b {p}i {p}ib": KB**power for power, p in enumerate("kmgt", start=1)}
)
DURATION_UNITS: Final = _aliases(
    {
        "ms millisecond milliseconds": 1,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": 24 * HOUR,
        "w week weeks": 7 * 24 * HOUR,
    }
)
SCALES: Final = {Unit.PLAIN: {}, Unit.BYTES: SIZE_UNITS, Unit.MILLISECONDS: DURATION_UNITS}
EXPECTED: Final = {
    Unit.PLAIN: "a whole number",
    Unit.BYTES: "a size, such as 4096 or 10MB",
    Unit.MILLISECONDS: "a duration, such as 250ms, 30s or 72h",
}
SWITCHES: Final = _aliases({"on true yes 1": True, "off false no 0": False})

_NUMBER: Final = r"-?\d{1,30}(?:_\d{3})*(?:\.\d{1,30})?"


def read_switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in SWITCHES:
        raise ValueError("on or off")
    return bool(SWITCHES[word])


def read_amount(value: object, unit: Unit) -> int:
    """A bare whole number, or one or more numbers with units, which add up: `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text) and Fraction(text).denominator == 1:
        return int(Fraction(text))
    term = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(term, text)
    if not re.fullmatch(f"(?:{term})+", text) or any(u not in SCALES[unit] for _, u in parts):
        raise ValueError(EXPECTED[unit])
    return round(sum(Fraction(number) * SCALES[unit][name] for number, name in parts))


def read_fraction(value: object) -> float:
    if not re.fullmatch(_NUMBER, str(value).strip()):
        raise ValueError("a number")
    return float(str(value))


def read_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("text in quotes")
    return str(value)


def read_list(value: object) -> tuple[str, ...]:
    """An array, or text with commas between the items."""
    if isinstance(value, str):
        return tuple(filter(None, map(str.strip, value.split(","))))
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('a list, such as ["a", "b"]')
    return tuple(value)


def format_value(value: object, unit: Unit) -> str:
    """The shortest way to write a value that reads back the same."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(value)
    if isinstance(value, int) and value > 0 and unit is not Unit.PLAIN:
        scales = SIZES if unit is Unit.BYTES else DURATIONS
        return next(f"{value // by}{name}" for name, by in scales.items() if value % by == 0)
    return "" if value is None else str(value)
