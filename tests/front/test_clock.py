"""The clock that the core is given in a real process."""

import asyncio
import threading

import pytest

from broker.settings.declaration import HOUR
from broker.time import TURN_MS
from broker.time.dates import Calendar
from tests.front.machine import DAY, Machine
from triwire._server import clock as module


@pytest.fixture
async def clock():
    clock = module.LoopClock(asyncio.get_running_loop())
    yield clock
    clock.close()


async def test_a_timer_never_fires_before_its_time(clock):
    fired = asyncio.Queue()

    for delay in range(20):
        due = clock.now() + delay
        clock.after(delay, lambda due=due: fired.put_nowait(clock.now() - due))

    assert min([await fired.get() for _ in range(20)]) >= 0


async def test_a_cancelled_timer_does_not_fire(clock):
    fired = asyncio.Queue()

    clock.after(1, lambda: fired.put_nowait("cancelled")).cancel()
    clock.after(5, lambda: fired.put_nowait("kept"))

    assert await fired.get() == "kept"


async def test_no_timer_fires_once_the_clock_is_closed():
    clock, fired = module.LoopClock(asyncio.get_running_loop()), []
    clock.after(0, lambda: fired.append(True))

    clock.close()
    while clock.timers:
        await asyncio.sleep(0)
    done = asyncio.Event()
    clock.soon(done.set)
    await done.wait()

    assert not fired


async def test_work_aside_runs_on_another_thread_and_reports_on_the_loop(clock):
    done = asyncio.Future()

    clock.run_in_executor(
        threading.get_ident, lambda ident: done.set_result((ident, threading.get_ident()))
    )

    worker, reporter = await done
    assert worker != reporter == threading.get_ident()


async def test_a_crowd_of_slow_actions_runs_in_order_and_lets_the_loop_turn(clock, monkeypatch):
    ran, done = [], asyncio.Event()
    monkeypatch.setattr(module, "monotonic_ns", lambda: len(ran) * module.NS_PER_MS)

    for number in range(10 * TURN_MS):
        clock.soon(lambda number=number: ran.append(number))
    clock.soon(done.set)
    await asyncio.sleep(0)

    assert len(ran) == TURN_MS
    await done.wait()
    assert ran == list(range(10 * TURN_MS))


async def test_an_action_that_raises_does_not_hold_up_the_rest(clock):
    errors, done = [], asyncio.Event()
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))

    clock.soon(lambda: 1 / 0)
    clock.soon(done.set)

    await done.wait()
    assert [type(context["exception"]) for context in errors] == [ZeroDivisionError]


async def test_every_action_posted_from_other_threads_runs_on_the_loop(clock):
    ran = asyncio.Queue()

    def post():
        for _ in range(2000):
            clock.post(lambda: ran.put_nowait(threading.get_ident()))

    await asyncio.gather(asyncio.to_thread(post), asyncio.to_thread(post))

    assert {await ran.get() for _ in range(4000)} == {threading.get_ident()}


@pytest.fixture
async def machine(monkeypatch):
    """A clock on a machine whose own clocks move only when told. The loop's timers are real."""
    machine = Machine()
    monkeypatch.setattr(module, "monotonic_ns", lambda: machine.steady * module.NS_PER_MS)
    monkeypatch.setattr(module, "CALENDAR", Calendar())
    machine.clock = module.LoopClock(asyncio.get_running_loop(), machine)
    yield machine
    machine.clock.close()


@pytest.mark.parametrize("step", [30 * DAY, -30 * DAY])
@pytest.mark.parametrize("every_clock", [False, True])
async def test_a_step_neither_fires_a_timer_nor_holds_it_back(machine, step, every_clock):
    clock, fired = machine.clock, asyncio.Queue()
    start = clock.now()
    clock.after(HOUR, lambda: fired.put_nowait("far"))
    clock.after(1, lambda: fired.put_nowait("near"))

    machine.step(step, every_clock)
    machine.wait(200)

    assert await fired.get() == "near"
    assert (clock.now() - start, fired.qsize()) == (200, 0)


async def test_after_a_sleep_the_timers_that_fell_due_fire_unprompted(machine):
    clock, fired = machine.clock, asyncio.Queue()
    for hours in 1, 9:
        clock.after(hours * HOUR, lambda hours=hours: fired.put_nowait(hours))

    machine.sleep(8 * HOUR)
    machine.wait(200)

    assert await fired.get() == 1
    [left] = clock.timers
    left.cancel()
    assert not clock.timers


async def test_a_halted_clock_leaves_the_calendar_to_its_successor(machine, caplog):
    clock, fresh = machine.clock, Calendar().eras
    clock.leap(HOUR, clock.now())
    clock.halt()
    module.CALENDAR.restore(fresh)

    for _ in range(3):
        machine.wait(10_000)
        clock.now()

    assert (module.CALENDAR.eras, module.CALENDAR.unconfirmed_ms, caplog.text) == (fresh, 0, "")
