"""The format of an object, and of the pointers to its parts. docs/storage.md describes both."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final, NamedTuple

import msgspec
from fastcrc.crc32 import iscsi as crc32c
from msgspec.structs import replace

from broker.settings import KB
from broker.store.changes import Entry, EntryView
from broker.store.checksums import combine
from broker.store.objects.bucket import Piece

FORMAT: Final = 1
MAGIC: Final = b"TRIO"
# Base, count, encoding, flags, arrival, producer time, producer, position and length of the data.
ROW: Final = struct.Struct("<qIBBqqqII")
OFFSETS: Final = struct.Struct("<qI")
# The length of the object's index, its checksum, the format and the magic.
TRAILER: Final = struct.Struct("<III4s")
# A pointer is an entry, whose count has 32 bits.
MOST_OFFSETS: Final = 2**32 - 1
MOST_ENTRIES: Final = 4096  # that one read returns
# Entries that are this large on average are sent as they are, which spares a copy of the object.
LEAST_PIECE: Final = 16 * KB

Entries = Sequence[Entry | EntryView]


class Extent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The part of an object that holds one log's entries: their rows, and then their data."""

    name: str
    position: int
    rows_length: int
    rows_checksum: int
    size: int  # of the data
    checksum: int
    base: int
    end: int
    first_arrival: int
    first_produced: int
    arrival: int  # the greatest, as is the next
    produced: int
    neighbours: int = 0  # the object's other extents
    before: int = 0  # the bytes that the log had uploaded before these

    @property
    def length(self) -> int:
        return self.rows_length + self.size

    def pointer(self) -> Entry:
        """The entry that stands for all of these, so that the store's own searches find it."""
        data = msgspec.msgpack.encode(self)
        return Entry(
            self.base, self.end - self.base, FORMAT, 0, self.arrival, self.produced, -1, data
        )


_POINTER: Final = msgspec.msgpack.Decoder(Extent)


def extent_of(pointer: Entry) -> Extent:
    return _POINTER.decode(pointer.data)


class Row(NamedTuple):
    base: int
    offsets: int
    encoding: int
    flags: int
    arrival: int
    produced: int
    producer: int
    position: int  # within the extent's data
    length: int


class Contents:
    """An extent's rows, and its data if that was fetched too."""

    def __init__(self, extent: Extent, fetched: memoryview) -> None:
        self._rows, self._data = fetched[: extent.rows_length], fetched[extent.rows_length :]

    def intact(self, extent: Extent, with_data: bool) -> bool:
        found = len(self._rows), crc32c(self._rows)
        if found != (extent.rows_length, extent.rows_checksum):
            return False
        return not with_data or (len(self._data), crc32c(self._data)) == (
            extent.size,
            extent.checksum,
        )

    def rows(self, offset: int) -> Iterator[Row]:
        """From the first that ends after `offset`."""
        places = range(0, len(self._rows), ROW.size)
        first = bisect_right(
            places, offset, key=lambda at: sum(OFFSETS.unpack_from(self._rows, at))
        )
        return map(Row._make, ROW.iter_unpack(self._rows[first * ROW.size :]))

    def read(self, offset: int, max_bytes: int) -> list[Entry]:
        """As `ShardStore.read`."""
        entries: list[Entry] = []
        for row in islice(self.rows(offset), MOST_ENTRIES):
            max_bytes -= row.length
            if entries and max_bytes < 0:
                break
            entries.append(
                Entry(*row[:7], bytes(self._data[row.position : row.position + row.length]))
            )
        return entries


def encode(name: str, runs: Sequence[tuple[int, Entries]]) -> tuple[list[Piece], list[Extent]]:
    """The pieces of an object that holds these logs' entries, and an extent for each log."""
    pieces: list[Piece] = []
    extents: list[Extent] = []
    position = 0
    for _, entries in runs:
        rows, data = _rows(entries), [entry.data for entry in entries]
        first, size = entries[0], sum(map(len, data))
        if size < LEAST_PIECE * len(data):
            data = [b"".join(data)]
            checksum = crc32c(data[0])
        else:
            checksum = _checksum(entries)
        place = (name, position, len(rows), crc32c(rows), size, checksum)
        times = (max([each.arrival for each in entries]), max([each.produced for each in entries]))
        extents.append(
            Extent(*place, first.base, entries[-1].end, first.arrival, first.produced, *times)
        )
        pieces += rows, *data
        position += len(rows) + size
    extents = [replace(each, neighbours=len(extents) - 1) for each in extents]
    index = msgspec.msgpack.encode(
        [(log, each) for (log, _), each in zip(runs, extents, strict=True)]
    )
    pieces.append(index + TRAILER.pack(len(index), crc32c(index), FORMAT, MAGIC))
    return pieces, extents


def index_of(whole: memoryview) -> list[tuple[int, Extent]] | None:
    """The logs and extents that an object says it holds, or None if that part is damaged."""
    end = len(whole) - TRAILER.size
    if end < 0:
        return None
    length, checksum, version, magic = TRAILER.unpack_from(whole, end)
    index = whole[max(0, end - length) : end]
    if (len(index), crc32c(index), version, magic) != (length, checksum, FORMAT, MAGIC):
        return None
    return msgspec.msgpack.decode(index, type=list[tuple[int, Extent]])


def _checksum(entries: Entries) -> int:
    """Data that has just been checked is not gone through again."""
    checksum = 0
    for each in entries:
        if isinstance(each, EntryView):
            checksum = combine(checksum, each.checksum, len(each.data))
        else:
            checksum = crc32c(each.data, checksum)
    return checksum


def _rows(entries: Entries) -> bytes:
    rows: list[bytes] = []
    position = 0
    for each in entries:
        kind, times = (each.encoding, each.flags), (each.arrival, each.produced)
        length = len(each.data)
        rows.append(ROW.pack(each.base, each.count, *kind, *times, each.producer, position, length))
        position += length
    return b"".join(rows)
