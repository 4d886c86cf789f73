"""All that the local store asks of the machine, so that a simulated one can stand in.

Names are relative to the data directory. Whatever fails raises `OSError`.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Final, Protocol

Job = Callable[[], None]

TICK_MS: Final = 1000


class Mode(Enum):
    READ = "an existing file, for reading"
    READ_ONCE = "the same, for data that is not worth caching"
    WRITE = "created if missing; a write is durable after `sync`"
    SYNCHRONOUS = "created if missing; a write is durable when it returns"


class Closable(Protocol):
    def close(self) -> None: ...


class File(Closable, Protocol):
    def read(self, position: int, length: int) -> bytes:
        """Short only at the end of the file."""

    def peek(self, position: int, length: int) -> bytes | memoryview:
        """As `read`, but perhaps in a buffer that the thread's next read uses again."""

    def view(self, position: int, length: int) -> memoryview:
        """As `read`, but perhaps in a larger buffer, which the result keeps from other use."""

    def write(self, position: int, data: bytes) -> None: ...

    def append(self, position: int, parts: list[bytes]) -> None:
        """Write where nothing but zeros follows. The file may grow by a few more of them."""

    def truncate(self, size: int) -> None:
        """Durable after `sync`, in every mode."""

    def allocate(self, size: int) -> None:
        """Take so much disk for the file."""

    def sync(self) -> None: ...


class Database(Closable, Protocol):
    """Numbered blocks of bytes. Any thread may fetch while one saves."""

    def fetch(self, numbers: Sequence[int]) -> dict[int, bytes]:
        """Those of the blocks that exist."""

    def save(self, blocks: dict[int, bytes], deleted: Sequence[int]) -> None:
        """Write and delete blocks, atomically and durably."""

    def flaws(self) -> list[str]:
        """What is wrong with the database's own structure. Reads all of it."""


class Worker(Protocol):
    """A thread that runs jobs in order."""

    def submit(self, job: Job) -> None: ...

    def drain(self) -> None:
        """Wait for the jobs submitted so far."""

    def stop(self) -> None:
        """Drain, and run nothing more."""


class Host(Protocol):
    def path(self, name: str) -> str:
        """A name as the user should see it."""

    def listing(self, directory: str) -> dict[str, int]:
        """The names and sizes in a directory; empty if it does not exist."""

    def make_directory(self, name: str) -> None:
        """Durably, with its parents. It may exist."""

    def sync_directory(self, name: str) -> None:
        """Make the creations, renamings and removals in a directory durable."""

    def lock(self, directory: str) -> Closable | None:
        """Lock a directory against other processes, or return None if one has it."""

    def open(self, name: str, mode: Mode) -> File: ...

    def rename(self, name: str, to: str) -> None: ...

    def remove(self, name: str) -> None:
        """The file may be missing."""

    def database(self, name: str) -> Database:
        """If the file's content is at fault, the error has no `errno`."""

    def capacity(self) -> int:
        """The size of the disk."""

    def free(self) -> int:
        """Bytes that the disk can still take."""

    def trim_memory(self) -> None:
        """Called about every `TICK_MS`, to give back buffers that have gone unused."""

    def random(self, length: int) -> bytes: ...

    def worker(self, name: str, tick: Job | None = None) -> Worker:
        """Start a thread, which also runs `tick` about every `TICK_MS`."""
