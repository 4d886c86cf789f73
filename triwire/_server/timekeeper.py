"""Keeps the broker's time even while the system clock is stepped, and the dates in step with it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Final, NamedTuple

import msgspec

from broker.dates import Calendar, Era
from broker.setting import SECOND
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


class _Step(NamedTuple):
    offset: int  # of the system clock from the broker's time
    since: int


class Timekeeper:
    """The broker's time is `epoch` plus the steady clock. Call `check` every `CHECK_MS` of use."""

    def __init__(self, system: SystemTime, calendar: Calendar) -> None:
        self.on_era: Callable[[], None] | None = None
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
        """Call it straight after asking for the time, so that the latest check is recent."""
        uptime = self._system.uptime()
        booted_at = None if uptime is None else self.now - uptime
        return ClockRecord(self._calendar.eras, self.now, self._system.boot_id(), booted_at)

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

    def check(self) -> bool:
        """Whether the broker's time has moved apart from the steady clock, which timers go by."""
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
        self._follow_date()
        return moved

    def _by_uptime(self, record: ClockRecord) -> int | None:
        uptime, boot_id = self._system.uptime(), self._system.boot_id()
        if uptime is None or record.booted_at is None or not boot_id or boot_id != record.boot_id:
            return None
        return record.booted_at + uptime

    def _verify_boot_clock(self, before: Reading) -> None:
        """Tools such as libfaketime step it along with the system clock."""
        boot = self.reading.boot
        if not 0 <= boot - before.boot < STEP_MS and (uptime := self._system.uptime()) is not None:
            leap = boot - uptime - self._uptime_lag
            if abs(leap - self._leap) >= STEP_MS:
                self._leap, self._leap_since = (leap if abs(leap) >= STEP_MS else 0), boot
        behind = self.reading.wall - (self.epoch + before.steady)  # not if the leap is a correction
        if 0 < self._leap < behind + STEP_MS and boot - self._leap_since >= UNCONFIRMED_SLEEP_MS:
            self._uptime_lag += self._leap
            self._leap = 0

    def _follow_date(self) -> None:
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
            if abs(away) > DRIFT_MS:
                self.epoch += 1 if away > 0 else -1
        elif len(calendar.eras) > 1 and abs(offset - calendar.eras[-2].offset) < STEP_MS:
            self._begin_era(calendar.eras[-2].offset, "has been corrected by a step")
        elif step is None or abs(offset - step.offset) >= STEP_MS:
            self._step = _Step(offset, self.now)
            log.warning(
                "the system clock has been stepped %s; delays, timeouts and retention keep their "
                "lengths, and dates will follow if the step lasts for %d s",
                _direction(away if step is None else offset - step.offset),
                LASTING_MS // SECOND,
            )
        elif self.now - step.since >= LASTING_MS:
            self._begin_era(offset, "has kept its step")
        calendar.unconfirmed_ms = 0 if self._step is None else away

    def _begin_era(self, offset: int, why: str) -> None:
        step = _direction(offset - self._calendar.eras[-1].offset)
        log.warning("the system clock %s %s, and dates now follow it", why, step)
        self._calendar.begin(Era(self.now, offset))
        self._step = None
        if self.on_era is not None:
            self.on_era()


def _direction(step_ms: int) -> str:
    return f"{'forward' if step_ms > 0 else 'back'} by {_span(abs(step_ms))}"


def _span(ms: int) -> str:
    return str(timedelta(seconds=round(ms / SECOND)))
