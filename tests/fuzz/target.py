"""A fuzz target is a check of any bytes, and valid inputs to start from."""

from collections.abc import Callable
from typing import NamedTuple

# Parts of one input, such as frames. The target works out their lengths and checksums, which a
# fuzzer would almost never get right by itself.
SEPARATOR = b"\xfe~\xfe"


class Target(NamedTuple):
    check: Callable[[bytes], None]  # raises only if the broker is at fault
    seeds: Callable[[], list[bytes]]


def joined(*parts):
    return SEPARATOR.join(parts)
