"""One broker on a scratch directory, and the figures of each step that it is put through."""

import os
import re
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bench.depth.probe import Probe
from bench.gauges import cpu_seconds, disk_bytes
from bench.load import PATIENCE, LoadError
from bench.raw.mqtt import MqttClient
from bench.tables import MB
from compat.launched import Launched
from compat.toolchains import CACHE
from compat.waiting import eventually

LONGEST_PAUSE_SECONDS = 0.05
LONGEST_RESTART_SECONDS = 2
CAP_BYTES = 1024 * MB
CAPPED_PAUSE_SECONDS = 0.1
HEADINGS = ["Trial", "Step", "Messages", "Seconds", "A second", "CPU s", "Peak MB", "Disk MB"]
HEADINGS += ["Slowest ping ms", "Pause ms", "Missed"]


@dataclass
class Step:
    name: str
    messages: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0
    disk_bytes: int = 0
    slowest_seconds: float | None = None
    pause_seconds: float | None = None
    missed: list[str] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.messages / self.seconds

    def expect(self, met: bool, target: str) -> None:
        if not met:
            self.missed.append(target)

    def cells(self) -> list[str]:
        return [
            self.name,
            f"{self.messages:,}" if self.messages else "",
            f"{self.seconds:.2f}",
            f"{self.rate:,.0f}" if self.messages else "",
            f"{self.cpu_seconds:.2f}",
            f"{self.peak_bytes / MB:,.0f}",
            f"{self.disk_bytes / MB:,.0f}",
            *(
                "" if seconds is None else f"{seconds * 1000:.0f}"
                for seconds in (self.slowest_seconds, self.pause_seconds)
            ),
            ", ".join(self.missed),
        ]


class Trial(ExitStack):
    """The broker has its default settings. `most_bytes`, once set, is a target for its memory."""

    def __init__(self, python: str | None, scale: float, seeds: range) -> None:
        super().__init__()
        self.python = python
        self.scale = scale
        self.seeds = seeds
        self.steps: list[Step] = []
        self.most_bytes = sys.maxsize
        self.longest_pause = LONGEST_PAUSE_SECONDS
        # The system's temporary directory may be in memory.
        CACHE.mkdir(exist_ok=True)
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        self.broker = self.enter_context(Launched(scratch, ["--log-level=error"], python=python))

    def cap(self, most_bytes: int) -> None:
        """Go on as in a container of 1 GB: with half as the budget, and killed above the whole."""
        self.most_bytes, self.longest_pause = most_bytes, CAPPED_PAUSE_SECONDS
        self.broker.restart(f"--max-memory-bytes={CAP_BYTES // 2}")
        self._await_service()
        over = threading.Event()
        watcher = threading.Thread(target=self._kill_over_cap, args=(over,))
        watcher.start()
        self.callback(watcher.join)
        self.callback(over.set)

    def _kill_over_cap(self, over: threading.Event) -> None:
        while not over.wait(0.02):
            with suppress(psutil.Error):
                process = psutil.Process(self.broker.pid)
                if process.ppid() == os.getpid() and process.memory_info().rss > CAP_BYTES:
                    print("  the broker passed the cap, and is killed", file=sys.stderr)
                    process.kill()

    def _await_service(self) -> None:
        """A node of a cluster is ready before it has been given the namespace."""

        def serves() -> bool:
            with suppress(LoadError, OSError), closing(MqttClient(self.broker.mqtt_port, 0, "", 0)):
                return True
            return False

        eventually(serves, PATIENCE)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @contextmanager
    def step(self, name: str, messages: int = 0):
        step = Step(name, messages)
        Path(f"/proc/{self.broker.pid}/clear_refs").write_text("5")  # starts the peak anew
        with Probe(self.broker.mqtt_port) as probe:
            began, cpu_before = time.monotonic(), cpu_seconds(self.broker.pid)
            yield step
            self.finish(step, began, cpu_before)
        step.slowest_seconds, step.pause_seconds = probe.slowest, probe.pause
        step.expect(probe.pause <= self.longest_pause, "pause")

    def restart(self, kill: bool) -> None:
        """From the start of the process to its ready line, with none of its data cached."""
        self.broker.kill() if kill else self.broker.stop()
        for path in filter(Path.is_file, self.broker.data_dir.rglob("*")):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        step, began = Step(f"restart after {'SIGKILL' if kill else 'SIGTERM'}"), time.monotonic()
        self.broker.restart()
        self.finish(step, began, 0)
        step.expect(step.seconds < LONGEST_RESTART_SECONDS, "restart")
        self._await_service()

    def finish(self, step: Step, began: float, cpu_before: float) -> None:
        """Take a step's figures, and add it to the table."""
        step.seconds = time.monotonic() - began
        step.cpu_seconds = cpu_seconds(self.broker.pid) - cpu_before
        status = Path(f"/proc/{self.broker.pid}/status").read_text()
        step.peak_bytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
        step.disk_bytes = disk_bytes(self.broker.data_dir)
        step.expect(step.peak_bytes < self.most_bytes, "memory")
        if errors := self.broker.log():
            raise LoadError(f"the broker logged:\n{errors}")
        self.steps.append(step)
        print(f"  {step.name}: {step.seconds:.1f} s", file=sys.stderr)


def require_count(what: str, counted: int, expected: int) -> None:
    if counted != expected:
        raise LoadError(f"{what}: counted {counted:,}, expected {expected:,}")
