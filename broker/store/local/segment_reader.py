"""Fetches the data of entries from segments, in few system calls, and checks it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Final, TypeVar

from fastcrc.crc32 import iscsi as crc32c

from broker.settings import KB, MB
from broker.store.local.damage import DamageError
from broker.store.local.host import File, Mode
from broker.store.local.rows import Row
from broker.store.local.segments import Segments

Data = TypeVar("Data", bound=bytes | memoryview)

# Reading over a gap this wide costs less than another system call and its wait for the GIL.
WIDEST_GAP: Final = 64 * KB
# A thrifty read's gap is at most this plus twice the next entry, or it would mostly copy gaps.
THRIFTY_GAP: Final = 8 * KB
LONGEST_EXTENT: Final = 2 * MB
# The latter take two descriptors each. A round of uploads passes over its segments for each object.
OPEN_FILES: Final = {Mode.READ: 16, Mode.READ_ONCE: 8}


def extents(rows: Iterable[Row], thrifty: bool = False) -> Iterator[list[Row]]:
    """Split rows, in their order, into runs that one read covers."""
    run: list[Row] = []
    reach = 0
    for row in rows:
        gap = min(THRIFTY_GAP + 2 * row.length, WIDEST_GAP) if thrifty else WIDEST_GAP
        if run and not (
            row.segment == run[0].segment
            and run[-1].position <= row.position <= reach + gap
            and row.position - run[0].position < LONGEST_EXTENT
        ):
            yield run
            run = []
        run.append(row)
        reach = row.position + row.length
    if run:
        yield run


def _span(extent: list[Row]) -> int:
    return max([row.position + row.length for row in extent]) - extent[0].position


def _itself(data: bytes | memoryview) -> bytes | memoryview:
    return data


class SegmentReader:
    """Not thread-safe."""

    def __init__(self, segments: Segments, mode: Mode = Mode.READ) -> None:
        self._segments = segments
        self._mode = mode
        self._files: dict[int, File] = {}  # the least recently used first

    def read(self, extent: list[Row]) -> Iterator[tuple[Row, bytes | DamageError]]:
        """Read an extent's entries. Neighbours that hold the same data get the same object."""
        return self._checked(extent, self._fetch(extent, in_place=False), bytes)

    def view(self, extent: list[Row]) -> Iterator[tuple[Row, bytes | memoryview | DamageError]]:
        """As `read`, with no copy unless the views would keep wide gaps in memory."""
        if 4 * sum([row.length for row in extent]) < 3 * _span(extent):
            return iter(list(self.read(extent)))  # before the next read reuses the buffer
        return self._checked(extent, self._fetch(extent, in_place=True), _itself)

    def read_all(self, rows: Iterable[Row]) -> Iterator[tuple[Row, bytes | DamageError]]:
        for extent in extents(rows):
            yield from self.read(extent)

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        while self._files:
            self._files.popitem()[1].close()

    def _fetch(self, extent: list[Row], in_place: bool) -> bytes | memoryview:
        start, length = extent[0].position, _span(extent)
        try:
            file = self._file(extent[0].segment)
            return file.view(start, length) if in_place else file.peek(start, length)
        except FileNotFoundError:
            return b""

    def _checked(
        self, extent: list[Row], raw: bytes | memoryview, keep: Callable[[bytes | memoryview], Data]
    ) -> Iterator[tuple[Row, Data | DamageError]]:
        start = extent[0].position
        place, data, checksum = (-1, 0), keep(b""), 0
        for row in extent:
            position, length = row.position, row.length
            if place != (position, length):
                place = position, length
                data = keep(raw[position - start : position - start + length])
                checksum = crc32c(data)
            intact = checksum == row.checksum and len(data) == length
            yield row, data if intact else self._damage(row)

    def _file(self, segment: int) -> File:
        file = self._files.pop(segment, None) or self._segments.open(segment, self._mode)
        self._files[segment] = file
        if len(self._files) > OPEN_FILES[self._mode]:
            self._files.pop(next(iter(self._files))).close()
        return file

    def _damage(self, row: Row) -> DamageError:
        return self._segments.damage(
            row.segment,
            f"the {row.length} bytes at byte {row.position} "
            f"(offsets {row.base} to {row.end - 1}) are damaged",
        )
