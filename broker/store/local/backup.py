"""Copies a data directory as of one commit, while a broker may be using it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Final

from broker.store.interface import StoreError
from broker.store.local import directory as layout
from broker.store.local import recovery, watermark
from broker.store.local.checker import Describe, Findings, by_number, check_directory
from broker.store.local.checkpoint import Checkpoint
from broker.store.local.damage import failure, refuse
from broker.store.local.frames import FrameWalk, Gap
from broker.store.local.host import Closable, Mode
from broker.store.local.lock import LOCK_FILE, in_use_on_another_host
from broker.store.local.segments import SEGMENT_HEADER, Segments, name_of
from broker.store.local.system import SystemHost

# A broker holds the segments' lock only while it removes files.
LOCK_ATTEMPTS: Final = 200
LOCK_PAUSE_SECONDS: Final = 0.05


def back_up(directory: Path, target: Path, describe: Describe = by_number) -> Findings:
    """Make `target` a data directory with all that was acknowledged by now, and check it."""
    source, copy = SystemHost(directory), SystemHost(target)
    try:
        layout.require(source)
        layout.verify_format(source, refuse)
        if in_use_on_another_host(directory):  # SQLite's readers share memory with its writer
            raise StoreError(f"{directory} is in use on another host; run the backup there")
        if target.resolve().is_relative_to(directory.resolve()):
            raise StoreError(f"{target} is within the data directory; back up to another place")
        if copy.listing(layout.ROOT):
            raise StoreError(f"{target} is not empty; back up to a new directory")
        copy.make_directory(layout.ROOT)
        with closing(layout.lock(copy)), _emptied_on_failure(target):
            copy.make_directory(layout.SEGMENTS)
            with closing(_keep_segments(source)):
                _copy_segments(source, copy, _copy_index(source, copy))
            layout.write_format(copy)  # Last, so that no broker starts on half a backup.
    except OSError as error:
        raise failure(f"back {directory} up to", str(target), error) from error
    return check_directory(target, describe)


@contextmanager
def _emptied_on_failure(target: Path) -> Iterator[None]:
    """Half a backup is no use, and may be filling the broker's own disk."""
    try:
        yield
    except BaseException:
        with suppress(OSError):
            shutil.rmtree(target / layout.SEGMENTS, ignore_errors=True)
            for name in (layout.INDEX_FILE, layout.WATERMARK_FILE, layout.FORMAT_FILE, LOCK_FILE):
                for path in target.glob(f"{name}*"):
                    path.unlink()
        raise


def _keep_segments(source: SystemHost) -> Closable:
    for _ in range(LOCK_ATTEMPTS):
        if held := source.lock(layout.SEGMENTS):
            return held
        time.sleep(LOCK_PAUSE_SECONDS)
    raise StoreError(f"another backup of {source.path(layout.ROOT)} is running; wait for it")


def _copy_index(source: SystemHost, copy: SystemHost) -> Checkpoint:
    recovery.open_database(source).close()  # Refuses one that is missing.
    with closing(source.database(layout.INDEX_FILE)) as database:
        database.copy(Path(copy.path(layout.INDEX_FILE)))
    with closing(copy.database(layout.INDEX_FILE)) as database:
        return recovery.last_checkpoint(source, database, refuse)


def _copy_segments(source: SystemHost, copy: SystemHost, checkpoint: Checkpoint) -> None:
    # Read before the sizes are, so that it claims no more than is copied.
    reached = watermark.read(Segments(source, checkpoint.mark))
    segments = Segments(source, checkpoint.mark)
    last = recovery.last_segment(segments)
    end = _end_of(segments, last, checkpoint) if last else 0
    for segment in sorted({*checkpoint.live(), *range(checkpoint.segment, last + 1)}):
        if segment not in segments.sizes():
            raise segments.damage(segment, "the file is missing")
        name = name_of(segment)
        with closing(copy.open(name, Mode.WRITE)) as file:
            shutil.copyfile(source.path(name), copy.path(name))
            if segment == last:
                file.truncate(end)
            file.sync()
    copy.sync_directory(layout.SEGMENTS)
    watermark.write(Segments(copy, checkpoint.mark), max(reached, watermark.LogPosition(last, end)))


def _end_of(segments: Segments, segment: int, checkpoint: Checkpoint) -> int:
    """Where the whole frames end in a segment that may be growing."""
    end = max(SEGMENT_HEADER, checkpoint.position if segment == checkpoint.segment else 0)
    suspect = None
    with closing(segments.open(segment, Mode.READ)) as file:
        while True:
            walk = FrameWalk(file, segments.mark, segment, segments.sizes()[segment])
            gap = next((found for found in walk.frames(end) if isinstance(found, Gap)), None)
            if gap is None or gap.torn:
                return gap.position if gap else segments.sizes()[segment]
            if gap.position == suspect:
                raise segments.damage(segment, f"the frame at byte {suspect} is damaged")
            # It may have been read while it was being written.
            end = suspect = gap.position
