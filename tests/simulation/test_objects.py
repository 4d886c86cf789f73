"""A share of the simulation of objects: `python -m tests.simulation --kind objects SEED`."""

import pytest

from broker.store.changes import Put
from broker.store.objects import collector, mover, records
from broker.store.objects.ledger import Ledger
from tests.simulation.objects import ObjectSimulation
from tests.simulation.test_seeds import run

EVENTS = ("hangs", "failures", "silent successes", "failed commits", "crashes", "takeovers")


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 500), marks=pytest.mark.extended)], ids=str
)
def test_nothing_is_lost_and_no_orphan_is_left(seeds):
    tally = run(ObjectSimulation, seeds)

    assert all(tally[event] for event in (*EVENTS, "cold reads", "failed reads", "deletions"))


def test_a_seed_replays_exactly():
    assert run(ObjectSimulation, range(3)) == run(ObjectSimulation, range(3))


def no_intent(patch):
    async def commit(ledger, changes=(), *wait):
        intents = [each for each in changes if isinstance(each, Put) and each.value == b"\xc3"]
        await original(ledger, [each for each in changes if each not in intents], *wait)

    original = Ledger.commit
    patch(Ledger, "commit", commit)


def a_failed_upload_counts(patch):
    async def insist(ledger, kind, work):
        if not isinstance(getattr(work, "__self__", None), mover.Upload):
            return await original(ledger, kind, work)
        await ledger.request(kind, work)
        return 0, False

    original = Ledger.insist
    patch(Ledger, "insist", insist)


def no_second_deletion(patch):
    original = records.garbage
    patch(records, "garbage", lambda name, since, doubtful: original(name, since, False))


def no_grace(patch):
    original = records.garbage
    patch(records, "garbage", lambda name, since, doubtful: original(name, since - 5000, doubtful))


def uploads_are_swept(patch):
    original = collector.Collector._due
    patch(collector.Collector, "_due", lambda self, page, _, now: original(self, page, (), now))


def deleting_is_not_fenced(patch):
    async def commit(ledger, changes=(), *wait):
        if changes or ledger.base.epoch == ledger.base._base.epoch:
            await original(ledger, changes, *wait)

    original = Ledger.commit
    patch(Ledger, "commit", commit)


def shared_objects_are_not_counted(patch):
    original = records.ObjectRecord
    patch(
        records,
        "decode",
        lambda value, shape, decode=records.decode: (
            original(1, decode(value, shape).doubtful)
            if shape is original
            else decode(value, shape)
        ),
    )


@pytest.mark.parametrize(
    "sabotage",
    [
        no_intent,
        a_failed_upload_counts,
        no_second_deletion,
        no_grace,
        uploads_are_swept,
        deleting_is_not_fenced,
        shared_objects_are_not_counted,
    ],
)
@pytest.mark.extended
@pytest.mark.logs_traceback("AssertionError")
def test_breaking_the_protocol_is_noticed(monkeypatch, sabotage):
    sabotage(monkeypatch.setattr)
    with pytest.raises(AssertionError):
        run(ObjectSimulation, range(600))
