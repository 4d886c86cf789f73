"""A stream's arguments, as the configs of its topic."""

import re
from typing import Final

from broker.arguments.reader import ArgumentReader
from broker.settings import HOUR, MINUTE, SECOND

MAX_AGE: Final = "x-max-age"
MAX_BYTES: Final = "x-max-length-bytes"
STREAM_ONLY: Final = (MAX_AGE, "x-stream-max-segment-size-bytes")
INTERVAL_RULE: Final = "a number and one of Y, M, D, h, m and s"
_DAY: Final = 24 * HOUR
_UNITS: Final = {"Y": 365 * _DAY, "M": 30 * _DAY, "D": _DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def read_stream(arguments: ArgumentReader) -> dict[str, str]:
    config = {"retention.ms": "-1"}  # unlike a topic, a stream keeps all unless it has a limit
    if (age := arguments.text(MAX_AGE)) is not None:
        if (age_ms := interval_ms(age)) is None:
            raise arguments.invalid(MAX_AGE, f"{age!r} is not {INTERVAL_RULE}")
        config["retention.ms"] = str(age_ms)
    if (size := arguments.integer(MAX_BYTES)) is not None:
        config["retention.bytes"] = str(size)
    return config


def interval_ms(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,255})([YMDhms])", text)
    return None if match is None else min(int(match[1]) * _UNITS[match[2]], 2**63 - 1)
