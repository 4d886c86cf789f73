"""Soaks a broker in mixed traffic, and says whether memory, descriptors and disk stay flat."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psutil

from bench.gauges import disk_bytes
from bench.soak.chores import CHORES, CONFIG
from bench.tables import MB, table
from compat.launched import Launched
from compat.toolchains import CACHE

SAMPLE_SECONDS = 2
PARTS = 6
# Caches fill in the first half. From its end to the last part, a median may rise by so much.
ALLOWANCES = {"Resident MB": 1.5, "Descriptors": 4, "Disk MB": 4}


def repeat(chore, broker, stopping: threading.Event, tally: Counter) -> None:
    with closing(chore(broker)) as rounds:
        began = time.monotonic()
        for messages in rounds:
            tally.update({(chore, "rounds"): 1, (chore, "messages"): messages})
            if stopping.wait(began + CHORES[chore] - time.monotonic()):
                return
            began = time.monotonic()


def soak(broker: Launched, seconds: float, tally: Counter) -> list[tuple[float, ...]]:
    process, stopping, samples = psutil.Process(broker.pid), threading.Event(), []
    with ThreadPoolExecutor(len(CHORES)) as pool:
        running = [pool.submit(repeat, chore, broker, stopping, tally) for chore in CHORES]
        try:
            while len(samples) < seconds / SAMPLE_SECONDS:
                for failed in wait(running, SAMPLE_SECONDS, FIRST_EXCEPTION).done:
                    failed.result()
                resident, disk = process.memory_info().rss, disk_bytes(broker.data_dir)
                samples.append((resident / MB, process.num_fds(), disk / MB))
                if len(samples) % 30 == 0:
                    print("{:.1f} MB, {} files, {:.1f} MB".format(*samples[-1]), file=sys.stderr)
        finally:
            stopping.set()
    return samples


def report(samples: list[tuple[float, ...]], minutes: float) -> bool:
    size = len(samples) // PARTS
    rows = []
    for column, (name, allowance) in enumerate(ALLOWANCES.items()):
        series = [sample[column] for sample in samples]
        medians = [statistics.median(series[n * size : (n + 1) * size]) for n in range(PARTS)]
        flat = medians[-1] - medians[PARTS // 2 - 1] <= allowance
        rows.append([name, *(f"{each:.1f}" for each in medians), "flat" if flat else "GROWS"])
    parts = [f"to {minutes * (n + 1) / PARTS:.3g} min" for n in range(PARTS)]
    print(table(["Median", *parts, "Verdict"], rows), end="\n\n")
    return all(row[-1] == "flat" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser("bench.soak", description=__doc__)
    add = parser.add_argument
    add("--compiled", help="the Python that has Triwire's wheel; by default the checkout runs")
    add("--minutes", type=float, default=30, help="how long (30)")
    options = parser.parse_args()
    if options.minutes * 60 < PARTS * SAMPLE_SECONDS:
        parser.error(f"--minutes must come to at least {PARTS * SAMPLE_SECONDS} seconds")
    CACHE.mkdir(exist_ok=True)
    tally = Counter()
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as scratch,
        Launched(Path(scratch), ["--log-level=error"], CONFIG, python=options.compiled) as broker,
    ):
        samples = soak(broker, options.minutes * 60, tally)
        busy = sum(psutil.Process(broker.pid).cpu_times()[:2]) / (options.minutes * 60)
        errors = broker.log()
    work = [[c.__name__, f"{tally[c, 'rounds']:,}", f"{tally[c, 'messages']:,}"] for c in CHORES]
    print(table(["Client", "Rounds", "Messages received"], work), end="\n\n")
    flat = report(samples, options.minutes)
    print(f"The broker used {busy:.0%} of a core, and logged {errors or 'no error.'}")
    return 0 if flat and not errors else 1


if __name__ == "__main__":
    sys.exit(main())
