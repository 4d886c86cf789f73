"""Converts between the broker's time, in which everything is stamped and timed, and dates.

The two are the same until the system clock is stepped for good. The broker's time goes on evenly
across a step, so that nothing expires early or late, and dates differ from it from then on.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

MOST_ERAS: Final = 256  # with more, the oldest stamps are dated as the oldest era left dates them


class Era(NamedTuple):
    """From the broker's time `start`, a date is that time plus `offset`. Both are milliseconds."""

    start: int
    offset: int


class Calendar:
    def __init__(self) -> None:
        self.eras = [Era(0, 0)]
        # How far the system clock is from the date, while it is not known if that will last.
        self.unconfirmed_ms = 0

    @property
    def stepped(self) -> bool:
        """Whether any date differs from the broker's time."""
        return len(self.eras) > 1

    def restore(self, eras: Sequence[Era]) -> None:
        self.eras = list(eras[-MOST_ERAS:])

    def begin(self, era: Era) -> None:
        self.restore([*(each for each in self.eras if each.start < era.start), era])

    def offset_at(self, time: int) -> int:
        return self.eras[max(0, bisect_right(self.eras, time, key=_start) - 1)].offset

    def first_time(self, date: int) -> int:
        """The earliest of the broker's times whose date is this or later."""
        for era, following in pairwise(self.eras):
            if date - era.offset < following.start:
                return max(era.start, date - era.offset)
        return max(self.eras[-1].start, date - self.eras[-1].offset)


def _start(era: Era) -> int:
    return era.start


CALENDAR: Final = Calendar()  # a process has one system clock


def date_of(time: int) -> int:
    """One of the broker's times, in Unix milliseconds as users and clients reckon them."""
    start, offset = CALENDAR.eras[-1]
    return time + (offset if time >= start else CALENDAR.offset_at(time))
