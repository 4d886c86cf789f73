"""Rebuilds the index after a stop or a crash: the last checkpoint, then the frames after it."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from broker.store.local import checkpoint as checkpoints
from broker.store.local import watermark
from broker.store.local.checkpoint import Checkpoint
from broker.store.local.damage import DamageError, Report
from broker.store.local.directory import INDEX_FILE, ROOT, SEGMENTS, WATERMARK_FILE
from broker.store.local.frames import MARK_LENGTH, Frame, FrameWalk
from broker.store.local.host import Database, Host, Mode
from broker.store.local.index import Index
from broker.store.local.segments import COLD, SEGMENT_HEADER, Segments, sizes_in


class Tail(NamedTuple):
    """Something amiss at the end of the commit log, which does not stop start-up."""

    finding: str
    lost: bool  # commits that were acknowledged are gone, rather than a write that never was


def open_database(host: Host) -> Database:
    path, names = host.path(INDEX_FILE), host.listing(ROOT)
    if not names.get(INDEX_FILE) and (sizes_in(host) or WATERMARK_FILE in names):
        raise DamageError(path, "it is missing or empty")
    try:
        return host.database(INDEX_FILE)
    except OSError as error:
        if error.errno is not None:
            raise
        raise DamageError(path, f"it cannot be opened ({error})") from None


def last_checkpoint(host: Host, database: Database, report: Report) -> Checkpoint:
    """`report` hears of a damaged copy; if no copy is whole, this raises."""
    path = host.path(INDEX_FILE)
    found: list[Checkpoint] = []
    flaws: list[DamageError] = []
    blank = True
    for number in checkpoints.COPIES:
        try:
            copy = database.fetch([number]).get(number)
        except OSError:
            copy = b""
        blank = blank and copy is None
        if checkpoint := checkpoints.decode(copy or b""):
            found.append(checkpoint)
        else:
            flaws.append(DamageError(path, f"copy {number} of the checkpoint is damaged"))
    if blank and not sizes_in(host):
        # No byte of the mark is zero, so that no part of a written one looks unwritten.
        return Checkpoint(bytes(byte or 1 for byte in host.random(MARK_LENGTH)))
    if not found:
        raise DamageError(path, "both copies of the checkpoint are damaged or missing")
    for flaw in flaws:
        report(flaw)
    return found[0]


def settle_directory(host: Host, database: Database, checkpoint: Checkpoint) -> None:
    """Make a checkpoint durable before any segment exists: segments without one are damage."""
    if not sizes_in(host):
        database.save(checkpoint.copies(), [])
        host.make_directory(SEGMENTS)
        host.sync_directory(ROOT)


def replay(index: Index, checkpoint: Checkpoint, segments: Segments, report: Report) -> int:
    """Bring an index that was loaded from the checkpoint to the end of the commit log.

    Returns where, in the last segment, the last write starts that no checkpoint covers.
    """
    last_write = 0
    sizes = segments.sizes()
    for segment in sorted(checkpoint.live().keys() - sizes.keys()):
        if checkpoint.is_past(segment):
            report(segments.damage(segment, "the file is missing"))
    last = last_segment(segments)
    if checkpoint.position:
        last = max(last, checkpoint.segment)
    if (reached := watermark.read(segments).segment) not in sizes:
        last = max(last, reached)
    for segment in range(checkpoint.segment, last + 1):
        if segment not in sizes:
            report(segments.damage(segment, "the file is missing", hides_commits=True))
            continue
        start = max(SEGMENT_HEADER, checkpoint.position if segment == checkpoint.segment else 0)
        index.segment, index.position = segment, start
        last_write = start if start > SEGMENT_HEADER else 0
        for frame in frames_of(segments, segment, start, segment == last, report):
            index.apply(frame)
            last_write = frame.position if frame.position > SEGMENT_HEADER else 0
    return last_write


def tail_of(index: Index, segments: Segments) -> Tail | None:
    """What is amiss at the end of the commit log, if anything. Call it after `replay`."""
    segment, end = index.segment, max(index.position, SEGMENT_HEADER)
    reached = watermark.read(segments)
    if reached.position > SEGMENT_HEADER and reached > (segment, end):
        start = end if reached.segment == segment else 0
        what = f"the commits from byte {start} to byte {reached.position} are gone"
        return Tail(f"{segments.path(reached.segment)}: {what}", lost=True)
    if segment in segments.sizes() and not _is_blank(segments, segment, end):
        what = f"what follows byte {end} is a write that did not finish"
        return Tail(f"{segments.path(segment)}: {what}", lost=False)
    return None


def last_segment(segments: Segments) -> int:
    """The newest segment of the commit log, but for one whose creation did not finish."""
    last = max((segment for segment in segments.sizes() if not segment & COLD), default=0)
    if last and segments.previous_end(last) is None and _is_blank(segments, last, SEGMENT_HEADER):
        return last - 1
    return last


def _is_blank(segments: Segments, segment: int, start: int) -> bool:
    with closing(segments.open(segment, Mode.READ)) as file:
        return not file.read(start, max(0, segments.sizes()[segment] - start)).strip(b"\0")


def verify_header(segments: Segments, segment: int, report: Report) -> None:
    if segments.previous_end(segment) is None:
        report(segments.damage(segment, "the header at byte 0 is damaged, or another store's"))


def frames_of(
    segments: Segments, segment: int, start: int, open_ended: bool, report: Report
) -> Iterator[Frame]:
    """The frames from `start` whose steps can be read. Only an open end may be torn."""
    sizes = segments.sizes()
    verify_header(segments, segment, report)
    end = segments.previous_end(segment + 1) if not open_ended and segment + 1 in sizes else None
    if sizes[segment] < max(start, end or 0):
        what = f"the file is cut short at byte {sizes[segment]}"
        report(segments.damage(segment, what, hides_commits=True))
    with closing(segments.open(segment, Mode.READ)) as file:
        stop = min(sizes[segment], end or sizes[segment])
        for found in FrameWalk(file, segments.mark, segment, stop).frames(start):
            if isinstance(found, Frame):
                yield found
            elif end or not found.torn:
                what = f"the frame at byte {found.position} is damaged"
                report(segments.damage(segment, what, hides_commits=not found.frame))
                if found.frame:
                    yield found.frame
