"""The real machine: POSIX files and threads."""

import errno
import fcntl
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Final

from broker.store.local.direct import (
    BLOCK,
    LEAST_DIRECT_BYTES,
    LEAST_DIRECT_READ_BYTES,
    DirectBuffer,
    write_all,
)
from broker.store.local.directory import ROOT
from broker.store.local.host import TICK_MS, Closable, Job, Mode
from broker.store.local.lock import lock_on_every_host, lock_on_this_host
from broker.store.local.sqlite import SqliteDatabase

logger = logging.getLogger(__name__)

FLAGS: Final = {
    Mode.READ: os.O_RDONLY,
    Mode.READ_ONCE: os.O_RDONLY,
    Mode.WRITE: os.O_WRONLY | os.O_CREAT,
    # One system call, and so one wait for the GIL, instead of a write and a sync.
    Mode.SYNCHRONOUS: os.O_WRONLY | os.O_CREAT | os.O_DSYNC,
}
DIRECT: Final[int] = getattr(os, "O_DIRECT", 0)  # macOS has none


class SystemFile:
    def __init__(self, path: Path, mode: Mode) -> None:
        self.path = path
        self.descriptor = os.open(path, FLAGS[mode], 0o600)
        # On macOS, O_DSYNC and fsync stop at the drive's cache.
        self._sync_writes = mode is Mode.SYNCHRONOUS and sys.platform == "darwin"

    def read(self, position: int, length: int) -> bytes:
        try:
            data = os.pread(self.descriptor, length, position)
            while len(data) < length and (
                more := os.pread(self.descriptor, length - len(data), position + len(data))
            ):
                data += more
        except OSError as error:
            where = f"{error.strerror} in the {length} bytes at byte {position} of {self.path}"
            raise OSError(error.errno, where) from None
        return data

    def peek(self, position: int, length: int) -> bytes | memoryview:
        return self.read(position, length)

    def view(self, position: int, length: int) -> memoryview:
        return memoryview(self.read(position, length))

    def write(self, position: int, data: bytes) -> None:
        write_all(self.descriptor, memoryview(data), position)
        if self._sync_writes:
            self.sync()

    def append(self, position: int, parts: list[bytes]) -> None:
        self.write(position, b"".join(parts))

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def allocate(self, size: int) -> None:
        if sys.platform == "darwin":
            self.write(0, bytes(size))
        else:
            os.posix_fallocate(self.descriptor, 0, size)

    def sync(self) -> None:
        if sys.platform == "darwin":
            fcntl.fcntl(self.descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)


class DirectFile(SystemFile):
    """A file whose large appends, peeks and views use direct I/O, if its file system has that."""

    def __init__(self, path: Path, mode: Mode, buffer: DirectBuffer) -> None:
        super().__init__(path, mode)
        self._flags = DIRECT | (os.O_RDWR if mode is Mode.SYNCHRONOUS else os.O_RDONLY)
        self._buffer = buffer
        self._direct: int | None = None  # a second descriptor
        self._refused = False
        self._head: tuple[int, bytes] | None = None  # where the last append ended, and its block

    def peek(self, position: int, length: int) -> bytes | memoryview:
        return self._read_with(self._buffer.read, position, length)

    def view(self, position: int, length: int) -> memoryview:
        return memoryview(self._read_with(self._buffer.view, position, length))

    def append(self, position: int, parts: list[bytes]) -> None:
        if not self._refused and sum(map(len, parts)) >= LEAST_DIRECT_BYTES:
            try:
                return self._append_directly(position, parts)
            except OSError as error:
                if self._direct is not None and error.errno != errno.EINVAL:
                    raise
                self._refused = True
        return super().append(position, parts)

    def write(self, position: int, data: bytes) -> None:
        self._head = None
        super().write(position, data)

    def truncate(self, size: int) -> None:
        self._head = None
        super().truncate(size)

    def close(self) -> None:
        if self._direct is not None:
            os.close(self._direct)
        super().close()

    def _read_with(
        self, read: Callable[[int, int, int], memoryview], position: int, length: int
    ) -> bytes | memoryview:
        if not self._refused and length >= LEAST_DIRECT_READ_BYTES:
            try:
                data = read(self._open_direct(), position, length)
            except OSError:  # if the fault is the disk's, the plain read says where
                self._refused = True
            else:
                rest = length - len(data)
                return bytes(data) + self.read(position + len(data), rest) if rest else data
        return self.read(position, length)

    def _open_direct(self) -> int:
        if self._direct is None:
            self._direct = os.open(self.path, self._flags)
        return self._direct

    def _append_directly(self, position: int, parts: list[bytes]) -> None:
        direct = self._open_direct()
        known, self._head = self._head, None
        if known is None or known[0] != position:
            known = position, self._buffer.read_head(direct, position)
        head = self._buffer.write(direct, position - position % BLOCK, [known[1], *parts])
        # Not O_DSYNC: with direct I/O, some releases of ext4 have failed to sync the new size.
        os.fdatasync(direct)
        self._head = position + sum(map(len, parts)), head


