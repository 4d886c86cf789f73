"""The locks that keep two processes out of one data directory, on one host or over NFS."""

import errno
import fcntl
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Final

LOCK_FILE: Final = "lock"
TAKEN: Final = (errno.EAGAIN, errno.EACCES)  # POSIX allows either


def lock_on_this_host(directory: Path) -> ExitStack | None:
    """Take `flock` on a directory, which NFS does not share. None if another process has it."""
    with ExitStack() as held:
        descriptor = os.open(directory, os.O_RDONLY)
        held.callback(os.close, descriptor)
        taken = _granted(lambda: fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB))
        return held.pop_all() if taken else None


def lock_on_every_host(directory: Path) -> ExitStack | None:
    """Also take a POSIX lock on a file in it, which NFS shares.

    The `flock` is still needed: the first release knows only that, and a POSIX lock does not
    exclude its own process.
    """
    local = lock_on_this_host(directory)
    if local is None:
        return None
    with local:
        path = directory / LOCK_FILE
        if os.access(directory, os.W_OK):
            descriptor, mode = _open_to_write(path), fcntl.LOCK_EX
        elif path.exists():
            descriptor, mode = os.open(path, os.O_RDONLY), fcntl.LOCK_SH  # excludes any writer
        else:
            return local.pop_all()
        local.callback(os.close, descriptor)
        taken = _granted(lambda: fcntl.lockf(descriptor, mode | fcntl.LOCK_NB))
        return local.pop_all() if taken else None


def in_use_on_another_host(directory: Path) -> bool:
    """Whether the shared lock is held while this host's own is free."""
    if not _has_holder(directory / LOCK_FILE):
        return False
    local = lock_on_this_host(directory)
    if local is None:
        return False
    with local:
        return _has_holder(directory / LOCK_FILE)  # the first holder may just have stopped


def _has_holder(path: Path) -> bool:
    """Asks without taking the lock, which would turn away a broker that is starting."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return not _granted(lambda: os.lockf(file.fileno(), os.F_TEST, 0))
    return False


def _open_to_write(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, os.O_RDWR)
    # A check under sudo must not leave a file that the broker's own user cannot open.
    with suppress(PermissionError):
        os.fchown(descriptor, path.parent.stat().st_uid, -1)
    return descriptor


def _granted(lock: Callable[[], object]) -> bool:
    try:
        lock()
    except OSError as error:
        if error.errno not in TAKEN:
            raise
        return False
    return True
