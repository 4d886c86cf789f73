"""What `repair` gets out of a damaged index file, and off a disk with bad sectors."""

import errno
import os
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from fastcrc.crc32 import iscsi as crc32c

from broker.store.changes import Append, Put, Trim
from broker.store.interface import StoreError
from broker.store.local import LocalStore
from broker.store.local.blocks import Block
from broker.store.local.checker import check_directory
from broker.store.local.geometry import Geometry
from broker.store.local.repair import repair_directory
from broker.store.local.salvage import MENDS_A_BYTE, mended
from broker.store.local.sqlite import PAGE
from tests.store.driver import EVERY_KEY, Subject, entry
from tests.store.files import flip, segment

ROOT = 2 * PAGE  # of the table, after the schema and the map of pointers
LEAF = 0x0D


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A directory whose first segment is gone, so that only its index knows what it holds."""
    directory, chance = tmp_path_factory.mktemp("salvage") / "data", random.Random(1)
    subject = Subject(lambda post: LocalStore(directory, post, geometry=Geometry(segment=PAGE)))
    shard = subject.open()
    shard.commit(Append(1, entry(0, bytes(PAGE))), Trim(1, 1))
    shard.commit(*(Put(b"key %d" % number, chance.randbytes(50)) for number in range(300)))
    shard.commit(*(Append(log, entry(base)) for log in range(2, 9) for base in range(20 * log)))
    contents = shard.contents()
    subject.store.close()
    assert not segment(directory).exists()
    return directory, contents


def first_leaf(content):
    return next(at for at in range(ROOT, len(content), PAGE) if content[at] == LEAF)


PLACES = {
    "magic": lambda content: 3,
    "page size": lambda content: 16,
    "write version": lambda content: 18,
    "count of tables": lambda content: 104,
    "name of the table": lambda content: content.index(b"blocks"),
    "root": lambda content: ROOT,
    "kind of a leaf": first_leaf,
    "count of a leaf": lambda content: first_leaf(content) + 4,
    "pointer in a leaf": lambda content: first_leaf(content) + 9,
    "page of keys": lambda content: content.index(b"key 7"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_flipped_bit_in_the_index_file_is_found_and_costs_nothing(local, data, original, place):
    directory, contents = original
    shutil.copytree(directory, data)
    index = data / "index.sqlite"
    flip(index, PLACES[place](index.read_bytes()))
    damaged = index.read_bytes()

    findings, set_aside = repair_directory(data)

    assert findings.damage and not findings.lost
    assert local().open().contents() == contents
    assert (set_aside / "index.sqlite").read_bytes() == damaged


def test_one_changed_byte_of_a_block_is_mended_and_two_are_not():
    data = random.Random(1).randbytes(40)
    block, number = Block(3, len(data), crc32c(data)), int.from_bytes(data)

    def changed(bits):
        return (number ^ bits).to_bytes(len(data))

    for shift in range(0, 8 * len(data), 8):
        for change in (0x01, 0x80, 0x5A, 0xFF):
            assert mended(changed(change << shift), block) == data
        assert mended(changed(0x101 << max(0, shift - 8)), block) is None


def test_in_a_large_block_only_a_bit_is_mended():
    data = bytes(MENDS_A_BYTE + 1)
    block = Block(3, len(data), crc32c(data))

    assert mended(b"\x04" + data[1:], block) == data
    assert mended(b"\x05" + data[1:], block) is None


def test_a_ruined_page_of_keys_is_rebuilt_from_a_whole_commit_log(local, data):
    subject = local()
    subject.open().commit(Put(b"key", b"value"))
    subject.store.close()
    with closing(sqlite3.connect(data / "index.sqlite")) as database, database:
        database.execute("UPDATE blocks SET data = zeroblob(9) WHERE number > 2")

    findings, _ = repair_directory(data)

    assert findings.damage and not findings.lost
    assert local().open().scan(*EVERY_KEY) == [(b"key", b"value")]


def test_a_bad_sector_is_named_and_costs_only_what_lies_in_it(local, data, monkeypatch):
    subject = local()
    for base in range(3):
        subject.open().commit(Append(1, entry(base, b"<%d>" % base * 3 * PAGE)))
    subject.store.close()
    bad = segment(data).read_bytes().index(b"<1>") // PAGE * PAGE + 2 * PAGE
    inode = segment(data).stat().st_ino

    def failing(read, descriptor, wanted, position):
        length = wanted if isinstance(wanted, int) else len(wanted[0])
        if os.fstat(descriptor).st_ino == inode and position <= bad < position + length:
            raise OSError(errno.EIO, "Input/output error")
        return read(descriptor, wanted, position)

    monkeypatch.setattr(os, "pread", partial(failing, os.pread))
    monkeypatch.setattr(os, "preadv", partial(failing, os.preadv))
    subject = local()
    with pytest.raises(StoreError, match=r"error in the \d+ bytes at byte \d+ of .*1\.log"):
        subject.open().read(1, 1)
    subject.store.close()

    assert f"cannot read the 4096 bytes at byte {bad}" in check_directory(data).damage[0]
    repair_directory(data)
    assert local().open().bases(1) == [0, 2]