class ThreadWorker:
    def __init__(self, name: str, tick: Job | None) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._tick = tick
        self._next_tick = time.monotonic() + TICK_MS / 1000
        self._thread = threading.Thread(target=self._run, name=f"store-{name}", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        self._jobs.put(job)

    def drain(self) -> None:
        reached = threading.Event()
        self._jobs.put(reached.set)
        reached.wait()

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        for job in iter(self._next if self._tick else self._jobs.get, None):
            try:
                job()
            except Exception:
                logger.exception("%s failed", self._thread.name)

    def _next(self) -> Job | None:
        wait = self._next_tick - time.monotonic()
        if 0 < wait <= TICK_MS / 1000:  # longer if libfaketime has set the clock back
            with suppress(Empty):
                return self._jobs.get(timeout=wait)
        self._next_tick = time.monotonic() + TICK_MS / 1000
        return self._tick


class SystemHost:
    def __init__(self, directory: Path, direct_io: bool = False) -> None:
        self._root = directory
        direct_modes = (Mode.SYNCHRONOUS, Mode.READ_ONCE) if direct_io and DIRECT else ()
        # Only the commit thread appends, and only the read thread reads once.
        self._buffers = {mode: DirectBuffer() for mode in direct_modes}

    def path(self, name: str) -> str:
        return str(self._root / name)

    def listing(self, directory: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        with suppress(FileNotFoundError), os.scandir(self._root / directory) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def make_directory(self, name: str) -> None:
        path = (self._root / name).absolute()
        for level in [*reversed(path.parents), path]:
            if not level.is_dir():
                level.mkdir(0o700 if level == path else 0o777, exist_ok=True)
                self.sync_directory(str(level.parent))

    def sync_directory(self, name: str) -> None:
        with closing(self.open(name, Mode.READ)) as directory:
            directory.sync()

    def lock(self, directory: str) -> Closable | None:
        take = lock_on_every_host if directory == ROOT else lock_on_this_host
        return take(self._root / directory)

    def open(self, name: str, mode: Mode) -> SystemFile:
        if mode in self._buffers:
            return DirectFile(self._root / name, mode, self._buffers[mode])
        return SystemFile(self._root / name, mode)

    def rename(self, name: str, to: str) -> None:
        (self._root / name).replace(self._root / to)

    def remove(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def database(self, name: str) -> SqliteDatabase:
        return SqliteDatabase(self._root / name)

    def capacity(self) -> int:
        return shutil.disk_usage(self._root).total

    def free(self) -> int:
        return shutil.disk_usage(self._root).free

    def trim_memory(self) -> None:
        for buffer in self._buffers.values():
            buffer.trim()

    def random(self, length: int) -> bytes:
        return os.urandom(length)

    def worker(self, name: str, tick: Job | None = None) -> ThreadWorker:
        return ThreadWorker(name, tick)
