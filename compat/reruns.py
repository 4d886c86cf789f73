"""A pytest plugin for the `rerun` marker, which is the only way for a test to get a second run."""

import re

import pytest

from compat.tracebacks import LoggedTracebackError

# These fail when a message is lost, and a loss on one run in two is the fault that they look for.
NEVER_RERUN = re.compile("crash|failover|cluster|kill|restart|recover|simulation")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "rerun(reason): depends on a client's or a peer's own timeout; gets one rerun"
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("flaky"):
            raise pytest.UsageError(f"{item.nodeid}: mark it rerun(reason=...), not flaky")
        if marker := item.get_closest_marker("rerun"):
            if not marker.kwargs.get("reason"):
                raise pytest.UsageError(f"{item.nodeid}: rerun needs reason=, naming the timeout")
            if NEVER_RERUN.search(item.nodeid):
                raise pytest.UsageError(f"{item.nodeid}: a crash or failover test is never rerun")
            item.add_marker(pytest.mark.flaky(reruns=1, rerun_except=LoggedTracebackError.__name__))
