"""Keeps the broker's time steady when the system clock is stepped, and maps it to dates."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Final, NamedTuple

import msgspec

from broker.settings import SECOND
from broker.time import CATCH_UP_MS, LONGEST_SLEEP_MS, Calendar, Era
from triwire._server.system_time import Reading, SystemTime

log = logging.getLogger("triwire.clock")

CHECK_MS: Final = 100
# A smaller difference from the system clock is drift, and is made up by a millisecond a check.
STEP_MS: Final = SECOND
DRIFT_MS: Final = 2  # less is rounding
SHORTEST_SLEEP_MS: Final = 500
# Dates follow a step once it has lasted this long.
LASTING_MS: Final = 10 * SECOND
# A leap of the boot clock that the kernel does not confirm is taken for sleep after this long.
UNCONFIRMED_SLEEP_MS: Final = 30 * SECOND


class ClockRecord(msgspec.Struct, frozen=True):
    """What a restart needs in order to go on with the same time. Stored under these names."""

    eras: list[Era]
    latest: int  # the broker's time when this was written
    boot_id: str
    booted_at: int | None  # the broker's time at which the machine started
    version: int = 1
    stepped_at: int | None = None  # of a step that dates have yet to follow


class _Step(NamedTuple):
    offset: int  # of the system clock from the broker's time
    since: int
    first_seen: int  # when the first step came, if there have been several in a row


class Timekeeper:
    """The broker's time is `epoch` plus the steady clock. Call `check` every `CHECK_MS` of use."""

    def __init__(self, system: SystemTime, calendar: Calendar) -> None:
        self.on_step: Callable[[], None] | None = None  # called when `record` has changed
        self._system = system
        self._calendar = calendar
        self.reading = reading = system.read()
        self.epoch = reading.wall - reading.steady
        self._asleep = reading.boot - reading.steady  # as far as `epoch` has allowed for it
        self._uptime_lag = reading.boot - (system.uptime() or 0)
        self._leap = self._leap_since = 0  # how far the boot clock is from the kernel's uptime
        self._step: _Step | None = None

    @property
    def now(self) -> int:
        """The broker's time at the latest check."""
        return self.epoch + self.reading.steady

    def record(self) -> ClockRecord:
        """Return the record to store. Ask for the time first, so that the last check is recent."""
        uptime = self._system.uptime()
        booted_at = None if uptime is None else self.now - uptime
        stepped_at = None if self._step is None else self._step.first_seen
        eras, boot_id = self._calendar.eras, self._system.boot_id()
        return ClockRecord(eras, self.now, boot_id, booted_at, stepped_at=stepped_at)

    def resume(self, record: ClockRecord | None, shared_date: int | None) -> None:
        """Go on from a stored record, before any time has been given out.

        A cluster goes by its database's clock, so that all nodes have the same time.
        """
        self.reading = self._system.read()
        if record is not None:
            self._calendar.restore(record.eras)
        offset = self._calendar.eras[-1].offset
        by_system = now = self.reading.wall - offset
        if shared_date is not None:
            now = shared_date - offset
        elif record is not None:
            now = max(self._by_uptime(record) or now, record.latest)
        if abs(now - by_system) < STEP_MS and (record is None or by_system >= record.latest):
            now = by_system  # which is the more exact
        self.epoch = now - self.reading.steady
        self._follow_date()
        if self._step is not None:
            if shared_date is not None:  # this node's clock is the wrong one, so nothing has aged
                self._step = self._step._replace(first_seen=0)
            elif record is not None and record.stepped_at is not None:
                self._step = self._step._replace(first_seen=record.stepped_at)

    def check(self) -> bool:
        """Read the clocks, and return whether the machine has slept, so timers need resetting."""
        before, given_out = self.reading, self.now + CHECK_MS
        self.reading = self._system.read()
        self._verify_boot_clock(before)
        asleep = self.reading.boot - self._leap - self.reading.steady
        moved = abs(asleep - self._asleep) >= SHORTEST_SLEEP_MS
        if moved:
            self.epoch = max(self.epoch + asleep - self._asleep, given_out - self.reading.steady)
            self._asleep = asleep
            if self.now - given_out >= LASTING_MS:
                log.info("the machine was asleep for %s; catching up", _span(self.now - given_out))
        self._follow_date(woke=moved)
        return moved

    def leap(self, ms: int, since: int) -> None:
        """Move the broker's time on, for the test kit, while dates stay as the system has them.

        The leaps that began at one time `since` share an era.
        """
        self.epoch += ms
        self._calendar.begin(Era(since + 1, self._calendar.eras[-1].offset - ms))

    def _by_uptime(self, record: ClockRecord) -> int | None:
        uptime, boot_id = self._system.uptime(), self._system.boot_id()
        if uptime is None or record.booted_at is None or not boot_id or boot_id != record.boot_id:
            return None
        return record.booted_at + uptime

    def _verify_boot_clock(self, before: Reading) -> None:
        """Check the boot clock against the kernel's uptime: libfaketime and the like step it."""
        boot = self.reading.boot
        if not 0 <= boot - before.boot < STEP_MS and (uptime := self._system.uptime()) is not None:
            leap = boot - uptime - self._uptime_lag
            if abs(leap - self._leap) >= STEP_MS:
                self._leap, self._leap_since = (leap if abs(leap) >= STEP_MS else 0), boot
        behind = self.reading.wall - (self.epoch + before.steady)  # not if the leap is a correction
        longest = min(behind + STEP_MS, LONGEST_SLEEP_MS)
        if 0 < self._leap < longest and boot - self._leap_since >= UNCONFIRMED_SLEEP_MS:
            self._uptime_lag += self._leap
            self._leap = 0

    def _follow_date(self, woke: bool = False) -> None:
        calendar, step = self._calendar, self._step
        offset = self.reading.wall - self.now
        away = offset - calendar.eras[-1].offset
        if abs(away) < STEP_MS:
            if step is not None:
                log.warning(
                    "the system clock has been stepped %s, to where it was",
                    _direction(offset - step.offset),
                )
                self._step = None
                self._notify_step()
            if abs(away) > DRIFT_MS:
                self.epoch += 1 if away > 0 else -1
        elif len(calendar.eras) > 1 and abs(offset - calendar.eras[-2].offset) < STEP_MS:
            era = Era(self.now, calendar.eras[-2].offset, self.now, woke and away < 0)
            self._begin_era(era, "has been corrected by a step")
        elif step is None or abs(offset - step.offset) >= STEP_MS:
            self._step = _Step(offset, self.now, self.now if step is None else step.first_seen)
            log.warning(
                "the system clock has been stepped %s; delays and timeouts keep their lengths, "
                "dates will follow if the step lasts for %d s, and retention may after %d s",
                _direction(away if step is None else offset - step.offset),
                LASTING_MS // SECOND,
                (LASTING_MS + CATCH_UP_MS) // SECOND,
            )
            self._notify_step()
        elif self.now - step.since >= LASTING_MS:
            self._begin_era(Era(self.now, offset, step.first_seen), "has kept its step")
        calendar.unconfirmed_ms = 0 if self._step is None else away

    def _begin_era(self, era: Era, why: str) -> None:
        step = _direction(era.offset - self._calendar.eras[-1].offset)
        log.warning("the system clock %s %s, and dates now follow it", why, step)
        self._calendar.begin(era)
        self._step = None
        self._notify_step()

    def _notify_step(self) -> None:
        if self.on_step is not None:
            self.on_step()


def _direction(step_ms: int) -> str:
    return f"{'forward' if step_ms > 0 else 'back'} by {_span(abs(step_ms))}"


def _span(ms: int) -> str:
    return str(timedelta(seconds=round(ms / SECOND)))
