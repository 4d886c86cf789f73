"""Waiting for a condition, never for a time."""

import time


def eventually(condition, seconds=30):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} still gives {outcome!r}")
        time.sleep(0.01)
    return outcome


def outrun(timeout_ms, prepare):
    """Return `prepare(timeout_ms)`, for a test's first steps that must beat a timeout they set.

    If they fail and the timeout has passed, the machine was slow, so they are repeated with a
    longer one. A failure within the timeout is raised. The test's assertions belong after this.
    """
    while True:
        began = time.monotonic()
        try:
            return prepare(timeout_ms)
        except Exception:
            if (time.monotonic() - began) * 1000 < timeout_ms or timeout_ms > 10_000:
                raise
        timeout_ms *= 4
