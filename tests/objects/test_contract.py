"""The stores' contract, with every entry moved to an object as soon as it is committed."""

import pytest

from broker.store.changes import Append, Drop, Replace, Trim
from broker.store.interface import StoreError
from broker.store.objects.folder import Folder
from tests.objects.rig import TieredSubject
from tests.store import test_contract as contract
from tests.store.driver import entry
from tests.store.test_contract import *  # noqa: F403
from tests.store.workload import RandomCommits

# An object never changes, so the logs that these tests edit or measure stay local, as queues do.
LOCAL = ("test_drop_removes", "test_replace_swaps", "test_usage_grows")


def subject_of(start, bucket, request):
    local = request.node.name.startswith(LOCAL)
    return TieredSubject(start, bucket, lambda log: not local and log % 3 != 0)


@pytest.fixture(params=("memory", "local-tiny"))
def subject(request, tmp_path):
    folder = Folder("file:///objects", tmp_path / "objects")
    folder.create()
    subject = subject_of(contract.STORES[request.param](tmp_path / "data"), folder, request)
    yield subject
    subject.store.close()


class EditingLocalLogs(RandomCommits):
    def commit(self):
        changes = super().commit()
        return [
            each for each in changes if not isinstance(each, Drop | Replace) or each.log % 3 == 0
        ]


@pytest.fixture(autouse=True)
def editing_only_local_logs(monkeypatch):
    monkeypatch.setattr(contract, "RandomCommits", EditingLocalLogs)


def test_the_entries_are_indeed_only_in_objects(subject, shard):
    shard.commit(Append(1, entry(0, b"abc")), Append(2, entry(5, b"de")))

    assert [shard.raw.placement(log)[:2] for log in (1, 2)] == [(0, 3), (0, 2)]


@pytest.mark.parametrize("edit", [Drop(1, 0, 1), Replace(1, entry(0))], ids=["drop", "replace"])
def test_a_commit_that_edits_an_entry_in_an_object_is_refused_whole(subject, shard, edit):
    shard.commit(Append(1, entry(0, b"abc")))

    with pytest.raises(StoreError, match="cannot change what is in an object"):
        shard.commit(Trim(2, 5), edit)

    assert subject.restart().contents()[0] == {1: (0, 1, 3)}
