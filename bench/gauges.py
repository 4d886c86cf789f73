"""Reads the processor time and the disk that a broker uses."""

import time
from contextlib import suppress
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, as clock_getcpuclockid names it: /proc counts in 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):  # the broker removes segments as we go
            total += path.stat().st_blocks * 512
    return total
