"""Large appends go past the page cache, and leave the same bytes as any others."""

import errno
import os
import random
from contextlib import closing

import pytest

from broker.store.local import direct
from broker.store.local.direct import BLOCK, LEAST_DIRECT_BYTES, LEAST_DIRECT_READ_BYTES
from broker.store.local.host import Mode
from broker.store.local.system import DIRECT, SystemHost

LARGE = LEAST_DIRECT_BYTES


@pytest.fixture
def file(tmp_path):
    with closing(SystemHost(tmp_path, direct_io=True).open("log", Mode.SYNCHRONOUS)) as opened:
        yield opened


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_appends_and_cuts_reads_back(file, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(direct, "BUFFER_BYTES", 2 * LARGE)
    chance, expected = random.Random(seed), b""

    with closing(SystemHost(tmp_path).open("log", Mode.READ)) as reader:
        for _ in range(15):
            size = chance.choice([1, 700, LARGE, 2 * LARGE, 5 * LARGE + 3])
            size += chance.choice([0, -(len(expected) + size) % BLOCK])
            data, cut = chance.randbytes(size), chance.randrange(size)
            file.append(len(expected), [data[:cut], b"", data[cut:]])
            expected += data

            whole = reader.read(0, len(expected) + BLOCK)  # which fills the page cache
            assert whole == expected.ljust(len(whole), b"\0")
            assert len(whole) < len(expected) + BLOCK
            if chance.random() < 0.2:
                expected = expected[: -chance.randint(1, size)]
                file.truncate(len(expected))


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EMFILE])
def test_an_append_is_made_although_direct_io_cannot_be_had(file, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        file.append(0, [b"x" * LARGE, b"y"])

    assert file.path.read_bytes() == b"x" * LARGE + b"y"


@pytest.mark.skipif(not DIRECT, reason="this system has no direct I/O")
def test_a_failed_direct_write_is_reported_and_not_tried_again(file, monkeypatch):
    tries = []

    def fail(*arguments):
        tries.append(arguments)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "pwrite", fail)
    with pytest.raises(OSError, match="Input/output error"):
        file.append(0, [b"x" * LARGE])

    assert len(tries) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_read_past_the_page_cache_gives_what_a_plain_one_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(direct, "BUFFER_BYTES", LARGE)
    chance = random.Random(seed)
    data = chance.randbytes(3 * LARGE + chance.randrange(BLOCK))
    (tmp_path / "log").write_bytes(data)

    with closing(SystemHost(tmp_path, direct_io=True).open("log", Mode.READ_ONCE)) as reader:
        for _ in range(50):
            start = chance.choice([0, BLOCK, len(data) + 1, chance.randrange(len(data))])
            length = chance.choice([1, LEAST_DIRECT_READ_BYTES, LARGE, 2 * LARGE + 3])
            assert reader.peek(start, length) == data[start : start + length]


def test_a_read_is_made_although_direct_io_cannot_be_had(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    (tmp_path / "log").write_bytes(b"x" * LARGE)
    monkeypatch.setattr(os, "preadv", refuse)

    with closing(SystemHost(tmp_path, direct_io=True).open("log", Mode.READ_ONCE)) as reader:
        assert reader.peek(1, LARGE) == b"x" * (LARGE - 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_view_stays_as_it_was_whatever_is_read_later(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(direct, "BUFFER_BYTES", 2 * LARGE)
    chance, held = random.Random(seed), []
    data = chance.randbytes(5 * LARGE + chance.randrange(BLOCK))
    (tmp_path / "log").write_bytes(data)

    with closing(SystemHost(tmp_path, direct_io=True).open("log", Mode.READ_ONCE)) as reader:
        for _ in range(200):
            start = chance.choice([0, len(data) + 1, chance.randrange(len(data))])
            length = chance.choice([1, LEAST_DIRECT_READ_BYTES, LARGE, 2 * LARGE + 3])
            held.append((reader.view(start, length)[1:], data[start : start + length][1:]))
            reader.peek(chance.randrange(len(data)), LARGE)
            if chance.random() < 0.6:
                view, expected = held.pop(chance.randrange(len(held)))
                assert bytes(view) == expected

    assert all(bytes(view) == expected for view, expected in held)
