"""A few seeds of the simulation, and proof that it notices when a safeguard is taken away."""

import pytest

from broker.spread.inbox import Inbox
from broker.spread.verification import Verification
from broker.transactions.coordinator import TransactionCoordinator
from tests.simulation.cluster.database import Database
from tests.simulation.cluster.simulation import simulate

SAFEGUARDS = {
    "the outbox's deduplication": (Inbox, "_is_new", lambda *_: True),
    "the epoch check": (Database, "fences", lambda *_: False),
    "the verification of a first write": (Verification, "needed", lambda *_: False),
    "the wait for the last markers": (TransactionCoordinator, "_check_landed", lambda *_: None),
}


@pytest.mark.parametrize("seed", range(20))
def test_faults_lose_and_double_nothing_and_keep_transactions_whole(seed):
    assert simulate(seed)["messages"]


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_fails_without(safeguard, monkeypatch):
    monkeypatch.setattr(*SAFEGUARDS[safeguard])

    with pytest.raises(AssertionError):
        for seed in range(300):
            simulate(seed)
