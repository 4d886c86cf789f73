"""Appends frames to the newest segment, durably, and starts the next when that one is full."""

import errno
from contextlib import closing, suppress
from typing import Final

from broker.settings import KB
from broker.store.local import frames
from broker.store.local.directory import SEGMENTS
from broker.store.local.frames import Frame
from broker.store.local.geometry import Geometry
from broker.store.local.host import Mode
from broker.store.local.segments import SEGMENT_HEADER, Segments
from broker.store.local.steps import Commit

# Past this size a frame's own bytes are most of its cost, and zeros ahead would double them.
LARGEST_PADDED_FRAME: Final = 64 * KB
# The padding starts here and grows with each run of small frames, so that a new directory stays
# small, and a small frame between large ones does not write zeros that they only write over.
LEAST_PADDING: Final = 16 * KB


class CommitLog:
    """Not thread-safe. Only the last frame written can be incomplete, whatever fails."""

    def __init__(
        self, segments: Segments, geometry: Geometry, segment: int, last_write: int, end: int
    ) -> None:
        self._segments = segments
        self._geometry = geometry
        if not end:
            segments.create(segment, 0)
        self.segment = segment
        self.end = self._size = end or SEGMENT_HEADER
        self._file = segments.open(segment, Mode.SYNCHRONOUS)
        self._small_from = 0  # where the segment's last large frame ends
        self._ragged = False  # whether a failed write may have left bytes past the end
        self._rolling = False  # whether the next segment may exist, which closes this one
        try:
            # What was just replayed may be in the page cache only. If its sync failed, another
            # sync would succeed and do nothing, so it is written again.
            if last_write < end:
                with closing(segments.open(segment, Mode.READ)) as file:
                    self._file.write(last_write, file.read(last_write, end - last_write))
            self._cut_tail()
            segments.host.sync_directory(SEGMENTS)
        except OSError:
            self.close()
            raise

    def append(self, commits: list[Commit], pieces: list[bytes]) -> Frame:
        if self._ragged:
            self._cut_tail()
        if self._rolling or self.end >= self._geometry.segment:
            self.roll()
        frame, parts = frames.build(self._segments.mark, self.segment, self.end, commits, pieces)
        padding = 0
        if frame.end > self._size:
            padding = self._padding(frame)
            self._size = frame.end + padding
            self._segments.resize(self.segment, self._size)
        try:
            if padding:  # which has to stay in the page cache, for the small frames to come
                self._file.write(self.end, b"".join([*parts, bytes(padding)]))
            else:
                self._file.append(self.end, parts)
        except OSError as error:
            self._ragged = True
            # Under a limit on the size of files, only a new segment can take more.
            self._rolling = error.errno == errno.EFBIG and self.end > SEGMENT_HEADER
            with suppress(OSError):
                self._cut_tail()
            raise
        self.end = frame.end
        if frame.end - frame.position > LARGEST_PADDED_FRAME:
            self._small_from = frame.end
        return frame

    def roll(self) -> None:
        if self._ragged:
            self._cut_tail()
        self._rolling = True
        self._segments.create(self.segment + 1, self.end)
        full, self._file = self._file, self._segments.open(self.segment + 1, Mode.SYNCHRONOUS)
        self.segment += 1
        self.end = self._size = SEGMENT_HEADER
        self._small_from, self._rolling = 0, False
        full.close()

    def close(self) -> None:
        self._file.close()

    def _padding(self, frame: Frame) -> int:
        if frame.end - frame.position > LARGEST_PADDED_FRAME:
            return 0
        # On a disk that is nearly full, the zeros must not be what fails a frame.
        spare = self._segments.host.free() // 2 - (frame.end - frame.position)
        room = max(0, min(self._geometry.segment - frame.end, spare))
        return min(max(frame.end - self._small_from, LEAST_PADDING), self._geometry.padding, room)

    def _cut_tail(self) -> None:
        self._file.truncate(self.end)
        self._file.sync()
        self._size = self.end
        self._segments.resize(self.segment, self.end)
        self._ragged = False
