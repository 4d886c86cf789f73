"""The read thread. It also removes segments, so that none goes from under a read."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Final, TypeVar

from broker.store.changes import Entry
from broker.store.interface import BULK_BYTES, Pairs, Seek, StoreError
from broker.store.local.damage import DamageError, failure
from broker.store.local.directory import ROOT, SEGMENTS
from broker.store.local.host import Job, Mode
from broker.store.local.index import Index
from broker.store.local.rows import Row
from broker.store.local.segment_reader import SegmentReader, extents
from broker.store.local.segments import Segments

logger = logging.getLogger(__name__)

T = TypeVar("T")

# One read stops at these, whatever its byte limit, so that other reads get their turn.
MOST_ENTRIES: Final = 4096
MOST_EXTENTS: Final = 32


class Reader:
    def __init__(self, index: Index, segments: Segments, post: Callable[[Job], object]) -> None:
        self._index = index
        self._segments = segments
        self._host = segments.host
        self._post = post
        self._files = SegmentReader(segments)
        self._bulk_files = SegmentReader(segments, Mode.READ_ONCE)
        self._worker = self._host.worker("reader")

    def submit(self, work: Callable[[], T], done: Callable[[T | StoreError], None]) -> None:
        def run() -> None:
            result: T | StoreError
            try:
                result = work()
            except Exception as error:  # Whatever went wrong, the read must be answered.
                result = failure("read", self._host.path(ROOT), error)
            self._post(partial(done, result))

        self._worker.submit(run)

    def remove(self, segments: set[int]) -> None:
        """Remove segments that a durable checkpoint has no need of, after the reads under way."""
        self._worker.submit(partial(self._remove, segments))

    def close(self) -> None:
        self._worker.stop()
        self._close_files()

    def entries(self, shard: str, log: int, offset: int, max_bytes: int) -> list[Entry]:
        """Damage fails the read that starts at it; an earlier read ends before it."""
        entries: list[Entry] = []
        files = self._bulk_files if max_bytes >= BULK_BYTES else self._files
        for extent in islice(extents(self._rows(shard, log, offset, max_bytes)), MOST_EXTENTS):
            for row, data in files.read(extent):
                if isinstance(data, DamageError):
                    if entries:
                        return entries
                    raise data
                entries.append(row.entry(data))
        return entries

    def find(self, shard: str, log: int, seek: Seek, value: int, start: int) -> int:
        with self._index:
            found = self._index.log(shard, log)
            return found.find(seek, value, start) if found else -1

    def keys(self, shard: str, start: bytes, stop: bytes, limit: int) -> Pairs:
        with self._index:
            return self._index.shards[shard].keys.between(start, stop, limit)

    def _rows(self, shard: str, log: int, offset: int, max_bytes: int) -> list[Row]:
        with self._index:
            found = self._index.log(shard, log)
            blocks = found.blocks(offset, max_bytes, MOST_ENTRIES) if found else []
        self._index.blocks.prefetch(blocks)
        rows: list[Row] = []
        with self._index:
            found = self._index.log(shard, log)
            try:
                for row in islice(found.rows(offset) if found else (), MOST_ENTRIES):
                    max_bytes -= row.length
                    if rows and max_bytes < 0:
                        break
                    rows.append(row)
            except DamageError:
                if not rows:
                    raise
        return rows

    def _close_files(self) -> None:
        self._files.close()
        self._bulk_files.close()

    def _remove(self, segments: set[int]) -> None:
        removed = False
        try:
            # If a backup has the lock, the checkpointer will ask again.
            if held := self._host.lock(SEGMENTS):
                with closing(held):
                    self._close_files()
                    for segment in sorted(segments):
                        self._segments.remove(segment)
                removed = True
        except OSError as error:
            logger.error("%s", failure("remove files from", self._host.path(SEGMENTS), error))
        self._segments.kept = not removed
