"""Reads what a broker uses, and lays figures out."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MB = 2**20


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, as clock_getcpuclockid names it: /proc counts in 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):  # the broker removes segments as we go
            total += path.stat().st_blocks * 512
    return total


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])
