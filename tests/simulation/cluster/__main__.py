"""Runs many seeds: `python -m tests.simulation.cluster COUNT [FIRST]`."""

import gc
import logging
import sys
import time
import traceback
from collections import Counter

from tests.simulation.cluster.simulation import simulate

PROGRESS_SEEDS = 500


class Tracebacks(logging.Handler):
    """The broker logs an internal error and goes on, which here counts as a failure."""

    def __init__(self):
        super().__init__()
        self.records = []

    def emit(self, record):
        if record.exc_info:
            self.records.append(record)


def main(count, first=0):
    tracebacks, totals, failed = Tracebacks(), Counter(), []
    logging.getLogger().addHandler(tracebacks)
    gc.freeze()
    gc.set_threshold(200_000)  # a seed makes many cycles, which all end with it
    for done, seed in enumerate(range(first, first + count)):
        if done and done % PROGRESS_SEEDS == 0:
            print(f"{done} seeds so far, {len(failed)} failed", flush=True)
        tracebacks.records.clear()
        try:
            totals += simulate(seed)
            for record in tracebacks.records:
                raise record.exc_info[1]
        except Exception:
            failed.append(seed)
            print(f"seed {seed}: {traceback.format_exc(limit=-4)}", flush=True)
    print(f"{count} seeds in {time.process_time():.0f} s of CPU; failed: {failed or 'none'}")
    print(", ".join(f"{number} {what}" for what, number in sorted(totals.items())))
    return bool(failed)


sys.exit(main(*map(int, sys.argv[1:])))
