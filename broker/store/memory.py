"""The store behind `--memory`. Tests can also make it delay and fail."""

from __future__ import annotations

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim
from broker.store.interface import Pairs, Seek, Span, StoreError, Usage, overlap
from broker.store.sorted_keys import SortedKeys

T = TypeVar("T")
Action = Callable[[], None]


class FaultInjector:
    """Lets a test delay or fail one kind of operation."""

    def __init__(self, soon: Callable[[Action], None]) -> None:
        self._soon = soon
        self._holding = False
        self._failures = 0
        self.held: list[Action] = []
        self.count = 0  # operations asked for so far

    def hold(self) -> None:
        """Make operations wait, without effect, until `release` or `step`."""
        self._holding = True

    def step(self) -> None:
        """Let the waiting operations through, and go on holding later ones."""
        held, self.held = self.held, []
        for operation in held:
            self._soon(operation)

    def release(self) -> None:
        self._holding = False
        self.step()

    def fail(self, times: int = 1) -> None:
        """Make the next operations to pass end in a `StoreError`, without effect."""
        self._failures = times

    def admit(self, operation: Action) -> None:
        self.count += 1
        if self._holding:
            self.held.append(operation)
        else:
            self._soon(operation)

    def failure(self) -> StoreError | None:
        if not self._failures:
            return None
        self._failures -= 1
        return StoreError("the memory store was told to fail")


class MemoryLog:
    def __init__(self) -> None:
        self.start = 0
        self.end = 0
        self.size = 0
        self._entries: list[Entry] = []

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)
        self.end = entry.end
        self.size += len(entry.data)

    def replace(self, entry: Entry) -> None:
        at = self._after(entry.base)
        for old in self._entries[at : at + 1]:
            if (old.base, old.count) == (entry.base, entry.count):
                self._entries[at] = entry
                self.size += len(entry.data) - len(old.data)

    def drop(self, start: int, stop: int) -> None:
        doomed = slice(bisect_left(self._entries, start, key=lambda e: e.base), self._after(stop))
        self.size -= sum(len(entry.data) for entry in self._entries[doomed])
        del self._entries[doomed]

    def trim(self, start: int) -> None:
        self.drop(0, start)
        self.start = max(self.start, start)
        self.end = max(self.end, start)

    def read(self, offset: int, max_bytes: int) -> list[Entry]:
        found: list[Entry] = []
        for at in range(self._after(offset), len(self._entries)):
            max_bytes -= len(self._entries[at].data)
            if found and max_bytes < 0:
                break
            found.append(self._entries[at])
        return found

    def find(self, seek: Seek, value: int, start: int) -> int:
        entries = self._entries[self._after(start) :]
        rest = sum(len(entry.data) for entry in entries)
        for entry in entries:
            if seek.accepts(value, entry.arrival, entry.produced, rest):
                return entry.base
            rest -= len(entry.data)
        return -1

    def _after(self, offset: int) -> int:
        return bisect_right(self._entries, offset, key=lambda entry: entry.end)


class Contents:
    """What has been committed to a shard. It outlives the objects that open the shard."""

    def __init__(self) -> None:
        self.logs: dict[int, MemoryLog] = {}
        self.keys = SortedKeys()

    def log(self, log: int) -> MemoryLog:
        """A log, or an empty stand-in for an unknown one."""
        return self.logs.get(log) or MemoryLog()

    def apply(self, change: Change) -> None:
        if isinstance(change, Put):
            if change.value is None:
                self.keys.delete(change.key)
            else:
                self.keys.put(change.key, change.value)
        elif isinstance(change, Append):
            self._created(change.log).append(change.entry)
        elif isinstance(change, Trim):
            self._created(change.log).trim(change.start)
        elif isinstance(change, Drop):
            self.log(change.log).drop(change.start, change.stop)
        elif isinstance(change, Replace):
            self.log(change.log).replace(change.entry)
        elif isinstance(change, DeleteLog):
            self.logs.pop(change.log, None)
        elif isinstance(change, Erase):
            for key, _ in list(self.keys.between(change.start, change.stop)):
                self.keys.delete(key)

    def _created(self, log: int) -> MemoryLog:
        return self.logs.setdefault(log, self.log(log))


class MemoryShard:
    def __init__(self, store: MemoryStore, contents: Contents) -> None:
        self._store = store
        self._contents = contents
        self._closed = False

    @property
    def epoch(self) -> int:
        return 0

    def logs(self) -> dict[int, Span]:
        return {key: Span(log.start, log.end, log.size) for key, log in self._contents.logs.items()}

    def load(self, start: bytes, stop: bytes) -> Pairs:
        return list(self._contents.keys.between(start, stop))

    def size(self, log: int) -> int:
        return self._contents.log(log).size

    def commit(self, changes: list[Change], done: Callable[[StoreError | None], None]) -> None:
        def apply() -> StoreError | None:
            refusal = overlap(changes, lambda log: self._contents.log(log).end)
            if refusal is None:
                for change in changes:
                    self._contents.apply(change)
            return refusal

        self._submit(self._store.commits, apply, done)

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        self._submit(
            self._store.reads, lambda: self._contents.log(log).read(offset, max_bytes), done
        )

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        contents = self._contents
        self._submit(self._store.reads, lambda: contents.log(log).find(seek, value, start), done)

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        keys = self._contents.keys
        self._submit(
            self._store.reads, lambda: list(islice(keys.between(start, stop), limit)), done
        )

    def close(self) -> None:
        """A commit that is still being held back is lost, as in a crash."""
        self._closed = True

    def _submit(
        self, injector: FaultInjector, work: Callable[[], T], done: Callable[[T | StoreError], None]
    ) -> None:
        def run() -> None:
            if not self._closed:
                done(injector.failure() or work())

        injector.admit(run)


class MemoryStore:
    """Tests steer it through `commits`, `reads` (which covers `find` and `scan`) and `low`."""

    def __init__(self, soon: Callable[[Action], None]) -> None:
        self.commits = FaultInjector(soon)
        self.reads = FaultInjector(soon)
        self.low = False
        self._shards: dict[str, Contents] = {}

    def open(self, name: str) -> MemoryShard:
        return MemoryShard(self, self._shards.setdefault(name, Contents()))

    def usage(self) -> Usage:
        used = sum(log.size for shard in self._shards.values() for log in shard.logs.values())
        return Usage(used, 0 if self.low else sys.maxsize, self.low, in_memory=True)

    def close(self) -> None:
        """Holds nothing to release. The contents stay, so that a test can start a node on them."""
