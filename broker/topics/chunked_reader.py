"""Reads a partition in chunks that one turn of the loop can decode.

A page is bounded in bytes, and can still hold a quarter of a million records.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

from broker.settings import SECOND
from broker.shard import PAGE_BYTES
from broker.shard.log import Failed
from broker.store import Entry
from broker.time import TURN_RECORDS, TimerHandle
from broker.topics.layouts import LAYOUTS
from broker.topics.partition import Partition

# The rest of a page may be megabytes that no cache counts, so only a busy reader keeps it.
KEEP_MS: Final = SECOND
# Once a namespace's readers keep this part of the memory budget, others read their pages again.
KEPT_SHARE: Final = 8

Done = Callable[[list[Entry], int], None]
# Yields entries with the offset to read next, or None for a chunk that was skipped.
Chunks = Iterator[tuple[list[Entry], int] | None]


class ChunkedReader:
    """Reads for one consumer. A fetch that follows on from the last one reuses its page."""

    def __init__(self, partition: Partition) -> None:
        self._log = partition.log
        self._shard = partition.topic.shard
        self._most_kept = self._shard.memory.limit // KEPT_SHARE
        self._kept_bytes = 0
        self._rest: Chunks | None = None
        self._rest_start = self._rest_end = 0
        self._timer: TimerHandle | None = None

    def fetch(self, offset: int, done: Done, failed: Failed | None = None) -> None:
        """As `Log.fetch`. A long batch comes as several, each with some of its records."""

        def fetched(entries: list[Entry], end: int) -> None:
            self._queue(_split(entries, offset, end), offset, end, done)

        rest = self._rest
        self._forget()
        if rest is not None and offset == self._rest_start:
            self._log.journal.soon(partial(self._queue, rest, offset, self._rest_end, done))
        else:
            self._log.fetch(offset, PAGE_BYTES, fetched, failed)

    def _queue(self, chunks: Chunks, offset: int, end: int, done: Done) -> None:
        self._shard.read_throttle.run(partial(self._deliver, chunks, offset, end, done))

    def _deliver(self, chunks: Chunks, offset: int, end: int, done: Done) -> None:
        chunk = next(chunks)
        if chunk is None:
            self._shard.read_throttle.count(TURN_RECORDS // 10)  # skipping is that much quicker
            self._queue(chunks, offset, end, done)
            return
        entries, onward = chunk
        self._shard.read_throttle.count(onward - offset)
        self._forget()
        if offset < onward < end and self._shard.kept_bytes < self._most_kept:
            size = sum([len(entry.data) for entry in entries])
            self._kept_bytes = size * (end - entries[0].base) // (onward - offset)
            self._shard.kept_bytes += self._kept_bytes
            self._rest, self._rest_start, self._rest_end = chunks, onward, end
            self._timer = self._log.journal.clock.after(KEEP_MS, self._forget)
        done(entries, onward)

    def _forget(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._shard.kept_bytes -= self._kept_bytes
        self._rest, self._timer, self._kept_bytes = None, None, 0


def _split(entries: list[Entry], start: int, end: int) -> Chunks:
    chunk: list[Entry] = []
    for entry in entries:
        long = entry.count > TURN_RECORDS
        for piece in LAYOUTS[entry.encoding].pieces(entry, TURN_RECORDS) if long else (entry,):
            if piece.end <= start:
                yield None
                continue
            if chunk and piece.end - start > TURN_RECORDS:
                start = chunk[-1].end
                yield chunk, start
                chunk = []
            chunk.append(piece)
    yield chunk, end
