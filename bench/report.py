"""The results as Markdown tables."""

import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from bench.contest import Result
from bench.contestants import OURS, PEERS
from bench.scenarios import Scenario

MB = 1024 * 1024


@dataclass
class Row:
    scenario: Scenario
    rival: str
    rival_us: float
    ours_us: float

    @property
    def ratio(self) -> float:
        return self.rival_us / self.ours_us

    @property
    def missed(self) -> bool:
        return self.ratio < (self.scenario.target or 0)


@dataclass
class Report:
    command: str
    results: dict[Scenario, dict[str, Result]] = field(default_factory=dict)
    starts: dict[str, list[tuple[float, int]]] = field(default_factory=dict)

    def rows(self) -> list[Row]:
        by_name = {scenario.name: results for scenario, results in self.results.items()}
        rows = []
        for scenario, results in self.results.items():
            if scenario.against:
                rival, theirs = f"{OURS}, {scenario.against}", by_name[scenario.against][OURS]
            else:
                rival, theirs = PEERS[scenario.peer], results[PEERS[scenario.peer]]
            rows.append(Row(scenario, rival, median(theirs.cpu_us), median(results[OURS].cpu_us)))
        return rows

    def markdown(self) -> str:
        return "\n\n".join(
            [
                f"Measured by `{self.command}` on {_machine()}. Figures are medians of the runs.",
                "## Broker CPU per message",
                self._ratios(),
                "## Every figure",
                "In a pipelined scenario, latency is taken at half the peer's top rate.",
                self._details(),
                "## Start-up",
                self._starts() + "\n",
            ]
        )

    def _ratios(self) -> str:
        return _table(
            ["Scenario", "Against", "Its µs", "Triwire's µs", "Ratio", "Target"],
            (
                [
                    row.scenario.title,
                    row.rival,
                    *map(figure, (row.rival_us, row.ours_us, row.ratio)),
                    f"{row.scenario.target or ''}{', **missed**' if row.missed else ''}",
                ]
                for row in self.rows()
            ),
        )

    def _details(self) -> str:
        return _table(
            ["Scenario", "Broker", "CPU µs", "Range", "A second", "p50 ms", "p99 ms", "MB"],
            (
                [
                    scenario.title,
                    broker,
                    figure(median(result.cpu_us)),
                    f"{figure(min(result.cpu_us))} to {figure(max(result.cpu_us))}",
                    figure(median(result.per_second)),
                    figure(result.percentile_ms(50)),
                    figure(result.percentile_ms(99)),
                    figure(result.resident_bytes / MB),
                ]
                for scenario, results in self.results.items()
                for broker, result in results.items()
            ),
        )

    def _starts(self) -> str:
        rows = []
        for broker, starts in self.starts.items():
            seconds, resident = map(median, zip(*starts, strict=True))
            rows.append([broker, figure(seconds), figure(resident / MB)])
        return _table(["Broker", "Seconds until ready", "Idle MB"], rows)


def figure(number: float | None) -> str:
    """Three significant digits, which is already more than two runs agree on."""
    if number is None:
        return ""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _machine() -> str:
    about = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in about if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())}, "
        f"{psutil.virtual_memory().total / MB / 1024:.0f} GB, Python {platform.python_version()}"
    )
