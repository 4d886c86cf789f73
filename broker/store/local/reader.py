"""The read thread. It also removes segments, so that none goes from under a read."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from heapq import merge
from itertools import islice
from typing import Any, Final, NamedTuple, TypeVar

from broker.store.changes import Entry, EntryView
from broker.store.interface import BULK_BYTES, Pairs, Seek, StoreError
from broker.store.local.damage import DamageError, failure
from broker.store.local.directory import ROOT, SEGMENTS
from broker.store.local.host import Job, Mode
from broker.store.local.index import Index
from broker.store.local.rows import Row, unpack
from broker.store.local.segment_reader import SegmentReader, extents
from broker.store.local.segments import Segments

logger = logging.getLogger(__name__)

T = TypeVar("T")
Page = list[Entry | EntryView]

# One read stops at these, whatever its byte limit, so that other reads get their turn.
MOST_ENTRIES: Final = 4096
MOST_EXTENTS: Final = 32
MOST_TOGETHER: Final = 16  # bulk reads that share one pass over the disk
MOST_TURNS: Final = 4  # that pass takes up to this many times `MOST_EXTENTS`


class Read(NamedTuple):
    """The arguments of a `ShardStore.read`, or with `stop` those of a `Viewable.view`."""

    shard: str
    log: int
    offset: int
    max_bytes: int
    done: Callable[[Any], None]
    stop: int | None = None
    enough: int = 0


class Reader:
    def __init__(self, index: Index, segments: Segments, post: Callable[[Job], object]) -> None:
        self._index = index
        self._segments = segments
        self._host = segments.host
        self._post = post
        self._files = SegmentReader(segments)
        self._bulk_files = SegmentReader(segments, Mode.READ_ONCE)
        self._bulk_reads: deque[Read] = deque()
        self._views: deque[Read] = deque()
        self._small_reads: deque[Job] = deque()
        self._worker = self._host.worker("reader")

    def submit(self, work: Callable[[], T], done: Callable[[T | StoreError], None]) -> None:
        """Make a small read. It waits for no more than one extent of a bulk read under way."""

        def run() -> None:
            self._post(partial(done, self._attempt(work)))

        self._small_reads.append(run)
        self._worker.submit(self._make_small_reads)

    def read(self, read: Read) -> None:
        """Bulk reads that wait at once are made together, since logs lie side by side on disk."""
        if read.max_bytes < BULK_BYTES:
            self.submit(partial(self._entries, read), read.done)
        else:
            self._bulk_reads.append(read)
            self._worker.submit(partial(self._read_together, self._bulk_reads))

    def view(self, read: Read) -> None:
        self._views.append(read)
        self._worker.submit(partial(self._read_together, self._views))

    def remove(self, segments: set[int]) -> None:
        """Remove segments that a durable checkpoint has no need of, after the reads under way."""
        self._worker.submit(partial(self._remove, segments))

    def close(self) -> None:
        self._worker.stop()
        self._close_files()

    def find(self, shard: str, log: int, seek: Seek, value: int, start: int) -> int:
        with self._index:
            found = self._index.log(shard, log)
            return found.find(seek, value, start) if found else -1

    def keys(self, shard: str, start: bytes, stop: bytes, limit: int) -> Pairs:
        with self._index:
            return self._index.shards[shard].keys.between(start, stop, limit)

    def _attempt(self, work: Callable[[], T]) -> T | StoreError:
        try:
            return work()
        except Exception as error:  # Whatever went wrong, the read must be answered.
            # Its traceback would keep the pass's buffers until the next garbage collection.
            return failure("read", self._host.path(ROOT), error).with_traceback(None)

    def _make_small_reads(self) -> None:
        for _ in range(len(self._small_reads)):
            self._small_reads.popleft()()

    def _read_together(self, waiting: deque[Read]) -> None:
        """A read that the shared pass leaves empty is made alone, so it gets no other's error."""
        reads = [waiting.popleft() for _ in range(min(len(waiting), MOST_TOGETHER))]
        pages: list[Page] = [[] for _ in reads]
        if len(reads) > 1:
            self._attempt(partial(self._fill, reads, pages))
        for read, page in zip(reads, pages, strict=True):
            self._post(partial(read.done, page or self._attempt(partial(self._entries, read))))

    def _entries(self, read: Read) -> Page:
        """Damage fails the read that starts at it; an earlier read ends before it."""
        page: Page = []
        try:
            self._fill([read], [page])
        except DamageError as error:
            if not page:
                raise
            error.__traceback__ = None
        return page

    def _fill(self, reads: list[Read], pages: list[Page]) -> None:
        """Add each read's entries to its page, going through the disk in order."""
        owners: deque[int] = deque()  # for each row that is yet to be read, the number of its read
        rows = islice(self._merged(reads, owners), MOST_ENTRIES)
        most = min(len(reads), MOST_TURNS) * MOST_EXTENTS
        planned = islice(extents(rows, thrifty=len(reads) > 1), most)
        if reads[0].stop is None:
            found: Iterator[Entry | EntryView] = self._copied(planned, reads[0].max_bytes)
        else:
            found = self._viewed(list(planned))
        for entry in found:
            pages[owners.popleft()].append(entry)

    def _copied(self, planned: Iterator[list[Row]], max_bytes: int) -> Iterator[Entry]:
        bulk = max_bytes >= BULK_BYTES
        files = self._bulk_files if bulk else self._files
        for extent in planned:
            if bulk:
                self._make_small_reads()
            for row, data in files.read(extent):
                if isinstance(data, DamageError):
                    raise data
                yield row.entry(data)

    def _viewed(self, planned: list[list[Row]]) -> Iterator[EntryView]:
        """The reads come first, as code that runs after each one finds the CPU's caches cold."""
        fetched = []
        for extent in planned:
            self._make_small_reads()
            fetched.append(self._bulk_files.view(extent))
        for checked in fetched:
            self._make_small_reads()
            for row, data in checked:
                if isinstance(data, DamageError):
                    raise data
                yield row.view(data)

    def _merged(self, reads: list[Read], owners: deque[int]) -> Iterator[Row]:
        for _, _, number, row in merge(*[self._rows(at, read) for at, read in enumerate(reads)]):
            owners.append(number)
            yield row

    def _rows(self, number: int, read: Read) -> Iterator[tuple[int, int, int, Row]]:
        """A read's rows, each after its place on the disk and the number of the read."""
        size, max_bytes, stop, first = 0, read.max_bytes, read.stop, True
        for row in unpack(self._packed_rows(read)):
            if stop is not None and (row.base >= stop or size >= read.enough):
                return
            size += row.length
            if size > max_bytes and not first:
                return
            first = False
            yield row.segment, row.position, number, row

    def _packed_rows(self, read: Read) -> bytes:
        """At least a read's rows. Commits wait for the index, so it is held only to copy them."""
        wanted = read.offset, read.max_bytes, MOST_ENTRIES
        with self._index:
            found = self._index.log(read.shard, read.log)
            blocks = found.blocks(*wanted) if found else []
        self._index.blocks.prefetch(blocks)
        copies: list[bytes] = []
        with self._index:
            found = self._index.log(read.shard, read.log)
            try:
                copies.extend(found.packed_rows(*wanted) if found else ())
            except DamageError:
                if not copies:
                    raise
        return b"".join(copies)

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
