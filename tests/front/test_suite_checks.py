"""The suite's own checks: a logged traceback fails a test, and few tests may be rerun."""

import os
import re
import subprocess
import sys

import pytest

from compat.toolchains import CHECKOUT

PLUGINS = ["compat.fixtures", "compat.tracebacks", "compat.reruns", "rerunfailures"]
# Python imports this as it starts, so every broker of the inner run logs a traceback as it stops.
SITE_CUSTOMIZE = """
import atexit, sys
if "serve" in sys.orig_argv:
    atexit.register(lambda: 1 / 0)
"""
TESTS = """
import logging, pytest, triwire

def log_exception(logger):
    try:
        1 / 0
    except ZeroDivisionError:
        logging.getLogger(logger).exception("internal error")

def test_launch(launch):
    launch("--memory").stop()

def test_run():
    with triwire.run():
        pass

def test_shared(server):
    with (server.data_dir.parent / "server.log").open("a") as log:
        log.write("Traceback (most recent call last):")

def test_in_process():
    log_exception("triwire.journal")

def test_a_clients_exception():
    log_exception("pika")

@pytest.mark.logs_traceback("ZeroDivisionError")
def test_expected():
    log_exception("triwire.journal")

@pytest.mark.logs_traceback("KeyError")
def test_another_expected():
    log_exception("triwire.journal")

@pytest.mark.rerun(reason="a client's timeout")
@pytest.mark.parametrize("failures", [1, 2])
def test_rerun(request, failures):
    assert request.node.execution_count > failures

@pytest.mark.rerun(reason="a client's timeout")
def test_rerun_with_a_traceback(request):
    if request.node.execution_count == 1:
        log_exception("triwire.journal")
        raise TimeoutError

@pytest.fixture
def faulty_teardown(request):
    yield
    if request.node.execution_count == 1:
        log_exception("triwire.journal")

@pytest.mark.rerun(reason="a client's timeout")
def test_rerun_with_a_late_traceback(request, faulty_teardown):
    assert request.node.execution_count > 1

@pytest.mark.logs_traceback("ZeroDivisionError")
def test_last():
    pass
"""


def run_pytest(directory, tests):
    (directory / "test_it.py").write_text(tests)
    plugins = [word for plugin in [*PLUGINS, "triwire._plugin"] for word in ("-p", plugin)]
    path = os.pathsep.join([str(directory), str(CHECKOUT)])
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-rfE", "--tb=no", *plugins],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )


def test_a_traceback_fails_its_test_and_no_rerun_hides_it(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)

    said = run_pytest(tmp_path, TESTS).stdout

    assert set(re.findall(r"^(?:FAILED|ERROR) test_it.py::test_(\S+)", said, re.MULTILINE)) == {
        "launch",
        "run",
        "shared",
        "in_process",
        "another_expected",
        "rerun[2]",
        "rerun_with_a_traceback",
        "rerun_with_a_late_traceback",
    }, said


@pytest.mark.parametrize(
    ("marker", "name", "said"),
    [
        ("rerun", "test_a_client", "rerun needs reason="),
        ("rerun(reason='slow')", "test_a_failover", "is never rerun"),
        ("flaky(reruns=5)", "test_a_client", "not flaky"),
    ],
)
def test_a_rerun_needs_a_reason_and_is_never_for_a_crash(tmp_path, marker, name, said):
    ended = run_pytest(tmp_path, f"import pytest\n@pytest.mark.{marker}\ndef {name}(): pass")

    assert ended.returncode == pytest.ExitCode.USAGE_ERROR
    assert said in ended.stderr
