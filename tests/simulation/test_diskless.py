"""The object store's simulation again, with most logs diskless and some changing their class."""

import pytest

from broker.store.objects.direct import DirectWriter
from tests.simulation.objects import ObjectSimulation


class DisklessSimulation(ObjectSimulation):
    def commit(self):
        for log, local in self.logs.items():
            direct = self.random.random() < 0.9
            if direct != local.direct and not self.unanswered:
                self.logs[log] = local._replace(direct=direct)
                self.shard.keep(log, self.logs[log])
        super().commit()


def test_diskless_logs_lose_nothing_and_leave_no_orphan(monkeypatch, request):
    uploads, pointers = [], DirectWriter._pointers
    monkeypatch.setattr(DirectWriter, "_pointers", lambda *it: uploads.append(1) or pointers(*it))
    seeds = 6 * request.config.getoption("seeds")

    for seed in range(seeds):
        try:
            DisklessSimulation(seed).run()
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}")

    assert len(uploads) > seeds
