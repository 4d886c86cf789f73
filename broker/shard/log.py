"""A log: entries in offset order, written through the journal and read back a page at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final, TypeVar

from broker.errors import Unavailable
from broker.messages import Item
from broker.shard.journal import Journal
from broker.store import (
    Append,
    Change,
    DeleteLog,
    Drop,
    Entry,
    Placement,
    RemoteError,
    Replace,
    Seek,
    Span,
    StoreError,
    Trim,
)

# How much a reader that is behind fetches at once.
PAGE_BYTES: Final = 256 * 1024
# A page that a user browses ends early once its messages come to this much.
PAGE_LIMIT_BYTES: Final = 4 * 1024 * 1024
# What a cached entry costs beyond its data.
ENTRY_OVERHEAD: Final = 200
# A cold read that has failed, and whose caller takes no error, is tried again after this.
RETRY_MS: Final = 1000

T = TypeVar("T")


class ColdReadFailed(Unavailable):
    """An object cannot be had for now. A search has ruled out everything below `offset`."""

    def __init__(self, cause: RemoteError) -> None:
        super().__init__(str(cause), "object")
        self.offset = cause.offset


Failed = Callable[[Unavailable], None]


class Cache:
    """The newest entries of the node's topics."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.tail_bytes = 0
        self._arrivals: deque[tuple[Log, Entry]] = deque()

    def keep(self, log: Log, entry: Entry) -> None:
        log.tail.append(entry)
        self._arrivals.append((log, entry))
        self.tail_bytes += len(entry.data) + ENTRY_OVERHEAD
        while self.tail_bytes > self.limit:
            owner, oldest = self._arrivals.popleft()
            self.tail_bytes -= len(oldest.data) + ENTRY_OVERHEAD
            owner.evict(oldest)


