"""A pytest plugin that fails any test during which a broker logged a traceback.

The broker survives its own bugs by logging them, so a test can pass although it met one.
"""

import logging
import re
import traceback
from pathlib import Path

import pytest

from compat.toolchains import CHECKOUT
from triwire._process import ServerProcess

PACKAGES = ("broker", "protocols", "triwire")
TRACEBACK = re.compile(r"Traceback \(most recent call last\)|Fatal Python error")
RECORD_START = re.compile(r'^(?=\d{4}-\d\d-\d\dT|\{"time")', re.MULTILINE)


class LoggedTracebackError(AssertionError):
    pass


class Tracebacks(logging.Handler):
    """Collects tracebacks from every server process, and from the broker's code in this one."""

    def __init__(self):
        super().__init__()
        self._found = []
        self._logs = {}

    def follow(self, process, log_file):
        """Keep the log open, since `triwire.run()` deletes it before its test ends."""
        log_file.touch()
        self._logs[process] = log_file.open(errors="replace")
        self._logs[process].seek(0, 2)

    def emit(self, record):
        if record.exc_info and _is_the_brokers(record):
            self._found.append(self.format(record))

    def take(self):
        """Return the log records with a traceback that have appeared since the last call."""
        found, self._found = self._found, []
        for process, log in list(self._logs.items()):
            ended = not hasattr(process, "pid") or process._child.returncode is not None
            found += filter(TRACEBACK.search, RECORD_START.split(log.read()))
            if ended:
                self._logs.pop(process).close()
        return found


def _is_the_brokers(record):
    """Client libraries log exceptions too, and asyncio logs both theirs and the broker's."""
    frames = traceback.walk_tb(record.exc_info[2])
    files = [Path(frame.f_code.co_filename) for frame, _ in frames]
    return record.name.partition(".")[0] in PACKAGES or any(
        file.is_relative_to(CHECKOUT / package) for file in files for package in PACKAGES
    )


TRACEBACKS = pytest.StashKey[Tracebacks]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "logs_traceback(pattern): provokes tracebacks that match, on purpose"
    )
    tracebacks = config.stash[TRACEBACKS] = Tracebacks()
    start = ServerProcess.__init__

    def start_followed(process, flags, log_file, *more, **named):
        tracebacks.follow(process, log_file)
        start(process, flags, log_file, *more, **named)

    patch = pytest.MonkeyPatch()
    patch.setattr(ServerProcess, "__init__", start_followed)
    config.add_cleanup(patch.undo)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    logging.root.addHandler(item.config.stash[TRACEBACKS])  # an earlier test may have reset logging


def _checked(item):
    try:
        return (yield)
    finally:
        expected = [marker.args[0] for marker in item.iter_markers("logs_traceback")]
        found = item.config.stash[TRACEBACKS].take()
        found = [text for text in found if not any(re.search(each, text) for each in expected)]
        if found:
            raise LoggedTracebackError(f"a broker logged {len(found)}; the first:\n{found[0]}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _checked(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    return (yield from _checked(item))
