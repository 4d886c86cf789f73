"""`triwire check`, `repair` and `backup` on directories that a store wrote."""

import errno
import os
import random
import shutil
import threading

import pytest
from click.testing import CliRunner

from broker.store.changes import Append, Drop, Put, Trim
from broker.store.interface import Span, StoreError
from broker.store.local.backup import back_up
from broker.store.local.checker import check_directory
from broker.store.local.repair import repair_directory
from tests.store.driver import EVERY_KEY, TINY, entry
from tests.store.files import flip, flip_in, segment, snapshot
from tests.store.workload import RandomCommits
from triwire.commands import storage


def run(command, data, *arguments):
    result = CliRunner().invoke(command, ["--data-dir", str(data), *map(str, arguments)])
    return result.exit_code, result.output


def fill(shard):
    for number in range(4):
        shard.commit(Append(7, entry(number, b"<body %d>" % number)), Put(b"key %d" % number, b"v"))


@pytest.fixture
def filled(local):
    subject = local()
    fill(subject.open())
    subject.store.close()


def test_check_counts_what_a_whole_directory_holds_and_changes_nothing(data, filled):
    before = snapshot(data)

    assert run(storage.check, data) == (
        0,
        f"{data} is whole: logs 1, entries 4 (32 bytes), keys 4\n",
    )
    assert run(storage.repair, data)[0] == 0
    assert snapshot(data) == before


def test_check_names_the_place_of_a_flipped_bit_and_what_it_costs(data, filled):
    position = flip_in(segment(data), b"<body 2>")

    status, output = run(storage.check, data)

    assert status == 1
    assert f"{segment(data)}: the 8 bytes at byte {position} (offsets 2 to 2)" in output
    assert "lost: shard '/', log 7: offsets 2 to 2" in output


def test_check_finds_a_flipped_bit_at_any_byte_of_a_segment(data, filled):
    for position in range(len(segment(data).read_bytes().rstrip(b"\0"))):
        flip(segment(data), position, position % 8)
        assert check_directory(data).damage, position
        flip(segment(data), position, position % 8)


@pytest.mark.parametrize("command", [storage.check, storage.repair])
def test_a_directory_in_use_or_of_no_broker_is_refused(local, data, command):
    assert "is not a Triwire data directory" in run(command, data)[1]
    assert not data.exists()
    local()
    assert "is in use by another Triwire process" in run(command, data)[1]


def test_every_command_refuses_a_newer_format_untouched(data, filled, tmp_path):
    (data / "format").write_text("triwire 2\n")
    before = snapshot(tmp_path)

    results = [run(storage.check, data), run(storage.repair, data)]
    results.append(run(storage.backup, data, tmp_path / "copy"))

    assert all(status == 1 and "has format 2" in output for status, output in results)
    assert snapshot(tmp_path) == before


def test_repair_keeps_all_but_the_damaged_entry_and_reuses_no_offset(local, data, filled):
    flip_in(segment(data), b"<body 3>")
    damaged = segment(data).read_bytes()

    status, output = run(storage.repair, data)

    assert status == 0
    assert "lost: shard '/', log 7: offsets 3 to 3" in output
    assert output.startswith((data / "damaged-1" / "report.txt").read_text())
    assert segment(data / "damaged-1").read_bytes() == damaged
    assert not check_directory(data).damage
    shard = local().open()
    assert shard.bases(7) == [0, 1, 2]
    assert shard.raw.logs() == {7: Span(0, 4, 24)}
    assert len(shard.raw.load(*EVERY_KEY)) == 4


def test_repair_keeps_the_commits_on_both_sides_of_an_unreadable_frame(local, data, tmp_path):
    fill(local(tmp_path / "running").open())
    shutil.copytree(tmp_path / "running", data)
    flip_in(segment(data), b"key 1")

    findings, _ = repair_directory(data)

    assert len(findings.lost) == 1
    assert "the frame at byte" in findings.lost[0]
    assert local().open().bases(7) == [0, 2, 3]


def test_repair_rebuilds_a_lost_index_from_a_whole_commit_log(local, data, filled):
    (data / "index.sqlite").unlink()

    findings, _ = repair_directory(data)

    assert findings.lost == []
    shard = local().open()
    assert shard.bases(7) == [0, 1, 2, 3]
    assert len(shard.raw.load(*EVERY_KEY)) == 4


def test_repair_does_not_guess_when_the_index_and_early_commits_are_both_gone(local, data):
    subject = local(geometry=TINY)
    for offset in range(3):
        subject.open().commit(Append(1, entry(offset, bytes(5000))), Trim(1, offset))
    subject.store.close()
    (data / "index.sqlite").unlink()
    before = snapshot(data)

    with pytest.raises(StoreError, match="no longer goes back far enough"):
        repair_directory(data)

    assert snapshot(data) == before


