"""An index row: the fields of one entry, and where its data lies."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import starmap
from typing import Final

import msgspec

from broker.store.changes import Entry, EntryView

# A row is a head, which a frame carries too, and a place, which is known once that is written.
HEAD: Final = struct.Struct("<qIBBqqqII")
PLACE: Final = struct.Struct("<III")
ROW: Final = struct.Struct(HEAD.format + PLACE.format[1:])

# Views of a head that skip the fields between.
OFFSETS_AND_LENGTH: Final = struct.Struct("<qI26xI")
LENGTH_AND_CHECKSUM: Final = struct.Struct("<38xII")

Rows = bytes | bytearray


class Row(msgspec.Struct, gc=False):
    base: int
    count: int
    encoding: int
    flags: int
    arrival: int
    produced: int
    producer: int
    length: int
    checksum: int
    segment: int
    position: int
    share: int  # this entry's part of data that several may hold; at least 1

    @property
    def end(self) -> int:
        return self.base + self.count

    def entry(self, data: bytes) -> Entry:
        return Entry(
            self.base,
            self.count,
            self.encoding,
            self.flags,
            self.arrival,
            self.produced,
            self.producer,
            data,
        )

    def view(self, data: bytes | memoryview) -> EntryView:
        return EntryView(
            self.base,
            self.count,
            self.encoding,
            self.flags,
            self.arrival,
            self.produced,
            self.producer,
            data,
            self.checksum,
        )


def share_of(length: int, references: int) -> int:
    """Rounded up, so that a segment with nothing dead in it never looks worth cleaning."""
    return -(-length // references) or 1


def unpack(rows: Rows) -> Iterator[Row]:
    return starmap(Row, ROW.iter_unpack(bytes(rows)))


def base_at(rows: Rows, at: int) -> int:
    base: int = OFFSETS_AND_LENGTH.unpack_from(rows, at)[0]
    return base


def end_at(rows: Rows, at: int) -> int:
    base, count, _ = OFFSETS_AND_LENGTH.unpack_from(rows, at)
    return int(base + count)


def first_from(rows: Rows, offset: int) -> int:
    """Where, in bytes, the first row with a base at or after `offset` is or would be."""
    places = range(0, len(rows), ROW.size)
    return ROW.size * bisect_left(places, offset, key=lambda at: base_at(rows, at))


def first_after(rows: Rows, offset: int) -> int:
    """Where, in bytes, the first row that ends after `offset` is or would be."""
    places = range(0, len(rows), ROW.size)
    return ROW.size * bisect_right(places, offset, key=lambda at: end_at(rows, at))
