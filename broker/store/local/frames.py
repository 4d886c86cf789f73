"""A frame is one write to a segment. This file builds frames, and tells torn ones from damaged."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Final, NamedTuple

import msgspec
from fastcrc.crc32 import iscsi as crc32c

from broker.setting import MB
from broker.store.local.host import File
from broker.store.local.rows import LENGTH_AND_CHECKSUM
from broker.store.local.steps import Commit, EntryStep

# The store's mark, segment, position; the lengths of the data and the steps; the steps' checksum.
FIELDS: Final = struct.Struct("<8sIIIII")
MARK_LENGTH: Final = 8
HEADER: Final = FIELDS.size + 4
# Never zero, so that a frame whose end was not written can be recognised.
TRAILER: Final = b"\xff"
# The least that a disk is taken to write whole.
SECTOR: Final = 512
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
    header = sealed(FIELDS.pack(mark, segment, position, length, len(steps), crc32c(steps)))
    end = position + HEADER + length + len(steps) + len(TRAILER)
    return Frame(segment, position, end, commits), [header, *pieces, steps, TRAILER]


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

    def _header(self, position: int) -> tuple[int, int, int] | None:
        """The data's length, the steps' length and their checksum, if a valid header is here."""
        fields = unsealed(self._read(position, HEADER))
        if fields is None or len(fields) != FIELDS.size:
            return None
        values = FIELDS.unpack(fields)
        return values[3:] if values[:3] == (self._mark, self._segment, position) else None

    def _frame(self, position: int) -> tuple[Frame | None, bool]:
        """The frame here if its steps can be read, and whether all the rest of it is right."""
        header = self._header(position)
        if header is None:
            return None, False
        data_length, steps_length, checksum = header
        length = HEADER + data_length + steps_length + len(TRAILER)
        raw = self._read(position, length)
        steps = raw[HEADER + data_length : length - len(TRAILER)]
        if len(steps) != steps_length or crc32c(steps) != checksum:
            return None, False
        frame = Frame(self._segment, position, position + length, _decode(steps))
        return frame, raw[length - len(TRAILER) :] == TRAILER and _data_matches(frame, raw)

    def _looks_torn(self, position: int) -> bool:
        """A write goes over zeros, so what it left unwritten is zeros. A flipped bit is not."""
        header = self._header(position)
        length = HEADER + header[0] + header[1] + len(TRAILER) if header else HEADER + 1
        raw = self._read(position, length)
        if len(raw) < length:
            return True
        if header is None:
            mark, segment, stated, *_ = FIELDS.unpack_from(raw)
            if mark != self._mark and (segment, stated) != (self._segment, position):
                return True
        if not any(self._read(position + length - 1, 1 if header else SECTOR)):
            return True
        edges = [0, *range(SECTOR - position % SECTOR, length, SECTOR), length]
        return not all(any(raw[start:stop]) for start, stop in pairwise(edges))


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
