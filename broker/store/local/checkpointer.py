"""The background thread: checkpoints, and what follows each (removing, merging, cleaning)."""

import logging
from collections.abc import Callable
from contextlib import suppress

from broker.store.interface import StoreError
from broker.store.local import watermark
from broker.store.local.checkpoint import Checkpoint
from broker.store.local.cleaner import Cleaner
from broker.store.local.damage import failure
from broker.store.local.directory import ROOT
from broker.store.local.disk_space import DiskSpace
from broker.store.local.geometry import Geometry
from broker.store.local.host import TICK_MS
from broker.store.local.index import Index
from broker.store.local.merging import merge_blocks
from broker.store.local.segments import Segments
from broker.store.local.writer import Writer

logger = logging.getLogger("broker.store.local.keeper")  # as released: operators may filter on it


class Checkpointer:
    def __init__(
        self,
        index: Index,
        segments: Segments,
        disk: DiskSpace,
        geometry: Geometry,
        interval_ms: int,
        remove: Callable[[set[int]], None],
        writer: Writer,
    ) -> None:
        self._index = index
        self._segments = segments
        self._disk = disk
        self._geometry = geometry
        self._interval_ms = interval_ms
        self._remove = remove
        self._writer = writer
        self._cleaner = Cleaner(index, segments, geometry)
        self._dead: set[int] = set()
        self._saved: tuple[int, int] | None = None  # the last checkpoint's place, while current
        self._waited_ms = 0
        self._asked = False
        self._closing = False
        self._last_error = ""
        self._watermark = watermark.NOWHERE
        self._write_watermark()
        self._worker = segments.host.worker("checkpointer", self._tick)

    def ask(self) -> None:
        """Ask for a checkpoint soon, from any thread."""
        if not self._asked and not self._disk.stalled:
            self._asked = True
            self._worker.submit(self._run_round)

    def close(self) -> None:
        """Take a last checkpoint, so that the next start has nothing to replay."""
        self._closing = True
        self._worker.stop()
        if self._behind():
            self._guarded(self._checkpoint)

    def _behind(self) -> bool:
        return self._saved != (self._index.segment, self._index.position)

    def _write_watermark(self) -> None:
        with suppress(OSError, StoreError):
            with self._index:
                place = watermark.LogPosition(self._index.segment, self._index.position)
            if place != self._watermark:
                watermark.write(self._segments, place)
                self._watermark = place

    def _tick(self) -> None:
        self._waited_ms += TICK_MS
        self._write_watermark()
        with suppress(OSError):
            self._disk.measure()
        self._disk.keep_reserve()
        self._segments.host.trim_memory()
        low = self._disk.usage().low
        if low:
            self._writer.roll()
        if self._behind() and (low or self._waited_ms >= self._interval_ms):
            self._run_round()
        elif self._segments.kept:
            self._remove(set(self._dead))

    def _run_round(self) -> None:
        if not self._closing:
            self._guarded(self._checkpoint_and_clean)
            self._writer.resume()

    def _checkpoint_and_clean(self) -> None:
        checkpoint, live = self._checkpoint()
        # Whatever these two change in the index is owed a checkpoint, even if they then fail.
        self._saved = None
        moved = self._cleaner.clean(checkpoint, live, self._disk.usage().low)
        merge_blocks(self._index, checkpoint, self._geometry)
        if not moved:
            self._saved = checkpoint.segment, checkpoint.position
        if moved or self._index.checkpoint_due:
            self.ask()

    def _checkpoint(self) -> tuple[Checkpoint, dict[int, int]]:
        self._waited_ms = 0
        with self._index:
            checkpoint, batch = self._index.freeze()
            self._asked = False
        self._writer.resume()
        try:
            self._index.blocks.save(batch, checkpoint.copies())
        except OSError:
            self._disk.stalled = True
            self._saved = None
            raise
        self._disk.stalled = False
        self._saved = checkpoint.segment, checkpoint.position
        live = checkpoint.live()
        self._dead = {s for s in self._segments.sizes() if s not in live and checkpoint.is_past(s)}
        if self._dead:
            self._cleaner.abandon(self._dead)
            self._remove(set(self._dead))
        return checkpoint, live

    def _guarded(self, work: Callable[[], object]) -> None:
        """A failure is logged once, however often the work is tried again."""
        try:
            work()
        except (OSError, StoreError) as error:
            self._disk.failed(error)
            message = str(failure("checkpoint or clean", self._segments.host.path(ROOT), error))
            if message != self._last_error:
                logger.error("%s", message)
            self._last_error = message
        else:
            self._last_error = ""
