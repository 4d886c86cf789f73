"""The broker's time and its dates, while the system clock is stepped and the broker restarts."""

import random

import pytest

from broker.settings.declaration import HOUR, MINUTE, SECOND
from broker.shard import keys
from broker.time.dates import CATCH_UP_MS, MOST_ERAS, Calendar, Era, Gap, age_of, latest_aged
from tests.front.machine import DAY, START, Machine
from triwire._server.timekeeper import (
    CHECK_MS,
    LASTING_MS,
    UNCONFIRMED_SLEEP_MS,
    ClockRecord,
    Timekeeper,
)

BOTH_WAYS = pytest.mark.parametrize("step", [30 * DAY, -30 * DAY, 5 * SECOND, -5 * SECOND])
EITHER_FAKE = pytest.mark.parametrize("every_clock", [False, True])


class Broker:
    def __init__(self, machine=None, shared_date=None):
        self.machine = machine or Machine()
        self.stored = None
        self.start(shared_date)

    def start(self, shared_date=None):
        """As after a SIGKILL: only what was last saved is known."""
        self.calendar = Calendar()
        self.timekeeper = Timekeeper(self.machine, self.calendar)
        self.timekeeper.resume(self.stored and keys.unpack(self.stored, ClockRecord), shared_date)
        self.timekeeper.on_step = self.save
        self.save()

    def save(self):
        self.stored = keys.pack(self.timekeeper.record())

    def run(self, ms):
        for _ in range(ms // CHECK_MS):
            before = self.timekeeper.now
            self.machine.wait(CHECK_MS)
            self.timekeeper.check()
            assert self.timekeeper.now >= before + CHECK_MS - 1, "time has gone back"

    @property
    def error(self):
        """How far its time is from counting exactly the time that has passed since `START`."""
        return self.timekeeper.now - self.machine.true

    @property
    def gaps(self):
        return self.calendar.gaps(self.timekeeper.now)

    @property
    def date(self):
        return self.timekeeper.now + self.calendar.offset_at(self.timekeeper.now)


@BOTH_WAYS
@EITHER_FAKE
def test_a_brief_leap_is_logged_and_moves_neither_time_nor_dates(caplog, step, every_clock):
    broker = Broker()

    broker.machine.step(step, every_clock)
    broker.run(LASTING_MS - SECOND)
    assert (broker.error, broker.date) == (0, broker.machine.true)
    assert broker.calendar.unconfirmed_ms == step
    broker.machine.step(-step, every_clock)
    broker.run(MINUTE)

    assert (broker.error, broker.calendar.stepped, broker.calendar.unconfirmed_ms) == (0, False, 0)
    span = "30 days, 0:00:00" if abs(step) > HOUR else "0:00:05"
    ways = ("forward", "back") if step > 0 else ("back", "forward")
    for way, line in zip(ways, caplog.messages, strict=True):
        assert f"stepped {way} by {span}" in line


@BOTH_WAYS
def test_dates_follow_a_lasting_step_and_its_correction_while_time_stays_even(step):
    broker = Broker()
    broker.run(SECOND)

    broker.machine.step(step)
    broker.run(LASTING_MS + SECOND)
    stamp, date = broker.timekeeper.now, broker.machine.wall
    assert (broker.error, broker.date) == (0, date)
    broker.machine.step(-step)
    broker.run(CHECK_MS)
    assert (broker.error, broker.date) == (0, broker.machine.true)

    broker.start()
    assert [broker.calendar.offset_at(each) for each in (START, stamp)] == [0, step]


@pytest.mark.parametrize("asleep", [2 * SECOND, 8 * HOUR, 30 * DAY])
def test_a_sleep_is_caught_up_with_at_once_and_is_no_step(caplog, asleep):
    broker = Broker()

    broker.machine.sleep(asleep)
    broker.run(CHECK_MS)

    assert (broker.error, broker.date) == (0, broker.machine.wall)
    assert "stepped" not in caplog.text


def test_a_pause_of_the_process_counts_in_full():
    broker = Broker()

    broker.machine.wait(HOUR + 3)
    broker.run(CHECK_MS)

    assert broker.error == 0


def test_a_lasting_leap_of_every_clock_is_in_the_end_taken_for_a_sleep():
    broker = Broker()

    broker.machine.step(DAY, every_clock=True)
    broker.run(UNCONFIRMED_SLEEP_MS + SECOND)

    assert broker.timekeeper.now == broker.date == broker.machine.wall


@pytest.mark.parametrize("drift", [900, -900])
def test_drift_is_made_up_gradually_and_quietly(caplog, drift):
    broker = Broker()

    broker.machine.step(drift)
    broker.run(SECOND)
    assert abs(broker.error) <= 10
    broker.run(2 * MINUTE)

    assert abs(broker.timekeeper.now - broker.machine.wall) <= 2
    assert not caplog.messages


@BOTH_WAYS
@EITHER_FAKE
def test_a_restart_during_a_leap_goes_on_with_the_right_time(caplog, step, every_clock):
    broker = Broker()
    broker.machine.step(step, every_clock)

    for _ in range(2):
        broker.machine.wait(MINUTE)
        broker.start()
        assert (broker.error, broker.date) == (0, broker.machine.true)
    broker.machine.step(-step, every_clock)
    broker.run(2 * MINUTE)

    assert (broker.error, broker.date) == (0, broker.machine.true)
    assert "stepped" in caplog.text


@BOTH_WAYS
@EITHER_FAKE
@pytest.mark.parametrize("reboot", [False, True])
def test_a_first_start_with_a_wrong_clock_ages_nothing_when_corrected(step, every_clock, reboot):
    machine = Machine()
    machine.step(step, every_clock)
    broker = Broker(machine)

    machine.step(-step, every_clock)
    broker.run(LASTING_MS + SECOND)
    assert (broker.error, broker.date) == (step, machine.true)
    machine.sleep(HOUR)
    if reboot:
        machine.reboot()
    broker.start()

    assert (broker.error, broker.date) == (step, machine.true)


def test_time_that_the_machine_was_off_for_counts():
    broker = Broker()

    broker.machine.sleep(9 * DAY)
    broker.machine.reboot()
    broker.start()

    assert (broker.error, broker.date) == (0, broker.machine.true)


def test_a_machine_that_boots_in_1970_goes_on_from_where_it_stopped():
    broker = Broker()
    machine = broker.machine
    machine.sleep(HOUR)
    machine.reboot()
    machine.wall = 5000

    broker.start()
    broker.run(MINUTE)
    machine.wall = machine.true
    broker.run(LASTING_MS + SECOND)

    assert (broker.error, broker.date) == (-HOUR, machine.true)


@BOTH_WAYS
def test_a_node_of_a_cluster_starts_from_the_clock_of_the_database(step):
    machine = Machine()
    machine.step(step)

    broker = Broker(machine, shared_date=machine.true)

    assert (broker.error, broker.date) == (0, machine.true)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_clock_and_the_process_do_time_counts_what_has_passed(seed):
    choose, broker = random.Random(seed), Broker()
    machine = broker.machine

    for _ in range(40):
        span = choose.choice([3 * SECOND, HOUR, 30 * DAY])
        act = choose.choice(
            [machine.step, lambda ms: machine.step(-ms), machine.sleep, machine.wait]
        )
        act(span)
        if choose.random() < 0.3:
            broker.start()
        broker.run(choose.choice([CHECK_MS, 2 * SECOND, 12 * SECOND]))
        assert broker.error == 0

    broker.run(LASTING_MS + SECOND)
    assert broker.date == machine.wall


def test_a_date_is_found_in_the_era_that_first_reached_it():
    calendar = Calendar()
    calendar.restore([Era(0, 0), Era(100, 1000), Era(200, -150)])

    dates = 50, 100, 500, 1150, 1200, 2000
    assert [calendar.first_time(each) for each in dates] == [50, 100, 100, 150, 1350, 2150]


def test_a_clock_that_is_stepped_again_and_again_keeps_a_bounded_history():
    calendar = Calendar()

    for number in range(1, 3 * MOST_ERAS):
        calendar.begin(Era(10 * number, number))

    assert len(calendar.eras) == MOST_ERAS
    assert calendar.offset_at(0) == calendar.eras[0].offset


@pytest.mark.parametrize("restart", [False, True])
def test_a_lasting_step_forward_ages_only_what_came_before_it(restart):
    broker = Broker()
    broker.run(SECOND)
    broker.machine.step(30 * DAY)
    broker.run(CHECK_MS)
    seen_at = broker.timekeeper.now
    broker.run(5 * SECOND)
    if restart:
        broker.start()

    broker.run(24 * SECOND)
    assert broker.gaps == []
    broker.run(7 * SECOND)

    assert (broker.error, broker.gaps) == (0, [Gap(seen_at, 30 * DAY)])
    broker.start()
    assert broker.gaps == [Gap(seen_at, 30 * DAY)]


@pytest.mark.parametrize(
    ("steps", "aged"),
    [
        ([DAY, HOUR], [DAY, HOUR]),
        ([DAY, -DAY], []),
        ([-DAY, DAY], []),
        ([-DAY, HOUR, DAY - HOUR], []),
        ([-DAY, DAY + HOUR], [HOUR]),
        ([DAY, -DAY, HOUR], [HOUR]),
        ([HOUR, DAY, -DAY - MINUTE], [HOUR - MINUTE]),
        ([3650 * DAY, HOUR], [HOUR]),
    ],
)
def test_steps_that_undo_each_other_or_are_too_long_for_a_sleep_age_nothing(steps, aged):
    broker = Broker()

    for step in steps:
        broker.machine.step(step)
        broker.run(LASTING_MS + CATCH_UP_MS + SECOND)

    assert [gap.length for gap in broker.gaps] == aged


@EITHER_FAKE
def test_a_clock_that_started_years_behind_never_ages_anything(every_clock):
    machine = Machine()
    machine.step(-3650 * DAY, every_clock)
    broker = Broker(machine)

    machine.step(3650 * DAY, every_clock)
    broker.run(2 * MINUTE)

    assert (broker.error, broker.date, broker.gaps) == (-3650 * DAY, machine.true, [])


def test_a_node_that_starts_ahead_of_its_database_ages_nothing():
    machine = Machine()
    machine.step(30 * DAY)
    broker = Broker(machine, shared_date=machine.true)

    broker.run(MINUTE)

    assert [gap.at for gap in broker.gaps] == [0]


@EITHER_FAKE
def test_what_is_written_just_after_a_lasting_step_is_not_aged_by_it(monkeypatch, every_clock):
    broker = Broker()
    monkeypatch.setattr("broker.time.dates.CALENDAR", broker.calendar)
    before = broker.timekeeper.now
    broker.machine.step(30 * DAY, every_clock)
    broker.run(CHECK_MS)
    after = broker.timekeeper.now

    broker.run(MINUTE)

    now = broker.timekeeper.now
    assert (age_of(before, now), age_of(after, now)) == (30 * DAY + MINUTE + CHECK_MS, MINUTE)
    assert before <= latest_aged(7 * DAY, now) < after
    assert latest_aged(MINUTE, now) == after
