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
