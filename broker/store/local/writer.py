"""The commit thread: one synchronous write for all the commits that wait, then the index."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final, NamedTuple

from broker.settings import MB
from broker.store.changes import Change
from broker.store.interface import StoreError, overlap
from broker.store.local.commit_log import CommitLog
from broker.store.local.damage import failure
from broker.store.local.directory import INDEX_FILE, SEGMENTS
from broker.store.local.disk_space import DiskSpace
from broker.store.local.frames import Frame
from broker.store.local.geometry import Geometry
from broker.store.local.host import Host, Job
from broker.store.local.index import Index
from broker.store.local.segments import SEGMENT_HEADER
from broker.store.local.steps import Commit

# No commit joins a write that is this large already. Positions in a segment are 32 bits.
SHARED_WRITE: Final = 64 * MB
LARGEST_COMMIT: Final = 2048 * MB


class Waiting(NamedTuple):
    changes: list[Change]
    commit: Commit
    pieces: list[bytes]
    done: Callable[[StoreError | None], None]


class Writer:
    def __init__(
        self,
        host: Host,
        log: CommitLog,
        index: Index,
        disk: DiskSpace,
        geometry: Geometry,
        post: Callable[[Job], object],
        ask_checkpoint: Job,
    ) -> None:
        self._host = host
        self._log = log
        self._index = index
        self._disk = disk
        self._geometry = geometry
        self._post = post
        self._ask_checkpoint = ask_checkpoint
        self._waiting: deque[Waiting] = deque()
        self._worker = host.worker("writer")

    def commit(self, waiting: Waiting) -> None:
        self._waiting.append(waiting)
        self.resume()

    def resume(self) -> None:
        """Look at the commits that wait, which may have been waiting for a checkpoint."""
        if self._waiting:
            self._worker.submit(self._flush_unless_ahead)

    def drain(self) -> None:
        """Return once every commit so far is done."""
        self._worker.submit(self._flush_all)
        self._worker.drain()

    def close(self) -> None:
        self._worker.submit(self._flush_all)
        self._worker.stop()

    def roll(self) -> None:
        """Close the newest segment early: what is dead in it cannot be freed while it is open."""
        self._worker.submit(self._roll)

    def _flush_unless_ahead(self) -> None:
        """While checkpoints fail, publishers are refused, and the rest must go on to make room."""
        while self._waiting:
            if self._index.checkpoint_overdue and not self._disk.stalled:
                self._ask_checkpoint()
                return
            self._flush()

    def _flush_all(self) -> None:
        while self._waiting:
            self._flush()

    def _flush(self) -> None:
        group: list[Waiting] = []
        commits: list[Commit] = []
        pieces: list[bytes] = []
        length = 0
        while self._waiting and length < SHARED_WRITE:
            waiting = self._waiting.popleft()
            refusal = self._refusal(waiting)
            if refusal:
                self._post(partial(waiting.done, refusal))
                continue
            group.append(waiting)
            commits.append(waiting.commit)
            pieces += waiting.pieces
            length += waiting.commit.length
        if not group:
            return
        error = self._write(commits, pieces)
        if self._index.checkpoint_due:
            self._ask_checkpoint()
        # Last, so that the core's thread does not wake while this one still needs the GIL.
        for waiting in group:
            self._post(partial(waiting.done, error))

    def _refusal(self, waiting: Waiting) -> StoreError | None:
        length = waiting.commit.length
        if length > LARGEST_COMMIT:
            return StoreError(f"a commit of {length} bytes is over the limit of {LARGEST_COMMIT}")
        shard = self._index.shards[waiting.commit.shard]
        return self._index.broken or overlap(waiting.changes, shard.end)

    def _write(self, commits: list[Commit], pieces: list[bytes]) -> StoreError | None:
        try:
            frame = self._log.append(commits, pieces)
        except Exception as error:  # Whatever went wrong, the commits must be answered.
            self._disk.failed(error)
            return failure("write to", self._host.path(SEGMENTS), error)
        return self._apply(frame)

    def _apply(self, frame: Frame) -> StoreError | None:
        with self._index:
            try:
                self._index.apply(frame)
            except Exception as error:  # The index now holds part of a commit.
                self._index.broken = failure("update", self._host.path(INDEX_FILE), error)
        return self._index.broken

    def _roll(self) -> None:
        if self._log.end - SEGMENT_HEADER > self._geometry.segment // 64:
            with suppress(OSError, StoreError):
                self._log.roll()
                with self._index:
                    self._index.segment, self._index.position = self._log.segment, self._log.end
