"""Signals at each stage of start-up and of stopping."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest

from compat.cluster.postgres import Postgres
from compat.peers.process import accepts, free_ports
from compat.toolchains import CHECKOUT
from compat.waiting import eventually
from tests.front.test_serve import FREE_PORTS, TRIWIRE

# Python imports this as it starts. It sends a signal as soon as the named function is called.
SITE_CUSTOMIZE = """
import os, sys

def profile(frame, event, _):
    if event == "call" and (frame.f_globals.get("__name__"), frame.f_code.co_name) == {moment}:
        sys.setprofile(None)
        os.write(2, b"signalled\\n")
        os.kill(os.getpid(), {signal})

sys.setprofile(profile)
"""
MOMENTS = {
    "importing": ("click", "<module>"),
    "recovering": ("broker.store.local.recovery", "replay"),
    "declaring": ("triwire._server.declarations", "declare"),
}


@pytest.fixture
def serve(tmp_path):
    def start(*flags):
        process = subprocess.Popen(
            [*TRIWIRE, "serve", *FREE_PORTS, *map(str, flags)],
            cwd=CHECKOUT,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture
def signal_at(tmp_path):
    def arrange(moment, number):
        text = SITE_CUSTOMIZE.format(moment=MOMENTS[moment], signal=int(number))
        (tmp_path / "sitecustomize.py").write_text(text)

    return arrange


def log_of_a_clean_end(process):
    _, log = process.communicate()
    assert (process.returncode, "Traceback" in log) == (0, False), log
    return log


@pytest.mark.parametrize("moment", MOMENTS)
def test_sighup_does_not_end_a_start(serve, signal_at, moment, tmp_path):
    signal_at(moment, signal.SIGHUP)
    process = serve("--data-dir", tmp_path / "data")

    assert process.stdout.readline().startswith("triwire ready")
    process.terminate()
    assert "signalled" in log_of_a_clean_end(process)


@pytest.mark.parametrize(
    ("moment", "stop"),
    [("importing", signal.SIGINT), ("recovering", signal.SIGTERM), ("declaring", signal.SIGINT)],
)
def test_a_stop_ends_a_start_cleanly(serve, signal_at, launch, moment, stop, tmp_path):
    signal_at(moment, stop)

    log_of_a_clean_end(serve("--data-dir", tmp_path / "data"))

    assert launch("--data-dir", tmp_path / "data").stop() == 0


def test_a_stop_does_not_wait_for_a_silent_database(serve):
    with socket.create_server(("127.0.0.1", 0)) as database:
        process = serve(f"--store=postgresql://triwire@127.0.0.1:{database.getsockname()[1]}/db")
        with database.accept()[0]:
            process.terminate()

            log_of_a_clean_end(process)


@pytest.mark.extended
def test_a_stop_does_not_wait_for_a_killed_nodes_lease(serve, launch):
    with Postgres() as postgres:
        launch(f"--store={postgres.url}", "--lease-ms=1h").kill()
        (port,) = free_ports(1)
        process = serve(f"--store={postgres.url}", f"--link-port={port}", "--link-host=127.0.0.1")
        eventually(lambda: accepts(port))

        process.terminate()

        assert "stopped" in log_of_a_clean_end(process)


def test_more_signals_do_not_disturb_a_stop(serve, tmp_path):
    process = serve("--data-dir", tmp_path / "data")
    process.stdout.readline()

    def has_ended():
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            process.send_signal(number)
        return process.poll() is not None

    eventually(has_ended)

    assert "stopped" in log_of_a_clean_end(process)


def test_an_interrupted_check_is_no_success(serve, signal_at):
    signal_at("importing", signal.SIGTERM)

    assert serve("--check").wait() == -signal.SIGTERM
