"""Measures Triwire beside the real brokers, and writes a table and a chart."""

import argparse
import shlex
import sys
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from bench.chart import chart
from bench.contest import contest
from bench.contestants import OURS, VARIANTS, Contestant
from bench.load import LoadError
from bench.report import Report
from bench.scenarios import SCENARIOS, Scenario
from compat.toolchains import CACHE


def parse_options() -> tuple[argparse.Namespace, list[Scenario]]:
    names = ", ".join(scenario.name for scenario in SCENARIOS)
    parser = argparse.ArgumentParser("bench", description=__doc__, epilog=f"Scenarios: {names}")
    add = parser.add_argument
    add("scenarios", nargs="*", help="names, or their beginnings, such as mqtt; by default all")
    add("--compiled", required=True, help="the Python that has Triwire's wheel installed")
    add("--also", action="append", choices=VARIANTS, default=[], help="measure this Triwire too")
    add("--runs", type=int, default=3, help="after one to warm up (3)")
    add("--scale", type=float, default=1, help="multiplies every count of messages (1)")
    add("--output", type=Path, default=CACHE / "bench", help="where results.md and chart.svg go")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    wanted = set()
    for word in options.scenarios or [""]:
        matches = [s for s in SCENARIOS if s.name == word] or [
            s for s in SCENARIOS if s.name.startswith(word)
        ]
        if not matches:
            parser.error(f"no scenario is called {word}; there are {names}")
        wanted.update(name for match in matches for name in (match.name, match.against))
    return options, [scenario for scenario in SCENARIOS if scenario.name in wanted]


def command_of(options: argparse.Namespace) -> str:
    words = [*options.scenarios, *(f"--also={variant}" for variant in options.also)]
    words += [f"--runs={options.runs}"] * (options.runs != 3)
    words += [f"--scale={options.scale}"] * (options.scale != 1)
    return f"make bench ARGS={shlex.quote(' '.join(words))}" if words else "make bench"


def main() -> int:
    options, scenarios = parse_options()
    report = Report(command_of(options))
    failures = []
    for peer, group in groupby(scenarios, lambda scenario: scenario.peer):
        with ExitStack() as running:
            kinds = [peer, OURS, *options.also]
            everyone = [running.enter_context(Contestant(k, options.compiled)) for k in kinds]
            for each in everyone:
                start = each.ready_seconds, each.idle_bytes
                report.starts.setdefault(each.name, []).append(start)
            for scenario in group:
                if scenario.against in failures:
                    continue
                print(f"{scenario.name} ...", file=sys.stderr)
                entered = everyone[1:] if scenario.against else everyone
                try:
                    results = contest(scenario, entered, options.runs, options.scale)
                except (LoadError, OSError) as error:
                    print(f"{scenario.name} failed: {error}", file=sys.stderr)
                    failures.append(scenario.name)
                else:
                    report.results[scenario] = results
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "results.md").write_text(report.markdown())
    (options.output / "chart.svg").write_text(chart(report.rows()))
    print(report.markdown(), f"Written to {options.output}, with a chart.", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
