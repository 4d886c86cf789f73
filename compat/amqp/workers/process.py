"""Runs a worker, and everything it forks, for the length of a block."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from compat.toolchains import CHECKOUT


@contextmanager
def worker(command, *arguments):
    """`python -m COMMAND`, which is killed without warning when the block ends."""
    process = subprocess.Popen(
        [sys.executable, "-m", *command.split()],
        cwd=CHECKOUT,
        env=os.environ | {"WORKER_ARGUMENTS": " ".join(arguments)},
        start_new_session=True,
    )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
