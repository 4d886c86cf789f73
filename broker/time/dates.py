"""Converts between the broker's time, in which everything is stamped and timed, and dates.

The two are the same until the system clock is stepped for good. The broker's time goes on evenly
across a step, so that nothing expires early or late, and dates differ from it from then on.
Only retention catches up with a step forward, since that is how a virtual machine sees its host's
sleep.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from broker.settings import HOUR, SECOND

MOST_ERAS: Final = 256  # with more, the oldest stamps are dated as the oldest era left dates them
# Retention catches up with a step forward once dates have followed it for this long.
CATCH_UP_MS: Final = 20 * SECOND
# No machine sleeps so long. A longer step is a mistake, or corrects a clock that was never set.
LONGEST_SLEEP_MS: Final = 360 * 24 * HOUR


class Era(NamedTuple):
    """From the broker's time `start`, a date is that time plus `offset`. Both are milliseconds."""

    start: int
    offset: int
    stepped_at: int = 0  # when the step that led to it was first seen; only older data ages by it
    woke: bool = False  # the step before it was a sleep after all, which the broker's time made up


class Gap(NamedTuple):
    """Time that passed just before the broker's time `at`, and that it did not count.

    A negative one is time that it counted late, and that is no part of what came in between.
    """

    at: int
    length: int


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

    def gaps(self, now: int) -> list[Gap]:
        """The lasting steps forward, oldest first, less what undoes or is undone by a step back."""
        steps = [(era, era.offset - before.offset) for before, era in pairwise(self.eras)]
        steps.append((Era(now, 0), min(0, self.unconfirmed_ms)))
        forward: list[tuple[Era, int]] = []
        made_up: list[Gap] = []
        behind = 0
        for era, step in steps:
            if era.woke and forward:
                made_up += [Gap(forward[-1][0].stepped_at, -step), Gap(era.start, step)]
            behind -= step
            if behind < 0:
                forward.append((era, -behind))
                behind = 0
            while behind and forward:
                undone, length = forward.pop()
                if length > behind:
                    forward.append((undone, length - behind))
                behind = max(0, behind - length)
        lasting = [
            Gap(era.stepped_at, length)
            for era, length in forward
            if now - era.start >= CATCH_UP_MS and length < LONGEST_SLEEP_MS
        ]
        return sorted(lasting + made_up)


def _start(era: Era) -> int:
    return era.start


CALENDAR: Final = Calendar()  # a process has one system clock


def date_of(time: int) -> int:
    """One of the broker's times, in Unix milliseconds as users and clients reckon them."""
    era = CALENDAR.eras[-1]
    return time + (era.offset if time >= era.start else CALENDAR.offset_at(time))


def age_of(time: int, now: int) -> int:
    """How old retention takes something with this stamp to be."""
    return now - time + sum(gap.length for gap in CALENDAR.gaps(now) if time < gap.at)


def latest_aged(age: int, now: int) -> int:
    """The latest stamp that is at least this old, by `age_of`."""
    time = now - age
    for gap in reversed(CALENDAR.gaps(now)):
        if time < gap.at:
            time = min(gap.at - 1, time + gap.length)
    return time
