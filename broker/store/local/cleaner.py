"""Empties mostly dead segments by copying their live entries to cold ones.

A move is recorded by the next checkpoint and by nothing else. Until then the original stays, so a
crash only loses the copy.
"""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from typing import Final, NamedTuple

from broker.settings import MB
from broker.store.local.checkpoint import Checkpoint, RowPage
from broker.store.local.damage import DamageError
from broker.store.local.geometry import Geometry
from broker.store.local.host import Mode
from broker.store.local.index import Index
from broker.store.local.rows import PLACE, Row, share_of
from broker.store.local.segment_reader import SegmentReader
from broker.store.local.segments import COLD, SEGMENT_HEADER, Segments

logger = logging.getLogger(__name__)

# Cleaning goes on while the segments take more than this many times their live bytes...
TOLERATED_GROWTH: Final = 1.5
# ...and copies only from those that are less full than this.
FULLEST_VICTIM: Final = 0.6
# One write of copies bounds the memory held, and the time for which the index is locked.
WRITE_BYTES: Final = 4 * MB
WRITE_ENTRIES: Final = 1000


class Survivor(NamedTuple):
    shard: str
    log: int
    row: Row


class Copy(NamedTuple):
    data: bytes
    survivors: list[Survivor]


class Cleaner:
    """Used only on the thread that takes checkpoints."""

    def __init__(self, index: Index, segments: Segments, geometry: Geometry) -> None:
        self._index = index
        self._segments = segments
        self._geometry = geometry
        self._cold = max([COLD, *segments.sizes()])
        self._cold_end = 0  # where the newest cold segment goes on; 0 to start another
        self._damaged: set[int] = set()

    def abandon(self, dead: set[int]) -> None:
        """Add no more copies to segments that are going to be removed."""
        if self._cold in dead:
            self._cold_end = 0

    def clean(self, checkpoint: Checkpoint, live: dict[int, int], urgent: bool) -> bool:
        """Do one bounded round, and say whether it moved anything."""
        victims = self._victims(checkpoint, live, urgent)
        if not victims:
            return False
        self.abandon(victims)
        survivors = sorted(
            self._survivors(checkpoint, victims), key=lambda s: (s.row.segment, s.row.position)
        )
        moved = False
        for batch in self._batches(survivors):
            self._move(batch)
            moved = True
        return moved

    def _victims(self, checkpoint: Checkpoint, live: dict[int, int], urgent: bool) -> set[int]:
        sizes = {s: size - SEGMENT_HEADER for s, size in self._segments.sizes().items()}
        closed = [s for s in live if sizes.get(s, 0) > 0 and checkpoint.is_past(s)]
        excess = sum(sizes[s] - TOLERATED_GROWTH * live[s] for s in closed)
        # A backlog that is being read leaves one segment partly dead, and soon all of it.
        if excess <= (0 if urgent else self._geometry.segment):
            return set()
        victims: set[int] = set()
        budget = self._geometry.segment
        for segment in sorted(closed, key=lambda s: live[s] / sizes[s]):
            if budget <= 0 or live[segment] >= FULLEST_VICTIM * sizes[segment]:
                break
            if segment not in self._damaged:
                victims.add(segment)
                budget -= live[segment]
        return victims

    def _survivors(self, checkpoint: Checkpoint, victims: set[int]) -> Iterator[Survivor]:
        pages = list(self._pages_using(checkpoint, victims))
        self._index.blocks.prefetch([page.block for _, _, page in pages])
        for shard, log, page in pages:
            rows = self._rows_now(shard, log, page)
            yield from (Survivor(shard, log, row) for row in rows if row.segment in victims)

    def _pages_using(
        self, checkpoint: Checkpoint, victims: set[int]
    ) -> Iterator[tuple[str, int, RowPage]]:
        budget = self._geometry.round_bytes
        for shard, log, record in checkpoint.logs():
            for page in record.pages:
                if any(segment in victims for segment, _ in page.shares()):
                    yield shard, log, page
                    budget -= page.block.length
                    if budget <= 0:
                        return

    def _rows_now(self, shard: str, log: int, page: RowPage) -> list[Row]:
        with self._index:
            found = self._index.log(shard, log)
            rows = found.rows(page.first) if found else iter(())
            return list(takewhile(lambda row: row.base < page.end, rows))

    def _batches(self, survivors: list[Survivor]) -> Iterator[list[Copy]]:
        """The survivors with their data, a write's worth at a time."""
        batch: list[Copy] = []
        size = 0
        limit = min(WRITE_BYTES, self._geometry.segment)
        with closing(SegmentReader(self._segments)) as reader:
            found = reader.read_all(survivor.row for survivor in survivors)
            for survivor, (_, data) in zip(survivors, found, strict=True):
                if isinstance(data, DamageError):
                    logger.error("%s", data)
                    self._damaged.add(survivor.row.segment)
                elif batch and data is batch[-1].data:
                    batch[-1].survivors.append(survivor)
                else:
                    if size >= limit or len(batch) >= WRITE_ENTRIES:
                        yield batch
                        batch, size = [], 0
                    batch.append(Copy(data, [survivor]))
                    size += len(data)
        if batch:
            yield batch

    def _move(self, batch: list[Copy]) -> None:
        position = self._write(b"".join(copy.data for copy in batch))
        with self._index:
            for data, survivors in batch:
                place = PLACE.pack(self._cold, position, share_of(len(data), len(survivors)))
                position += len(data)
                for shard, log, row in survivors:
                    if found := self._index.log(shard, log):
                        found.move(row, place)

    def _write(self, data: bytes) -> int:
        """Durably add to the newest cold segment, and say where."""
        position, self._cold_end = self._cold_end, 0  # A failure closes the segment.
        if not position or position >= self._geometry.segment:
            self._cold += 1
            self._segments.create(self._cold, 0)
            position = SEGMENT_HEADER
        self._segments.resize(self._cold, position + len(data))
        with closing(self._segments.open(self._cold, Mode.SYNCHRONOUS)) as file:
            file.write(position, data)
        self._cold_end = position + len(data)
        return position
