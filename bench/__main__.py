"""Measures Triwire beside the real brokers, and writes tables and a chart."""

import argparse
import resource
import shlex
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

from bench.chart import chart
from bench.cluster import cluster
from bench.contest import contest
from bench.contestants import OURS, PEERS, VARIANTS, Contestant
from bench.fixture import fixture
from bench.growth import growth
from bench.load import LoadError
from bench.objects import objects
from bench.overheads import overheads
from bench.page import Page
from bench.report import Report
from bench.rule_costs import rule_costs
from bench.scenarios import SCENARIOS
from bench.starts import starts
from compat.toolchains import CACHE

# The parts that have a table to themselves.
STUDIES = {
    "rules": lambda options: rule_costs(options.compiled, options.runs, options.scale),
    "start": lambda options: starts(options.compiled, options.runs),
    "fixture": lambda options: fixture(options.compiled, options.runs, options.scale),
    "growth": lambda options: growth(options.compiled, options.runs, options.scale),
    "overheads": lambda options: overheads(options.compiled, options.runs, options.scale),
    "objects": lambda options: objects(options.compiled, options.runs, options.scale),
    "cluster": lambda options: cluster(options.compiled, options.runs, options.scale),
}
NAMES = [*(scenario.name for scenario in SCENARIOS), *STUDIES]


def parse_options() -> tuple[argparse.Namespace, set[str]]:
    names = ", ".join(NAMES)
    parser = argparse.ArgumentParser("bench", description=__doc__, epilog=f"Scenarios: {names}")
    add = parser.add_argument
    add("scenarios", nargs="*", help="names, or their beginnings, such as mqtt; by default all")
    add("--compiled", required=True, help="the Python that has Triwire's wheel installed")
    add("--also", action="append", choices=VARIANTS, default=[], help="measure this Triwire too")
    add("--runs", type=int, default=3, help="after one to warm up (3)")
    add("--scale", type=float, default=1, help="multiplies every count of messages (1)")
    add("--output", type=Path, default=CACHE / "bench", help="where results.md and the chart go")
    add("--docs", action="store_true", help="replace the tables in docs/performance.md too")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    wanted = set()
    for word in options.scenarios or [""]:
        matches = [word] if word in NAMES else [name for name in NAMES if name.startswith(word)]
        if not matches:
            parser.error(f"no scenario is called {word}; there are {names}")
        wanted.update(matches)
    return options, wanted | {each.against for each in SCENARIOS if each.name in wanted}


def command_of(options: argparse.Namespace) -> str:
    words = [*options.scenarios, *(f"--also={variant}" for variant in options.also)]
    words += [f"--runs={options.runs}"] * (options.runs != 3)
    words += [f"--scale={options.scale}"] * (options.scale != 1)
    return f"make bench ARGS={shlex.quote(' '.join(words))}" if words else "make bench"


@contextmanager
def attempt(name: str, failures: list[str]):
    began = time.monotonic()
    try:
        yield
    except (LoadError, OSError) as error:
        print(f"{name} failed: {error}", file=sys.stderr)
        failures.append(name)
    else:
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


def compare(options: argparse.Namespace, wanted: set[str], page: Page, failures: list[str]) -> None:
    report = Report()
    scenarios = [scenario for scenario in SCENARIOS if scenario.name in wanted]
    for (peer, tls), group in groupby(scenarios, lambda each: (each.peer, each.load.tls)):
        with attempt(PEERS[peer], failures), ExitStack() as running:
            rival, ours, *variants = (
                running.enter_context(Contestant(kind, options.compiled, tls))
                for kind in (peer, OURS, *(() if tls else options.also))
            )
            for scenario in group:
                if scenario.against in failures:
                    continue
                entered = [ours] if scenario.against else [rival, ours]
                entered += variants if scenario.target else []
                with attempt(scenario.name, failures), ExitStack() as briefly:
                    if scenario.floor:
                        entered.append(briefly.enter_context(Contestant(scenario.floor, "")))
                    against = report.ours_in(scenario.against)
                    results = contest(scenario, entered, options.runs, options.scale, against)
                    report.results[scenario] = results
                    page.put("cost", report.costs(stock=True))
                    page.put("generator", report.costs(stock=False), signed=False)
                    page.put("floor", report.floors(), signed=False)
                    page.put("profiles", report.profiles(), signed=False)
                    page.put("speed", report.speeds(), signed=False)
                    page.put("details", report.details(), signed=False)
                    page.put_chart(chart([row for row in report.rows() if row.scenario.stock]))


def main() -> int:
    options, wanted = parse_options()
    page = Page(options.output, command_of(options), options.docs)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    failures: list[str] = []
    compare(options, wanted, page, failures)
    for name, study in STUDIES.items():
        if name in wanted:
            with attempt(name, failures):
                page.put(name, study(options))
    print(page.markdown(), f"Written to {options.output}.", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
