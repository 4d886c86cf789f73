"""One life of a simulated process: the local store's `Host`, with faults at any change to disk."""

import errno
from collections import Counter
from enum import Enum

from broker.store.local.host import Mode
from tests.simulation.disk import DatabaseInode, Directory, Inode
from tests.simulation.scheduler import Scheduler


class Crash(BaseException):
    """The process is gone. Not an `Exception`, so that no code under test survives it."""


class Escape(BaseException):
    """Carries an exception past the handlers of the code under test."""


class Sync(Enum):
    """The kinds of sync, any of which can be left out to show that the simulation notices."""

    COMMIT = "a write to the commit log"
    COLD = "a write to a cold segment"
    FORMAT = "the write of the format file"
    FILE = "a new or truncated segment"
    DIRECTORY = "a directory"
    INDEX = "a checkpoint"


class SimulatedFile:
    def __init__(self, machine, inode, sync):
        self._machine = machine
        self._inode = inode
        self._sync = sync

    def read(self, position, length):
        self._machine.interleave()
        return bytes(self._inode.cached[position : position + length])

    peek = read

    def view(self, position, length):
        return memoryview(self.peek(position, length))

    def write(self, position, data):
        machine = self._machine
        if position + len(data) - self._inode.size > machine.free():
            self._inode.change(position, data[: self._inode.size + machine.free() - position])
            raise OSError(errno.ENOSPC, "No space left on device")
        machine.hazard()
        change = self._inode.change(position, data)
        machine.hazard(self._inode.abandon)
        if self._sync and machine.syncs(self._sync):
            self._inode.sync(change)

    def append(self, position, parts):
        self.write(position, b"".join(parts))

    def truncate(self, size):
        self._machine.hazard()
        self._inode.change(size)

    def allocate(self, size):
        self.write(0, bytes(size))

    def sync(self):
        self._machine.hazard(self._inode.abandon)
        if self._machine.syncs(Sync.FILE):
            self._inode.sync()

    def close(self):
        self._inode = None


class SimulatedDatabase:
    def __init__(self, machine, inode):
        self._machine = machine
        self._inode = inode

    def fetch(self, numbers):
        return {
            number: self._inode.cached[number] for number in numbers if number in self._inode.cached
        }

    def save(self, blocks, deleted):
        if sum(map(len, blocks.values())) > self._machine.free():
            raise OSError("database or disk is full")
        self._machine.hazard()
        self._inode.change(blocks, deleted)
        self._machine.hazard()
        if self._machine.syncs(Sync.INDEX):
            self._inode.sync()

    def close(self):
        self._inode = None


class Lock:
    def close(self):
        """Holds nothing."""


class Machine:
    def __init__(self, disk, random, now=1_700_000_000_000, without=None, tally=None):
        self.clock = Scheduler(random, now)
        self.worker = self.clock.worker
        self.random = random.randbytes
        self.crash_chance = 0.0  # at each change to the disk
        self.failure_chance = 0.0
        self.steps_left = -1  # if positive, the process ends after so many changes
        self.locked = set()  # directories that another process holds
        self.tally = Counter() if tally is None else tally
        self._disk = disk
        self._random = random
        self._without = without
        self._dead = False

    def hazard(self, failed=None):
        """Here other threads may run, the process may end, or the operation may fail."""
        self.interleave()
        self.steps_left -= 1
        self._dead = self._dead or not self.steps_left or self._random.random() < self.crash_chance
        if self._dead:
            raise Crash
        if self._random.random() < self.failure_chance:
            self.tally["failures"] += 1
            if failed:
                failed()
            raise OSError(errno.EIO, "Input/output error")

    def interleave(self):
        while not self._dead and self.clock.overlaps() and self._random.random() < 0.4:
            try:
                self.clock.step()
            except Exception as error:
                raise Escape from error

    def syncs(self, kind):
        self.tally[kind] += 1
        return kind is not self._without

    def path(self, name):
        return f"simulated/{name}"

    def listing(self, directory):
        entries = self._disk.directories.get(directory, Directory()).entries
        inner = self._disk.directories.keys() - {"."} if directory == "." else ()
        return {name: inode.size for name, inode in entries.items()} | dict.fromkeys(inner, 0)

    def make_directory(self, name):
        self._disk.directories.setdefault(name, Directory())

    def sync_directory(self, name):
        self.hazard()
        if self.syncs(Sync.DIRECTORY):
            self._disk.directories[name].sync()

    def lock(self, directory):
        return None if directory in self.locked else Lock()

    def open(self, name, mode):
        kind = {"log": Sync.COMMIT, "cold": Sync.COLD}.get(name.rpartition(".")[2], Sync.FORMAT)
        inode = self._inode(name, None if mode in (Mode.READ, Mode.READ_ONCE) else Inode)
        return SimulatedFile(self, inode, kind if mode is Mode.SYNCHRONOUS else None)

    def rename(self, name, to):
        self.hazard()
        self._disk.directories["."].change({to: self._inode(name, None), name: None})

    def remove(self, name):
        self.hazard()
        directory, leaf = self._locate(name)
        self.tally["removed files"] += leaf in directory.entries
        directory.change({leaf: None})

    def database(self, name):
        return SimulatedDatabase(self, self._inode(name, DatabaseInode))

    def capacity(self):
        return self._disk.capacity

    def free(self):
        return max(0, self._disk.capacity - self._disk.used())

    def trim_memory(self):
        pass

    def _locate(self, name):
        directory, _, leaf = name.rpartition("/")
        return self._disk.directories[directory or "."], leaf

    def _inode(self, name, make):
        directory, leaf = self._locate(name)
        if leaf not in directory.entries:
            if make is None:
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", name)
            self.hazard()
            directory.change({leaf: make()})
        return directory.entries[leaf]
