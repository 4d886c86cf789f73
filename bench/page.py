"""Puts results where they are read: in a file of their own, and if asked in the manual."""

import os
import platform
import re
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.contestants import scratch
from bench.tables import MB, figure
from compat.toolchains import CHECKOUT

MANUAL = CHECKOUT / "docs" / "performance.md"
CHART = "performance.svg"
PROBE_WRITES, PROBE_MB = 32, 4


class Page:
    """Each section is written as soon as it is known, so a later failure loses nothing."""

    def __init__(self, directory: Path, command: str, update_manual: bool) -> None:
        self._directory = directory
        self._update_manual = update_manual
        self._provenance = f"Measured by `{command}` on {_machine()}."
        self._sections: dict[str, str] = {}
        directory.mkdir(parents=True, exist_ok=True)

    def put(self, name: str, tables: str, signed: bool = True) -> None:
        text = self._sections[name] = f"{tables}\n\n{self._provenance}" if signed else tables
        (self._directory / "results.md").write_text(self.markdown())
        if self._update_manual:
            place = re.compile(rf"(<!-- bench: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
            MANUAL.write_text(
                place.sub(lambda at: f"{at[1]}\n{text}\n\n{at[2]}", MANUAL.read_text())
            )

    def put_chart(self, svg: str) -> None:
        (self._directory / CHART).write_text(svg)
        if self._update_manual:
            MANUAL.with_name(CHART).write_text(svg)

    def markdown(self) -> str:
        return "\n".join(f"## {name}\n\n{text}\n" for name, text in self._sections.items())


def _machine() -> str:
    about = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in about if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())}, "
        f"{psutil.virtual_memory().total / MB / 1024:.0f} GB, Python {platform.python_version()}, "
        f"and a disk that writes and syncs {figure(_synced_mb_a_second())} MB a second"
    )


def _synced_mb_a_second() -> float:
    """The most that a broker can take if it syncs what it acknowledges."""
    with ExitStack() as stack, (scratch(stack) / "probe").open("wb", buffering=0) as file:
        data, began = os.urandom(PROBE_MB * MB), time.perf_counter()
        for _ in range(PROBE_WRITES):
            file.write(data)
            os.fdatasync(file.fileno())
        return PROBE_WRITES * PROBE_MB / (time.perf_counter() - began)