class Log:
    """Offsets run from `start` to `end`; those below `high_watermark` are on disk, and readable.

    A log that is given a cache keeps its newest entries there.
    """

    def __init__(self, id: int, journal: Journal, span: Span | None, cache: Cache | None) -> None:
        self.id = id
        self.journal = journal
        self.start: int = 0 if span is None else span.start
        self.end: int = 0 if span is None else span.end
        self.high_watermark = self.end
        self.on_high_watermark: Callable[[], None] | None = None
        self.deleted = False
        self.stored = span is not None  # whether the store has heard of this log
        self.tail: list[Entry] = []
        self._evicted = 0  # how many at the front of `tail` no longer count
        self._tail_start = self.end  # the tail holds every entry that ends after this
        self._cache = cache
        self._open: list[Item] = []
        self._writing: list[Item] = []
        self._entries: list[Entry] = []
        self._sealed: list[Entry] = []
        self._edits: list[Change] = []
        self._dirty = False

    @property
    def size(self) -> int:
        return self.journal.store.size(self.id)

    @property
    def placement(self) -> Placement:
        tier = self.journal.tier
        found = None if tier is None else tier.placement(self.id)
        return Placement(self.size) if found is None else found

    @property
    def writing(self) -> bool:
        """Whether anything added is not yet visible."""
        return bool(self._open or self._entries or self._sealed)

    def add(self, item: Item) -> None:
        """Write a message. Its offset is `end`, or more."""
        if not self._open:
            self._touch()
            self.journal.hurry()
        self._open.append(item)
        self.end = item.offset + 1
        self.journal.size += self.journal.packer.weight(item.envelope)

    def add_alone(self, item: Item) -> None:
        """As `add`, in an entry of its own, which can be dropped without its neighbours."""
        self._pack_open()
        self.add(item)
        self._pack_open()

    def append(self, entry: Entry) -> None:
        """Write a batch as it is. Its base is `end`."""
        self._pack_open()
        self._entries.append(entry)
        self.end = entry.end
        self.journal.size += len(entry.data)
        self._touch()
        self.journal.hurry()

    def trim(self, start: int) -> None:
        """Delete everything below an offset."""
        if start > self.start:
            self.start = start
            self._edit(Trim(self.id, start))

    def drop(self, start: int, stop: int) -> None:
        """Delete the entries that lie wholly in a range."""
        self._forget_tail(stop)
        self._edit(Drop(self.id, start, stop))

    def replace(self, entry: Entry) -> None:
        self._forget_tail(entry.end)
        self._edit(Replace(self.id, entry))

    def delete(self) -> None:
        self.deleted = True
        self.on_high_watermark = None
        self._forget_tail(self.end)
        if self.stored:
            self.journal.change(DeleteLog(self.id))

    def unwritten(self) -> list[Item]:
        """The messages added at or past `high_watermark`."""
        return self._writing + self._open

    def cached(self, offset: int, max_bytes: int) -> list[Entry] | None:
        """Return what `read` would, or None if the entries are not cached."""
        if offset >= self.high_watermark:
            return []
        if self._cache is None or offset < self._tail_start:
            return None
        tail, low, high = self.tail, self._evicted, len(self.tail)
        while low < high:
            middle = (low + high) // 2
            if tail[middle].end <= offset:
                low = middle + 1
            else:
                high = middle
        found: list[Entry] = []
        for index in range(low, len(tail)):
            max_bytes -= len(tail[index].data)
            if found and max_bytes < 0:
                break
            found.append(tail[index])
        return found

    def is_cold(self, offset: int) -> bool:
        """Whether a read from the store at this offset needs the object store."""
        tier = self.journal.tier
        return tier is not None and tier.is_cold(self.id, offset)

    def is_paced(self, offset: int) -> bool:
        """Whether reads at this offset are cold, and are being slowed for publishers."""
        tier = self.journal.tier
        return tier is not None and tier.pacing and tier.is_cold(self.id, offset)

    def ready(self, offset: int, wake: Callable[[], None]) -> bool:
        """Whether `fetch` would not wait for the object store. If it would, `wake` says when to
        ask again. Readers ask before they take a turn that others need."""
        tier = self.journal.tier
        if tier is None or (self._cache is not None and offset >= self._tail_start):
            return True
        return tier.ready(self.id, offset, wake)

    def fault(self, offset: int) -> Unavailable | None:
        """Why an offset is not `ready`, if there is more to it than a short wait."""
        tier = self.journal.tier
        cause = None if tier is None else tier.fault(self.id, offset)
        return None if cause is None else ColdReadFailed(cause)

    def read(
        self,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry], int], None],
        failed: Failed | None = None,
    ) -> None:
        """Fetch visible entries from the one that holds or follows an offset, in a later turn.

        `done` also gets the offset to go on from. The first entry comes whatever its size.
        A cold read that fails is given to `failed`, or without that is tried until it succeeds.
        """
        if self.is_cold(offset):
            self._read(offset, max_bytes, done, failed, False)
        else:
            self.journal.reads.acquire(partial(self._read, offset, max_bytes, done, failed, True))

    def fetch(
        self,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry], int], None],
        failed: Failed | None = None,
    ) -> None:
        """As `read`, from the cache where that has the entries."""
        entries = self.cached(offset, max_bytes)
        if entries is None:
            self.read(offset, max_bytes, done, failed)
        else:
            end = entries[-1].end if entries else max(offset, self.high_watermark)
            self.journal.soon(lambda: done(entries, end))

    def find(
        self,
        seek: Seek,
        value: int,
        start: int,
        done: Callable[[int], None],
        failed: Failed | None = None,
    ) -> None:
        """As `ShardStore.find`: the base of the entry sought, or -1. It fails as `read` does."""
        if not self.journal.closed:
            again = partial(self.find, seek, value, start, done)
            answered = partial(_answered, self.journal, done, failed, again)
            self.journal.store.find(self.id, seek, value, start, answered)

    def evict(self, entry: Entry) -> None:
        if self._evicted < len(self.tail) and self.tail[self._evicted] is entry:
            self._forget_tail(entry.end)

    def _read(
        self,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry], int], None],
        failed: Failed | None,
        acquired: bool,
    ) -> None:
        journal = self.journal
        if not journal.closed:
            show = partial(_show, done, offset, self.high_watermark)
            again = partial(self.read, offset, max_bytes, done)
            answered: Callable[[list[Entry] | StoreError], None]
            answered = partial(_answered, journal, show, failed, again)
            if acquired:
                answered = journal.reads.releasing(answered)
            journal.store.read(self.id, offset, max_bytes, answered)

    def _forget_tail(self, stop: int) -> None:
        self._tail_start = max(self._tail_start, stop)
        tail = self.tail
        while self._evicted < len(tail) and tail[self._evicted].base < stop:
            self._tail_start = max(self._tail_start, tail[self._evicted].end)
            tail[self._evicted] = _EVICTED
            self._evicted += 1
        if self._evicted * 2 > len(tail):
            del tail[: self._evicted]
            self._evicted = 0

    def _edit(self, change: Change) -> None:
        self._edits.append(change)
        self._touch()

    def _touch(self) -> None:
        if not self._dirty:
            self._dirty = True
            self.journal.before_commit(self._write)

    def _pack_open(self) -> None:
        if self._open:
            self._entries += self.journal.packer.pack(self._open)
            if self._cache is None:
                self._writing += self._open
            self._open = []

    def _write(self) -> None:
        self._dirty = False
        if self.deleted:
            return
        self.stored = True
        self._pack_open()
        if self._entries:
            if not self._sealed:
                self.journal.on_commit(self._reveal)
            for entry in self._entries:
                self.journal.change(Append(self.id, entry))
            self._sealed += self._entries
            self._entries = []
        for change in self._edits:
            self.journal.change(change)
        self._edits.clear()

    def _reveal(self) -> None:
        entries, self._sealed = self._sealed, []
        self._writing = []
        if self.deleted:
            return
        self.high_watermark = entries[-1].end
        if self._cache is not None:
            for entry in entries:
                self._cache.keep(self, entry)
        if self.on_high_watermark is not None:
            self.on_high_watermark()


def _answered(
    journal: Journal,
    done: Callable[[T], None],
    failed: Failed | None,
    again: Callable[[], None],
    result: T | StoreError,
) -> None:
    """Only an error of the store itself fails the shard."""
    if not isinstance(result, RemoteError):
        journal.checked(done)(result)
    elif failed is None:
        journal.clock.after(RETRY_MS, again)
    elif not journal.closed:
        failed(ColdReadFailed(result))


def _show(
    done: Callable[[list[Entry], int], None], offset: int, high_watermark: int, entries: list[Entry]
) -> None:
    shown = [entry for entry in entries if entry.base < high_watermark]
    done(shown, shown[-1].end if shown else max(offset, high_watermark))


_EVICTED: Final = Entry(0, 0, 0, 0, 0, 0, -1, b"")
