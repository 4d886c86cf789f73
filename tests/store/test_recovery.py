"""Start-up on real files: a torn tail is cut off, and any other damage is named."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from broker.store.changes import Append, Put
from broker.store.interface import StoreError
from broker.store.local.checker import check_directory
from broker.store.local.geometry import Geometry
from broker.store.local.sectors import SECTOR
from compat.waiting import eventually
from tests.store.driver import EVERY_KEY, TINY, entry
from tests.store.files import flip, flip_in, segment, size_of, snapshot


def body(number):
    return b"<body %d>" % number * 200


@pytest.fixture
def killed(local, data, tmp_path):
    """A directory as SIGKILL leaves it after three commits, and where each frame ends."""
    shard = local(tmp_path / "running").open()
    ends, first_mark = [], (tmp_path / "running" / "watermark").read_bytes()
    for number in range(3):
        shard.commit(Append(1, entry(number, body(number))), Put(b"last", b"%d" % number))
        ends.append(len(segment(tmp_path / "running").read_bytes().rstrip(b"\0")))
    shutil.copytree(tmp_path / "running", data)
    (data / "watermark").write_bytes(first_mark)  # As if the kill came before it was moved.
    return ends


def test_commits_that_no_checkpoint_covers_are_replayed(local, killed):
    shard = local().open()

    assert [each.data for each in shard.entries(1)] == [body(0), body(1), body(2)]
    assert shard.raw.load(*EVERY_KEY) == [(b"last", b"2")]


TEARS = {
    "cut short": lambda content, start, end: content[: end - 700],
    "cut in its header": lambda content, start, end: content[: start + 20],
    "half-written": lambda content, start, end: content[: start + 900].ljust(len(content), b"\0"),
    "half a header": lambda content, start, end: content[: start + 20].ljust(len(content), b"\0"),
    "padded with zeros": lambda content, start, end: content[:start] + bytes(100_000),
    "junk": lambda content, start, end: content[:start] + b"junk" * 50,
    "first sector lost": lambda content, start, end: zeroed(content, start, sector_after(start)),
    "middle sector lost": lambda content, start, end: zeroed(
        content, sector_after(start), sector_after(start) + SECTOR
    ),
}


def sector_after(position):
    return position + SECTOR - position % SECTOR


def zeroed(content, start, stop):
    return content[:start] + bytes(stop - start) + content[stop:]


@pytest.mark.parametrize("tear", TEARS)
def test_an_unfinished_tail_is_cut_off_and_the_log_goes_on(local, data, killed, tear):
    segment(data).write_bytes(TEARS[tear](segment(data).read_bytes(), *killed[1:]))

    subject = local()
    subject.open().commit(Append(1, entry(2, b"after")))

    assert [each.data for each in subject.restart().entries(1)] == [body(0), body(1), b"after"]
    assert subject.open().raw.load(*EVERY_KEY) == [(b"last", b"1")]


@pytest.mark.parametrize("content", [b"", b"TRIW\x01", bytes(4096)], ids=["empty", "half", "zeros"])
def test_a_last_segment_whose_creation_did_not_finish_is_made_again(local, data, killed, content):
    segment(data, 2).write_bytes(content)

    subject = local(geometry=TINY)
    subject.open().commit(Append(1, entry(3, b"after")))

    assert subject.restart().bases(1) == [0, 1, 2, 3]
    assert b"after" in segment(data, 2).read_bytes()


@pytest.mark.parametrize("frame", [1, 2], ids=["middle frame", "last frame"])
@pytest.mark.parametrize("at", [0, 9, 13, 17, 21, 25, 29, 33, 500, -10, -1])
def test_a_flipped_bit_in_a_frame_stops_start_up_and_cuts_nothing(local, data, killed, frame, at):
    start, end = killed[frame - 1 : frame + 1]
    flip(segment(data), (start if at >= 0 else end) + at)
    before = segment(data).read_bytes()

    with pytest.raises(StoreError, match=rf"0000000001\.log: the frame at byte {start} is damaged"):
        local()

    assert segment(data).read_bytes() == before


def test_a_last_frame_whose_final_byte_was_zeroed_is_kept(local, data, killed):
    segment(data).write_bytes(zeroed(segment(data).read_bytes(), killed[2] - 1, killed[2]))

    subject = local()
    subject.open().commit(Append(1, entry(3)))

    assert subject.restart().bases(1) == [0, 1, 2, 3]


def test_a_zeroed_frame_with_good_ones_after_it_is_damage(local, data, killed):
    segment(data).write_bytes(zeroed(segment(data).read_bytes(), *killed[:2]))

    with pytest.raises(StoreError, match=f"the frame at byte {killed[0]} is damaged"):
        local()


def test_a_flipped_bit_under_a_checkpoint_fails_only_the_read_of_that_entry(local, data, killed):
    local().store.close()
    position = flip_in(segment(data), body(1))

    shard = local().open()

    assert [each.base for each in shard.read(1, 0)] == [0]
    with pytest.raises(StoreError, match=rf"1\.log: .* at byte {position} \(offsets 1 to 1\)"):
        shard.read(1, 1)
    assert shard.read(1, 2)[0].data == body(2)


@pytest.mark.parametrize("harm", ["UPDATE blocks SET data = zeroblob(58)", "DELETE FROM blocks"])
def test_a_damaged_or_lost_index_block_fails_the_read(local, data, killed, harm):
    local().store.close()
    with closing(sqlite3.connect(data / "index.sqlite")) as database, database:
        database.execute(f"{harm} WHERE number > 2")

    shard = local().open()

    with pytest.raises(StoreError, match=r"index\.sqlite: block \d+ is damaged or missing"):
        shard.read(1)
    with pytest.raises(StoreError, match=r"index\.sqlite: block \d+ is damaged or missing"):
        shard.scan(*EVERY_KEY)


def test_one_damaged_copy_of_the_checkpoint_is_reported_and_the_other_used(
    local, data, killed, caplog
):
    local().store.close()
    with closing(sqlite3.connect(data / "index.sqlite")) as database, database:
        database.execute("UPDATE blocks SET data = x'0102030405' WHERE number = 1")

    assert local().open().bases(1) == [0, 1, 2]
    assert "copy 1 of the checkpoint is damaged" in caplog.text


HARMS = {
    "index missing": lambda data: (data / "index.sqlite").unlink(),
    "index empty": lambda data: (data / "index.sqlite").write_bytes(b""),
    "index overwritten": lambda data: (data / "index.sqlite").write_bytes(b"junk" * 5000),
    "format missing": lambda data: (data / "format").unlink(),
    "segment header": lambda data: flip(segment(data), 10),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damaged_metadata_stops_start_up_and_nothing_is_deleted(local, data, killed, harm):
    local().store.close()
    HARMS[harm](data)
    before = snapshot(data)

    with pytest.raises(StoreError, match="triwire repair"):
        local()

    assert snapshot(data) == before


@pytest.mark.parametrize("number", [1, 3])
def test_a_missing_segment_stops_start_up(local, data, number):
    subject = local(geometry=TINY)
    for offset in range(3):
        subject.open().commit(Append(1, entry(offset, bytes([1]) * 5000)))
    subject.store.close()
    segment(data, number).unlink()

    with pytest.raises(StoreError, match=rf"000{number}\.log: the file is missing"):
        local()


def test_an_unfinished_write_is_mentioned_and_is_no_damage(local, data, killed, caplog):
    with segment(data).open("ab") as file:
        file.write(b"junk")
    finding = f"{segment(data)}: what follows byte {killed[2]} is a write that did not finish"

    findings = check_directory(data)
    local()

    assert (findings.damage, findings.unfinished) == ([], finding)
    assert finding in caplog.text


@pytest.fixture
def killed_later(local, data, tmp_path):
    """Two segments that no checkpoint covers, and a watermark that has caught up with them."""
    running = tmp_path / "running"
    shard = local(running, geometry=Geometry(segment=4096)).open()
    shard.commit(Append(1, entry(0, bytes(4096))))
    shard.commit(Append(1, entry(1, b"last")))
    end = len(segment(running, 2).read_bytes().rstrip(b"\0")).to_bytes(4, "little")
    eventually(lambda: (running / "watermark").read_bytes()[12:16] == end)
    shutil.copytree(running, data)


def test_the_loss_of_the_newest_segment_stops_start_up(local, data, killed_later):
    segment(data, 2).unlink()

    with pytest.raises(StoreError, match=r"0002\.log: the file is missing"):
        local()


@pytest.mark.parametrize("size", [0, 50])
def test_the_loss_of_the_logs_end_is_reported(local, data, killed_later, size, caplog):
    os.truncate(segment(data, 2), size)

    [finding] = check_directory(data).damage

    assert local().open().bases(1) == [0]
    assert f"{finding}, although they were acknowledged" in caplog.text
    assert finding.startswith(f"{segment(data, 2)}: the commits from byte")


@pytest.mark.parametrize("names", [["segments"], ["segments", "index.sqlite"]], ids=" and ".join)
def test_a_young_directory_without_its_files_does_not_pass_for_new(local, data, killed, names):
    for name in names:
        (data / name).rename(data.parent / name)

    with pytest.raises(StoreError, match="is missing"):
        local()


def test_a_newer_format_is_refused_untouched(local, data, killed):
    (data / "format").write_text("triwire 2\n")
    before = snapshot(data)

    with pytest.raises(StoreError, match=r"has format 2, .* up to 1; upgrade Triwire"):
        local()

    assert snapshot(data) == before


def test_a_directory_is_used_by_one_store_at_a_time(local):
    first = local()

    with pytest.raises(StoreError, match="in use by another Triwire process"):
        local()

    first.store.close()
    assert local().open().contents() == ({}, {}, [])


def test_a_path_that_cannot_be_a_directory_is_refused_in_one_line(local, data):
    data.write_text("a file")

    with pytest.raises(StoreError, match=r"^cannot use the data directory .*data: File exists$"):
        local()


def test_an_index_that_the_machine_will_not_open_is_not_called_damaged(local, data):
    local().store.close()
    (data / "index.sqlite-wal").mkdir()

    with pytest.raises(StoreError, match=r"^cannot use the data directory .*: SQLite says"):
        local()


def test_a_new_directory_stays_small_and_private(local, data):
    local().open().commit(Put(b"k", b"v"))

    assert size_of(data) < 512 * 1024
    assert not any(path.stat().st_mode & 0o077 for path in [data, *data.rglob("*")])
