"""Numbered blocks in a SQLite file.

`sqlite3` gives up the GIL at every row, and getting it back from a busy loop can take 5 ms. So each
statement here covers hundreds of blocks and yields one row at most.
"""

import errno
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Final, TypeVar

T = TypeVar("T")

# Two parameters a block stay under the 999 that older builds of SQLite allow.
BLOCKS_PER_STATEMENT: Final = 480

# These say nothing against the file's content, so a repair is not the answer to them.
CIRCUMSTANCES: Final = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM", "READONLY")

PAGE: Final = 4096
CREATION: Final = f"""
    PRAGMA page_size = {PAGE};
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    CREATE TABLE blocks (number INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""
OPENING: Final = """
    PRAGMA journal_size_limit = 0;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
"""


def _groups(items: Sequence[T]) -> Iterator[Sequence[T]]:
    for at in range(0, len(items), BLOCKS_PER_STATEMENT):
        yield items[at : at + BLOCKS_PER_STATEMENT]


def _among(numbers: Sequence[int]) -> str:
    return f"number IN ({','.join(f'{number:d}' for number in numbers)})"


class SqliteDatabase:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._fetching = threading.Lock()
        if not path.exists():
            path.touch(0o600)  # It holds users' data, and SQLite would let everyone read it.
        with self._translated():
            self._saver = self._connect()
            self._fetcher = self._connect()
        try:
            with self._translated():
                self._saver.executescript(OPENING)
                # The table waits for the first save: a damaged file may only seem to have none.
                self._blank = not self._saver.execute("SELECT 1 FROM sqlite_master").fetchall()
        except OSError:
            self.close()
            raise

    def fetch(self, numbers: Sequence[int]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for group in _groups(() if self._blank else numbers):
            with self._fetching, self._translated():
                [(joined,)] = self._fetcher.execute(
                    "SELECT group_concat(number || ':' || hex(data)) FROM blocks "
                    f"WHERE {_among(group)}"
                )
            for block in joined.split(",") if joined else ():
                number, _, data = block.partition(":")
                found[int(number)] = bytes.fromhex(data)
        return found

    def save(self, blocks: dict[int, bytes], deleted: Sequence[int]) -> None:
        with self._translated():
            if self._blank:
                self._saver.executescript(CREATION)
                self._blank = False
            with self._saver as saver:
                saver.execute("BEGIN IMMEDIATE")
                for numbers in _groups(deleted):
                    saver.execute(f"DELETE FROM blocks WHERE {_among(numbers)}")
                for pairs in _groups(list(blocks.items())):
                    saver.execute(
                        f"REPLACE INTO blocks VALUES {','.join(['(?,?)'] * len(pairs))}",
                        list(chain.from_iterable(pairs)),
                    )
            self._saver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def flaws(self) -> list[str]:
        with self._fetching, self._translated():
            found = self._fetcher.execute("PRAGMA integrity_check(10)").fetchall()
        return [" ".join(flaw.split()) for (flaw,) in found if flaw != "ok"]

    def copy(self, target: Path) -> None:
        """Write one consistent state to a new file, while another process may be saving."""
        target.touch(0o600)
        with self._fetching, self._translated(), closing(sqlite3.connect(target)) as copy:
            self._fetcher.backup(copy)

    def close(self) -> None:
        self._fetcher.close()
        self._saver.close()

    def _connect(self) -> sqlite3.Connection:
        path = self._path.absolute()
        # Even to read, SQLite makes files beside this one, which a backup's medium may not allow.
        sealed = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        # Statements differ in length, so a cache of them would only hold memory.
        return sqlite3.connect(
            f"{path.as_uri()}?immutable={sealed:d}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=0,
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite may quote damaged text.
            text = f"SQLite says: {error}"
            if getattr(error, "sqlite_errorname", "_").split("_")[1] in CIRCUMSTANCES:
                raise OSError(errno.EIO, text) from error
            raise OSError(text) from error
