"""Puts a broker through deep backlogs and large stores, and prints a table of what it took."""

import argparse
import resource
import sys

from bench.depth import postgres
from bench.depth.trial import HEADINGS, Trial
from bench.depth.trials import TRIALS
from bench.load import LoadError
from bench.tables import table


def main() -> int:
    parser = argparse.ArgumentParser(
        "bench.depth",
        description=__doc__,
        epilog="\n".join(f"{name:16} {trial.__doc__}" for name, trial in TRIALS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("trials", nargs="*", help="by default all")
    add("--compiled", help="the Python that has Triwire's wheel; by default the checkout runs")
    add("--scale", type=float, default=1, help="multiplies every count (1)")
    add("--seed", type=int, default=1, help="the first seed of the mixed trial (1)")
    add("--seeds", type=int, default=3, help="how many seeds it runs (3)")
    add("--postgres", action="store_true", help="run the broker as a node on PostgreSQL")
    options = parser.parse_args()
    if unknown := [name for name in options.trials if name not in TRIALS]:
        parser.error(f"no trial is called {unknown[0]}; there are {', '.join(TRIALS)}")
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows, passed, seeds = [], True, range(options.seed, options.seed + options.seeds)
    for name in options.trials or TRIALS:
        print(f"{name} ...", file=sys.stderr)
        with Trial(options.compiled, options.scale, seeds) as trial:
            try:
                if options.postgres and TRIALS[name] not in postgres.TRIALS:
                    postgres.use_database(trial)
                TRIALS[name](trial)
            except (LoadError, OSError) as error:
                print(f"{name} failed: {error}", file=sys.stderr)
                passed = False
        rows += [[name, *step.cells()] for step in trial.steps]
        passed &= not any(step.missed for step in trial.steps)
    print(table(HEADINGS, rows))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