def test_an_interrupted_repair_stops_start_up_until_it_is_run_again(local, data, filled, tmp_path):
    back_up(data, tmp_path / "new")
    (tmp_path / "new").rename(data / "repaired")
    (data / "repaired" / "index.sqlite").replace(data / "index.sqlite")

    with pytest.raises(StoreError, match="a repair was interrupted"):
        local()
    repair_directory(data)

    assert local().open().bases(7) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(25))
def test_a_flipped_bit_anywhere_is_harmless_or_found_and_repaired(local, data, seed):
    chance = random.Random(seed)
    subject, commits = local(geometry=TINY), RandomCommits(chance)
    for _ in range(80):
        subject.open().commit(*commits.commit())
    before = subject.open().contents()
    subject.store.close()
    path = data / "index.sqlite" if seed % 2 else chance.choice(sorted(data.glob("segments/*")))
    content = path.read_bytes()
    flip(path, chance.choice([at for at, byte in enumerate(content) if byte]), chance.randrange(8))

    try:
        findings, _ = repair_directory(data)
    except StoreError as refusal:
        assert "index.sqlite" in str(refusal)
        return

    after = local().open().contents()
    assert findings.lost or after == before
    assert all(set(after[1][log]) <= set(before[1][log]) for log in before[1])


def test_a_backup_under_writes_and_cleaning_is_the_state_after_one_commit(local, data, tmp_path):
    shard = local(geometry=TINY).open()
    acknowledged, stop = [0], threading.Event()

    def write():
        for number in range(50_000):
            changes = [Append(1, entry(number, bytes(300))), Append(2, entry(number, b"kept"))]
            shard.commit(*changes, Drop(1, 0, number), Put(b"count", b"%d" % (number + 1)))
            acknowledged[0] = number + 1
            if stop.is_set():
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        floors = []
        while len(floors) < 3 or acknowledged[0] < 300:
            floors.append(acknowledged[0])
            assert run(storage.backup, data, tmp_path / f"copy{len(floors)}")[0] == 0
    finally:
        stop.set()
        writer.join()

    for number, floor in list(enumerate(floors, 1))[-5:]:
        restored = local(tmp_path / f"copy{number}").open()
        count = int(dict(restored.raw.load(*EVERY_KEY)).get(b"count", 0))
        assert count >= floor
        assert restored.bases(2) == list(range(count))
        assert restored.bases(1) == list(range(count))[-1:]


@pytest.mark.parametrize("name", ["copy", "repaired", "segments/copy"])
def test_a_backup_is_not_put_within_its_source(data, filled, name):
    before = sorted(data.rglob("*"))

    status, output = run(storage.backup, data, data / name)

    assert (status, sorted(data.rglob("*"))) == (1, before)
    assert "is within the data directory" in output


def test_a_backup_that_fails_leaves_nothing_and_can_be_run_again(
    data, filled, tmp_path, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(shutil, "copyfile", full)
        assert "No space left on device" in run(storage.backup, data, tmp_path / "copy")[1]

    assert not any((tmp_path / "copy").iterdir())
    assert run(storage.backup, data, tmp_path / "copy")[0] == 0


def test_a_backup_names_a_segment_that_is_missing(data, filled, tmp_path):
    segment(data).unlink()

    assert f"{segment(data)}: the file is missing" in run(storage.backup, data, tmp_path / "b")[1]


def test_a_backup_that_was_cut_short_later_does_not_pass_for_whole(local, data, tmp_path):
    fill(local().open())
    back_up(data, tmp_path / "copy")

    os.truncate(segment(tmp_path / "copy"), segment(tmp_path / "copy").stat().st_size - 10)

    assert "are gone" in check_directory(tmp_path / "copy").damage[0]


def test_a_repair_by_root_leaves_the_files_to_the_directorys_owner(data, filled, monkeypatch):
    flip_in(segment(data), b"<body 3>")
    given = {}
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda path, user, *_, **__: given.update({path.name: user}))

    repair_directory(data)

    names = {"format", "index.sqlite", "segments", segment(data).name}
    assert {given[name] for name in names} == {data.stat().st_uid}


def test_a_directory_on_a_read_only_medium_can_be_checked_and_copied(
    data, filled, tmp_path, monkeypatch
):
    awkward = data.rename(tmp_path / "50% of #1?")
    (awkward / "index.sqlite-shm").mkdir()  # Even root cannot make SQLite's file now.
    monkeypatch.setattr(os, "access", lambda path, _: path != awkward)

    assert run(storage.check, awkward)[0] == 0
    assert run(storage.backup, awkward, tmp_path / "copy")[0] == 0


def test_a_backup_does_not_overwrite(data, filled, tmp_path):
    status, output = run(storage.backup, data, tmp_path)

    assert status == 1
    assert "is not empty" in output


def test_a_backup_of_damaged_data_says_so(data, filled, tmp_path):
    flip_in(segment(data), b"<body 0>")

    status, output = run(storage.backup, data, tmp_path / "copy")

    assert status == 1
    assert "lost: shard '/', log 7: offsets 0 to 0" in output
