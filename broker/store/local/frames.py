"""A frame is one write to a segment. This file builds frames, and tells torn ones from damaged."""

import struct
from collections.abc import Iterator
from typing import Final, NamedTuple

import msgspec
from fastcrc.crc32 import iscsi as crc32c

from broker.settings import MB
from broker.store.local.host import File
from broker.store.local.rows import LENGTH_AND_CHECKSUM
from broker.store.local.sectors import SECTOR, blank_sectors
from broker.store.local.steps import Commit, EntryStep

# The store's mark, the segment and the position; then a `Layout`.
FIELDS: Final = struct.Struct("<8sIIIIII")
MARK_LENGTH: Final = 8
HEADER: Final = FIELDS.size + 4
# Never zero, so that a frame whose end was not written can be recognised.
TRAILER: Final = b"\xff"
READ_AHEAD: Final = 1 * MB

_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(list[Commit]).decode


def sealed(data: bytes) -> bytes:
    """The bytes, followed by their checksum."""
    return data + crc32c(data).to_bytes(4, "little")


def unsealed(data: bytes) -> bytes | None:
    """What was sealed, or None if the checksum does not match."""
    return data[:-4] if len(data) > 4 and sealed(data[:-4]) == data else None


class Frame(msgspec.Struct, gc=False):
    segment: int
    position: int
    end: int
    commits: list[Commit]

    def placed(self) -> Iterator[tuple[Commit, int]]:
        """Each commit, with the position of its data in the segment."""
        position = self.position + HEADER
        for commit in self.commits:
            yield commit, position
            position += commit.length


class Layout(NamedTuple):
    """What a header says of the rest of its frame."""

    data_length: int
    steps_length: int
    steps_checksum: int
    blank_sectors: int

    @property
    def length(self) -> int:
        return HEADER + self.data_length + self.steps_length + len(TRAILER)


class Gap(NamedTuple):
    """Bytes where a whole frame should start, up to the next frame or the end of the file."""

    position: int
    torn: bool  # nothing follows, and it looks like a write that never finished or never began
    frame: Frame | None  # if only the data of entries is wrong


def build(
    mark: bytes, segment: int, position: int, commits: list[Commit], pieces: list[bytes]
) -> tuple[Frame, list[bytes]]:
    """A frame, and its bytes in parts."""
    steps = _encode(commits)
    length = 0
    for commit in commits:
        length += commit.length
    body = [*pieces, steps, TRAILER]
    blank = blank_sectors(position + HEADER, body)
    header = sealed(FIELDS.pack(mark, segment, position, length, len(steps), crc32c(steps), blank))
    end = position + HEADER + length + len(steps) + len(TRAILER)
    return Frame(segment, position, end, commits), [header, *body]


class FrameWalk:
    """Reads a segment's frames in order, checking every byte."""

    def __init__(self, file: File, mark: bytes, segment: int, stop: int) -> None:
        self._file = file
        self._mark = mark
        self._segment = segment
        self._stop = stop
        self._window = b""
        self._window_start = 0

    def frames(self, position: int) -> Iterator[Frame | Gap]:
        while position < self._stop:
            frame, whole = self._frame(position)
            if frame and whole:
                yield frame
                position = frame.end
                continue
            following = self.next_header(position + 1)
            yield Gap(position, following is None and self._looks_torn(position), frame)
            position = following or self._stop

    def next_header(self, position: int) -> int | None:
        while position < self._stop:
            found = self._read(position, READ_AHEAD + MARK_LENGTH).find(self._mark)
            if found < 0:
                position += READ_AHEAD
            elif self._header(position + found):
                return position + found
            else:
                position += found + 1
        return None

    def _read(self, position: int, length: int) -> bytes:
        length = max(0, min(length, self._stop - position))
        at = position - self._window_start
        if at < 0 or at + length > len(self._window):
            self._window = self._file.read(position, max(length, READ_AHEAD))
            self._window_start, at = position, 0
        return self._window[at : at + length]

    def _header(self, position: int) -> Layout | None:
        fields = unsealed(self._read(position, HEADER))
        if fields is None or len(fields) != FIELDS.size:
            return None
        values = FIELDS.unpack(fields)
        return Layout(*values[3:]) if values[:3] == (self._mark, self._segment, position) else None

    def _frame(self, position: int) -> tuple[Frame | None, bool]:
        """The frame here if its steps can be read, and whether all the rest of it is right."""
        layout = self._header(position)
        if layout is None:
            return None, False
        raw = self._read(position, layout.length)
        steps = raw[HEADER + layout.data_length : layout.length - len(TRAILER)]
        if len(steps) != layout.steps_length or crc32c(steps) != layout.steps_checksum:
            return None, False
        frame = Frame(self._segment, position, position + layout.length, _decode(steps))
        # With only the trailer zero, nobody can tell if it was acknowledged, and nothing is amiss.
        ended = raw[layout.length - len(TRAILER) :] in (TRAILER, b"\0")
        return frame, ended and _data_matches(frame, raw)

    def _looks_torn(self, position: int) -> bool:
        """A write goes over zeros, so what it left unwritten is zeros. A flipped bit is not."""
        layout = self._header(position)
        if layout is None:
            return self._header_looks_torn(position)
        raw = self._read(position, layout.length)
        if len(raw) < layout.length or not raw[-1]:
            return True
        return blank_sectors(position, [raw]) > layout.blank_sectors

    def _header_looks_torn(self, position: int) -> bool:
        raw = self._read(position, HEADER + SECTOR)
        if not any(raw[HEADER:]):
            return True
        mark, segment, stated, *_ = FIELDS.unpack_from(raw)
        if mark != self._mark and (segment, stated) != (self._segment, position):
            return True
        edge = SECTOR - position % SECTOR
        return edge < HEADER and not (any(raw[:edge]) and any(raw[edge : edge + SECTOR]))


def _data_matches(frame: Frame, raw: bytes) -> bool:
    for commit, position in frame.placed():
        checked = set()
        for step in commit.steps:
            if isinstance(step, EntryStep):
                length, checksum = LENGTH_AND_CHECKSUM.unpack(step.head)
                at = position - frame.position + step.at
                if (at, length) not in checked and crc32c(raw[at : at + length]) != checksum:
                    return False
                checked.add((at, length))
    return True
