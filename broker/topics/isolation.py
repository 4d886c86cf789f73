"""Tracks a partition's open and aborted transactions, for `read_committed` consumers."""

from array import array
from bisect import bisect_left
from typing import Final

import msgspec

from broker.messages import codecs
from broker.shard import CONTROL, TRANSACTIONAL, Log, keys
from broker.store import Entry
from broker.topics.producers import NO_OFFSET

KEY: Final = "aborted"


class Marker(msgspec.Struct, frozen=True, array_like=True):
    """The entry that ends a producer's transaction in a partition. It takes one offset."""

    epoch: int
    committed: bool

    def entry(self, offset: int, producer: int, now: int) -> Entry:
        flags = TRANSACTIONAL | CONTROL
        return Entry(offset, 1, codecs.MARKER, flags, now, -1, producer, keys.pack(self))


class _Aborts:
    """One producer's aborted transactions, in order: each one's first offset, and its marker's."""

    def __init__(self) -> None:
        self.starts = array("q")
        self.markers = array("q")


class Isolation:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._open: dict[int, int] = {}  # first offsets, by producer
        # A transaction holds readers back until its marker is on disk: (marker, first offset).
        self._ending: list[tuple[int, int]] = []
        self._aborts: dict[int, _Aborts] = {}
        self.marked = log.end  # there is no marker from this offset on

    def restore(self, marker: int, record: bytes) -> None:
        producer, start = keys.unpack(record, tuple[int, int])
        self._index(producer, start, marker)

    def mirror(self, stable: int, producer: int, marked: int) -> None:
        """Take the state of a partition on another shard, once the log has its high watermark."""
        self._open = {producer: stable} if stable < self._log.high_watermark else {}
        self.marked = marked

    def last_stable_offset(self) -> int:
        """The last stable offset: all below it is on disk, and committed or aborted."""
        visible = self._log.high_watermark
        if not self._open and not self._ending:
            return visible
        self._settle()
        first = min([visible, *self._open.values(), *(start for _, start in self._ending)])
        return max(first, self._log.start)

    def oldest_open(self) -> tuple[int, int] | None:
        """The producer and first offset of the open transaction at the last stable offset."""
        return min(self._open.items(), key=lambda pair: pair[1], default=None)

    def begin(self, producer: int, offset: int) -> None:
        """Note a transactional batch. The first of its transaction is the one that counts."""
        self._open.setdefault(producer, offset)

    def end(self, producer: int, marker: int, committed: bool) -> None:
        self.marked = marker + 1
        start = self._open.pop(producer, None)
        if start is None:
            return
        self._settle()
        self._ending.append((marker, start))
        if not committed:
            self._index(producer, start, marker)
            self._log.journal.put(keys.key(KEY, self._log.id, marker), keys.pack((producer, start)))

    def aborted_from(self, entry: Entry) -> int:
        """The first offset of the aborted transaction that an entry is part of, or `NO_OFFSET`."""
        aborts = self._aborts.get(entry.producer)
        if aborts is not None:
            at = bisect_left(aborts.markers, entry.base)
            if at < len(aborts.starts) and aborts.starts[at] <= entry.base:
                return aborts.starts[at]
        return NO_OFFSET

    def forget(self, stop: int) -> None:
        """Forget the aborts whose markers were below an offset, and are gone with their records."""
        forgot = False
        for producer, aborts in list(self._aborts.items()):
            count = bisect_left(aborts.markers, stop)
            forgot = forgot or count > 0
            del aborts.starts[:count], aborts.markers[:count]
            if not aborts.markers:
                del self._aborts[producer]
        if forgot:
            log = self._log
            log.journal.erase((keys.key(KEY, log.id), keys.key(KEY, log.id, stop)))

    def _settle(self) -> None:
        while self._ending and self._ending[0][0] < self._log.high_watermark:
            del self._ending[0]

    def _index(self, producer: int, start: int, marker: int) -> None:
        aborts = self._aborts.setdefault(producer, _Aborts())
        aborts.starts.append(start)
        aborts.markers.append(marker)
