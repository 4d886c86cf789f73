"""The clock that the core is given in a real process."""

import asyncio
import threading

import pytest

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


async def test_work_aside_runs_on_another_thread_and_reports_on_the_loop(clock):
    done = asyncio.Future()

    clock.aside(threading.get_ident, lambda ident: done.set_result((ident, threading.get_ident())))

    worker, reporter = await done
    assert worker != reporter == threading.get_ident()


async def test_it_follows_the_system_time_forwards_but_not_back(monkeypatch):
    seconds = {"steady": 0, "wall": 5000}
    monkeypatch.setattr(module, "monotonic_ns", lambda: seconds["steady"] * 10**9)
    monkeypatch.setattr(module, "time_ns", lambda: seconds["wall"] * 10**9)
    clock = module.LoopClock(asyncio.get_running_loop())

    seconds.update(steady=2, wall=1000)
    assert clock.now() == 5_002_000
    seconds.update(steady=4, wall=9000)
    assert clock.now() == 9_000_000
