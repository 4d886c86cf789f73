"""The one interface that every store implements.

Every method is called on the core's thread. A `done` callback runs on that thread too, in a later
turn, never inside the call. Reads see exactly the commits whose `done` has run, or more of those
already handed over, but never part of one.
"""

import sys
from collections.abc import Callable
from enum import Enum
from typing import Final, NamedTuple, Protocol

from broker.settings import MB
from broker.store.changes import Append, Change, Entry, Trim

Pairs = list[tuple[bytes, bytes]]

# A read that asks for this much moves entries elsewhere, so they need not be cached for another.
BULK_BYTES: Final = 2 * MB


class StoreError(Exception):
    """The store cannot do what was asked. The text is one line that says where and what to do."""


class Span(NamedTuple):
    """A log's offsets, `[start, end)`, and the bytes of entry data that it holds."""

    start: int
    end: int
    size: int


class Usage(NamedTuple):
    """Bytes that the store takes and could still take; `low` once publishers should be stopped."""

    used: int
    free: int
    low: bool
    stuck: bool = False  # for now, removing data would give no space back
    dire: bool = False  # what is left is needed to make room, so no publisher may have it
    in_memory: bool = False  # what is used is part of the process's memory
    spare: int = sys.maxsize  # what it could still take before it is low


class Seek(Enum):
    """What `ShardStore.find` looks for."""

    ARRIVAL = "the first entry that arrived at or after a time"
    PRODUCED = "the first entry whose producer time is at or after a time"
    SIZE = "the first entry from which the rest of the log is at most so many bytes"

    def accepts(self, value: int, arrival: int, produced: int, rest: int) -> bool:
        """Whether an entry will do, given its times and the bytes from it to the log's end."""
        if self is Seek.SIZE:
            return rest <= value
        return (arrival if self is Seek.ARRIVAL else produced) >= value


class ShardStore(Protocol):
    """The logs and keys of one namespace, or of the catalogue: the unit that a node owns."""

    @property
    def epoch(self) -> int:
        """Rises whenever the shard changes hands between nodes; 0 where it never can."""

    def logs(self) -> dict[int, Span]:
        """Every log. May block: for loading only."""

    def load(self, start: bytes, stop: bytes) -> Pairs:
        """The keys in `[start, stop)`, in order. May block: for loading only."""

    def size(self, log: int) -> int:
        """The committed bytes of entry data in a log, 0 for an unknown one. Never blocks."""

    def commit(self, changes: list[Change], done: Callable[[StoreError | None], None]) -> None:
        """Apply the changes atomically and durably. A shard has one commit under way at most.

        After an error the outcome is unknown: the caller closes the shard and opens it again.
        """

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        """Entries in order, from the first that ends after `offset`.

        The first comes whatever its size, so an empty list means that there is none.
        """

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        """The base of the entry that `seek` describes among those ending after `start`, or -1."""

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        """The first `limit` keys in `[start, stop)`, in order."""

    def close(self) -> None:
        """Let go of the shard. No callback of this object runs afterwards."""


class Store(Protocol):
    """A set of shards."""

    def open(self, name: str) -> ShardStore:
        """Open a shard, empty if it is new. May block. Raises `StoreError`."""

    def usage(self) -> Usage:
        """Never blocks; may be a moment old."""

    def close(self) -> None:
        """Finish the commits already handed over, then release everything. Blocks."""


def overlap(changes: list[Change], end_of: Callable[[int], int]) -> StoreError | None:
    """The error with which every store refuses a commit that would use an offset twice."""
    ends: dict[int, int] = {}
    for change in changes:
        if isinstance(change, Append):
            entry = change.entry
            end = max(ends.get(change.log, 0), end_of(change.log))
            if entry.base < end or entry.count < 1:
                return StoreError(
                    f"log {change.log} ends at offset {end}, "
                    f"so it cannot take {entry.count} offsets from {entry.base}"
                )
            ends[change.log] = entry.base + entry.count
        elif isinstance(change, Trim):
            ends[change.log] = max(ends.get(change.log, 0), change.start)
    return None
