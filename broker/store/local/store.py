"""Opens a data directory, and joins the threads that serve it."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from broker.store.interface import StoreError, Usage
from broker.store.local import directory as layout
from broker.store.local import recovery
from broker.store.local.blocks import Blocks
from broker.store.local.checkpointer import Checkpointer
from broker.store.local.commit_log import CommitLog
from broker.store.local.damage import failure, refuse
from broker.store.local.disk_space import DiskSpace, make_room_to_start
from broker.store.local.geometry import Geometry
from broker.store.local.host import Host, Job
from broker.store.local.index import Index
from broker.store.local.lock import LOCK_FILE
from broker.store.local.reader import Reader
from broker.store.local.segments import Segments
from broker.store.local.shard import LocalShard
from broker.store.local.system import SystemHost
from broker.store.local.writer import Writer
from broker.store.settings import StoreSettings
from broker.store.tier import POINTERS

logger = logging.getLogger(__name__)


class LocalStore:
    """`post` runs an action on the core's thread, and may be called from any thread."""

    def __init__(
        self,
        directory: Path | Host,
        post: Callable[[Job], object],
        settings: StoreSettings | None = None,
        geometry: Geometry | None = None,
    ) -> None:
        settings = settings or StoreSettings()
        host = directory
        if isinstance(host, Path):
            host = SystemHost(host, settings.direct_io)
        self._host = host
        self._closed = False
        try:
            with ExitStack() as self._held:
                host.make_directory(layout.ROOT)
                settings = settings.fitted(host.capacity())
                geometry = geometry or Geometry(segment=settings.segment_size)
                segments = self._recover(host, geometry)
                self._start(segments, post, settings, geometry)
                self._held = self._held.pop_all()
        except OSError as error:
            raise failure("use the data directory", host.path(layout.ROOT), error) from error

    def open(self, name: str) -> LocalShard:
        if self._closed:
            raise StoreError("the store has been closed")
        self._writer.drain()  # An earlier opening of the shard may have left a commit.
        return LocalShard(name, self._index, self._writer, self._reader)

    def usage(self) -> Usage:
        return self._disk.usage()

    def shards(self) -> list[str]:
        with self._index:
            return list(self._index.shards)

    def identity(self) -> str:
        """What tells this directory from a copy of it. Renaming it changes nothing.

        New volumes hand out the same inodes, but a backup's lock file has a time of its own.
        """
        root, lock = (Path(self._host.path(name)).stat() for name in (layout.ROOT, LOCK_FILE))
        return f"{root.st_ino}:{lock.st_ino}:{int(lock.st_mtime)}"

    def has_pointers(self) -> bool:
        """Whether any shard has entries in an object store."""
        with self._index:
            shards = self._index.shards.values()
            return any(
                log & POINTERS and size for each in shards for log, size in each.sizes.items()
            )

    def reclaim(self) -> None:
        """Give back the disk that removed entries took, soon."""
        self._checkpointer.ask()

    def close(self) -> None:
        self._closed = True
        self._held.close()

    def _recover(self, host: Host, geometry: Geometry) -> Segments:
        self._held.callback(layout.lock(host).close)
        if not layout.exists(host):
            layout.write_format(host)
        layout.verify_format(host, refuse)
        host.sync_directory(layout.ROOT)  # An earlier start may have ended before it did this.
        make_room_to_start(host, geometry.segment)
        database = recovery.open_database(host)
        self._held.callback(database.close)
        checkpoint = recovery.last_checkpoint(
            host, database, lambda damage: logger.warning("%s; using the other", damage.finding)
        )
        recovery.settle_directory(host, database, checkpoint)
        path = host.path(layout.INDEX_FILE)
        blocks = Blocks(database, path, checkpoint.next_block, geometry.cache)
        self._index = Index(blocks, geometry, checkpoint)
        segments = Segments(host, checkpoint.mark)
        last_write = recovery.replay(self._index, checkpoint, segments, refuse)
        tail = recovery.tail_of(self._index, segments)
        if tail and tail.lost:
            logger.error("%s, although they were acknowledged", tail.finding)
        elif tail:
            logger.warning("%s; cutting it off", tail.finding)
        self._log = CommitLog(
            segments, geometry, self._index.segment, last_write, self._index.position
        )
        self._held.callback(self._log.close)
        return segments

    def _start(
        self,
        segments: Segments,
        post: Callable[[Job], object],
        settings: StoreSettings,
        geometry: Geometry,
    ) -> None:
        """The threads stop in reverse: commits finish, then a last checkpoint, then reads."""
        index = self._index
        self._disk = DiskSpace(segments, settings, geometry.segment)
        self._reader = Reader(index, segments, post)
        self._held.callback(self._reader.close)
        self._writer = Writer(
            segments.host, self._log, index, self._disk, geometry, post, lambda: checkpointer.ask()
        )
        self._checkpointer = checkpointer = Checkpointer(
            index,
            segments,
            self._disk,
            geometry,
            settings.checkpoint_interval,
            self._reader.remove,
            self._writer,
        )
        self._held.callback(checkpointer.close)
        self._held.callback(self._writer.close)
