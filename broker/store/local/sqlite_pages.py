"""Finds blocks in the pages of an index file without SQLite, which gives up at one bad header.

Only leaf pages and their overflow are read (https://www.sqlite.org/fileformat.html), so the file's
header, its schema and the upper levels of its tree may hold anything. What is found may be wrong:
the caller has the checksums.
"""

import struct
from collections.abc import Iterator
from typing import Final, NamedTuple

from broker.store.local.host import File
from broker.store.local.sqlite import PAGE

LEAF: Final = 0x0D
LEAF_HEADER: Final = struct.Struct(">B2xH3x")  # the kind of page, and its count of cells
POINTER: Final = struct.Struct(">H")
LINK: Final = 4  # the bytes that name the next overflow page
MOST_LOCAL: Final = PAGE - 35
LEAST_LOCAL: Final = (PAGE - 12) * 32 // 255 - 23
BLOB: Final = 12  # a blob's type is this plus twice its length


class Cell(NamedTuple):
    number: int
    position: int  # of the block's first byte in the file
    local: int  # how many of its bytes are there
    length: int


class Pages:
    def __init__(self, file: File, size: int) -> None:
        self._file = file
        self._size = size
        self._cells: dict[int, Cell] = {}
        for start in range(PAGE, size, PAGE):
            for cell, counted in _cells(file.read(start, PAGE), start):
                if counted or cell.number not in self._cells:
                    self._cells[cell.number] = cell

    def block(self, number: int) -> bytes | None:
        cell = self._cells.get(number)
        if cell is None or cell.length > self._size:
            return None
        data = bytearray(self._file.read(cell.position, cell.local))
        link = self._file.read(cell.position + cell.local, LINK)
        while len(data) < cell.length:
            start = (int.from_bytes(link) - 1) * PAGE
            if not 0 < start <= self._size - PAGE:
                return None
            page = self._file.read(start, PAGE)
            link = page[:LINK]
            data += page[LINK:]
        return bytes(data[: cell.length])


def _cells(page: bytes, start: int) -> Iterator[tuple[Cell, bool]]:
    """Yield each cell, and whether the page's cell count (which may be wrong) covers it."""
    if len(page) < PAGE:
        return
    kind, count = LEAF_HEADER.unpack_from(page)
    for at, (pointer,) in enumerate(POINTER.iter_unpack(page[LEAF_HEADER.size :])):
        counted = kind == LEAF and at < count
        if cell := _cell(page, pointer, start):
            yield cell, counted
        elif counted:
            near = (_cell(page, pointer ^ 1 << bit, start) for bit in range(8 * POINTER.size))
            yield from ((cell, False) for cell in near if cell)
        else:
            return


def _cell(page: bytes, at: int, start: int) -> Cell | None:
    """The cell here, if it holds a row of a null and a blob, as the table of blocks does."""
    payload, at = _varint(page, at)
    number, record = _varint(page, at)
    kind, data = _varint(page, record + 2)
    header = data - record
    if page[record : record + 2] != bytes([header, 0]) or kind != BLOB + 2 * (payload - header):
        return None
    local = payload
    if payload > MOST_LOCAL:
        local = LEAST_LOCAL + (payload - LEAST_LOCAL) % (PAGE - LINK)
        local = local if local <= MOST_LOCAL else LEAST_LOCAL
    return Cell(number, start + data, local - header, payload - header) if kind >= BLOB else None


def _varint(page: bytes, at: int) -> tuple[int, int]:
    value = 0
    for byte in page[at : at + 8]:
        value, at = value << 7 | byte & 0x7F, at + 1
        if byte < 0x80:
            break
    return value, at
