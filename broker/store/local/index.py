"""The state of every shard: the last checkpoint, with the frames written since applied to it."""

import threading

from broker.store.interface import StoreError
from broker.store.local.blocks import Batch, Blocks
from broker.store.local.checkpoint import Checkpoint, KeyPage, LogRecord, ShardRecord
from broker.store.local.frames import Frame
from broker.store.local.geometry import Geometry
from broker.store.local.key_index import KeyIndex
from broker.store.local.log_index import LogIndex
from broker.store.local.rows import PLACE
from broker.store.local.steps import (
    AppendStep,
    DropStep,
    EraseStep,
    PutStep,
    ReplaceStep,
    Step,
    TrimStep,
)


class ShardIndex:
    def __init__(self, blocks: Blocks, geometry: Geometry, record: ShardRecord) -> None:
        self._blocks = blocks
        self._page_rows = geometry.page_rows
        self.keys = KeyIndex(blocks, geometry, record.keys)
        self.logs = {
            log: LogIndex(blocks, self._page_rows, stored) for log, stored in record.logs.items()
        }
        # Changes only by whole commits, so the core can read it without the lock.
        self.sizes = {log: index.size for log, index in self.logs.items()}

    def end(self, log: int) -> int:
        index = self.logs.get(log)
        return index.end if index else 0

    def apply(self, steps: list[Step], segment: int, position: int) -> None:
        """Apply a commit whose data starts at `position`."""
        sizes: dict[int, int] = {}
        for step in steps:
            if isinstance(step, PutStep):
                self.keys.put(step.key, step.value)
                continue
            if isinstance(step, EraseStep):
                self.keys.erase(step.start, step.stop)
                continue
            log = self.logs.get(step.log)
            if log is None:
                if not isinstance(step, (AppendStep, TrimStep)):
                    continue
                log = LogIndex(self._blocks, self._page_rows, LogRecord(0, 0, []))
                self.logs[step.log] = log
            if isinstance(step, AppendStep):
                log.append(step.head + PLACE.pack(segment, position + step.at, step.share))
            elif isinstance(step, TrimStep):
                log.trim(step.start)
            elif isinstance(step, DropStep):
                log.drop(step.start, step.stop)
            elif isinstance(step, ReplaceStep):
                log.replace(step.head + PLACE.pack(segment, position + step.at, step.share))
            else:
                log.trim(log.end)
                del self.logs[step.log]
                self.sizes.pop(step.log, None)
                sizes.pop(step.log, None)
                continue
            sizes[step.log] = log.size
        self.sizes.update(sizes)

    def freeze(self) -> ShardRecord:
        logs = {log: index.freeze() for log, index in self.logs.items()}
        return ShardRecord(logs, self.keys.freeze())


class Index:
    """Every thread uses it inside `with index:`. The core's thread does so only while loading."""

    def __init__(self, blocks: Blocks, geometry: Geometry, checkpoint: Checkpoint) -> None:
        self.blocks = blocks
        self.mark = checkpoint.mark
        self.segment = checkpoint.segment
        self.position = checkpoint.position
        self.shards = {
            name: ShardIndex(blocks, geometry, record) for name, record in checkpoint.shards.items()
        }
        self.broken: StoreError | None = None  # set if a frame could be applied only in part
        self._geometry = geometry
        self._lock = threading.Lock()
        self._data_since = 0
        self._steps_since = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        if self.broken:
            self._lock.release()
            raise self.broken.with_traceback(None)

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def checkpoint_due(self) -> bool:
        """Whether replay would take long, or what waits for a checkpoint holds much memory."""
        geometry = self._geometry
        return (
            self._steps_since >= geometry.replay
            or self._data_since >= 2 * geometry.segment
            or self.blocks.churn >= 3 * geometry.round_bytes
        )

    @property
    def checkpoint_overdue(self) -> bool:
        """Whether commits have outrun checkpoints by so much that they should wait for one."""
        return self._steps_since >= self._geometry.backlog and self.broken is None

    def shard(self, name: str) -> ShardIndex:
        if name not in self.shards:
            empty = ShardRecord({}, [KeyPage(b"")])
            self.shards[name] = ShardIndex(self.blocks, self._geometry, empty)
        return self.shards[name]

    def log(self, shard: str, log: int) -> LogIndex | None:
        return self.shards[shard].logs.get(log)

    def apply(self, frame: Frame) -> None:
        self._steps_since += frame.end - frame.position
        for commit, position in frame.placed():
            self.shard(commit.shard).apply(commit.steps, frame.segment, position)
            self._steps_since -= commit.length
            self._data_since += commit.length
        self.segment, self.position = frame.segment, frame.end

    def freeze(self) -> tuple[Checkpoint, Batch]:
        """The present state, and what saving it takes. Reads nothing from the disk."""
        shards = {name: shard.freeze() for name, shard in self.shards.items()}
        self._data_since = self._steps_since = 0
        checkpoint = Checkpoint(
            self.mark, self.segment, self.position, self.blocks.next_number, shards
        )
        return checkpoint, self.blocks.batch()
