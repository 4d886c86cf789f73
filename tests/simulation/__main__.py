"""Runs seeds of the simulation: `python -m tests.simulation 0 10000`, or one to replay it."""

import logging
import sys
import traceback
from collections import Counter

import click

from tests.simulation.machine import Sync
from tests.simulation.objects import ObjectSimulation
from tests.simulation.store_alone import StoreSimulation
from tests.simulation.whole_broker import BrokerSimulation

KINDS = {"broker": BrokerSimulation, "store": StoreSimulation, "objects": ObjectSimulation}


@click.command()
@click.argument("first", type=int)
@click.argument("stop", type=int, required=False)
@click.option("--kind", type=click.Choice(KINDS), default="broker", show_default=True)
@click.option("--without", type=click.Choice(Sync, False), help="Leave out one kind of sync.")
def main(first, stop, kind, without):
    """Run the seeds from FIRST up to STOP."""
    seeds = range(first, stop or first + 1)
    logging.basicConfig(handlers=[logging.NullHandler() if stop else logging.StreamHandler()])
    tally, failed = Counter(), []
    for seed in seeds:
        try:
            tally += KINDS[kind](seed, without).run()
        except Exception as error:
            failed.append(seed)
            click.echo(f"seed {seed}: {error!r}" if stop else traceback.format_exc())
    for event, count in tally.items():
        click.echo(f"{count:>10} {f'syncs of {event.value}' if isinstance(event, Sync) else event}")
    click.echo(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed")
    sys.exit(bool(failed))


main()
