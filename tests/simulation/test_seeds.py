"""A quick share of the simulation. `python -m tests.simulation SEED` replays a failure."""

from collections import Counter

import pytest

from broker.store.local.damage import DamageError
from tests.simulation.machine import Sync
from tests.simulation.store_alone import StoreSimulation
from tests.simulation.whole_broker import BrokerSimulation

KINDS = pytest.mark.parametrize("kind", [BrokerSimulation, StoreSimulation])


def run(kind, seeds, without=None):
    tally = Counter()
    for seed in seeds:
        try:
            tally += kind(seed, without).run()
        except Exception as error:
            error.add_note(f"with seed {seed} of {kind.__name__}")
            raise
    return tally


@KINDS
@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 300), marks=pytest.mark.extended)], ids=str
)
def test_no_promise_is_broken_by_crashes_power_cuts_or_failed_writes(kind, seeds):
    tally = run(kind, seeds)

    assert all(tally[event] for event in ("power cuts", "failures", "removed files", *Sync))


@KINDS
def test_a_seed_replays_exactly(kind):
    assert run(kind, range(5)) == run(kind, range(5))


@KINDS
@pytest.mark.parametrize("sync", Sync, ids=lambda sync: sync.name)
def test_leaving_out_a_sync_is_noticed(kind, sync):
    with pytest.raises((AssertionError, DamageError)):
        run(kind, range(100), without=sync)
