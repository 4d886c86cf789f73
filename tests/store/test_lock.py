"""The data directory's lock, against another host on NFS and against the first release."""

import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from broker.store.interface import StoreError
from broker.store.local.backup import back_up
from broker.store.local.checker import check_directory
from broker.store.local.repair import repair_directory
from compat.toolchains import CHECKOUT

# NFS passes a lock on a file to the server, and keeps a lock on a directory within the host.
ON_ANOTHER_HOST = """
import fcntl, pathlib, sys
from broker.store.local import LocalStore
fcntl.flock = lambda *_: None
store = LocalStore(pathlib.Path(sys.argv[1]), lambda job: None)
print("open", flush=True)
sys.stdin.read()
store.close()
"""
IN_USE = "in use by another Triwire process"


def start_elsewhere(data):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", ON_ANOTHER_HOST, data]
    return subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes)


@contextmanager
def locked_as_by_the_first_release(data):
    descriptor = os.open(data, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def test_a_store_on_another_host_keeps_everything_out_until_it_is_killed(
    local, data, tmp_path, monkeypatch
):
    with start_elsewhere(data) as other:
        assert other.stdout.readline() == "open\n"

        for use in (local, lambda: check_directory(data), lambda: repair_directory(data)):
            with pytest.raises(StoreError, match=IN_USE):
                use()
        with pytest.raises(StoreError, match="in use on another host; run the backup there"):
            back_up(data, tmp_path / "copy")
        with monkeypatch.context() as read_only, pytest.raises(StoreError, match=IN_USE):
            read_only.setattr(os, "access", lambda *_: False)
            check_directory(data)
        other.kill()

    assert back_up(data, tmp_path / "copy").damage == []
    assert local().open().contents() == ({}, {}, [])


def test_a_refusal_on_this_host_does_not_free_the_lock_for_another(local, data):
    local()
    with pytest.raises(StoreError, match=IN_USE):
        local()

    assert IN_USE in start_elsewhere(data).communicate()[1]


def test_this_release_and_the_first_exclude_each_other(local, data):
    first = local()
    with pytest.raises(BlockingIOError), locked_as_by_the_first_release(data):
        pass
    first.store.close()

    with locked_as_by_the_first_release(data), pytest.raises(StoreError, match=IN_USE):
        local()


def test_a_read_only_directory_with_no_lock_file_is_checked_as_it_is(local, data, monkeypatch):
    local().store.close()
    (data / "lock").unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)

    assert check_directory(data).damage == []
    assert not (data / "lock").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_check_by_root_leaves_the_lock_file_to_the_directorys_owner(local, data):
    local().store.close()
    (data / "lock").unlink()
    os.chown(data, 10001, -1)

    check_directory(data)

    assert (data / "lock").stat().st_uid == 10001
