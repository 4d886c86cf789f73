"""Where the entries of one log lie: packed rows, in pages that are read only when needed."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Final

from broker.store.interface import Seek
from broker.store.local.blocks import Block, Blocks
from broker.store.local.checkpoint import SHARE, LogRecord, RowPage
from broker.store.local.rows import (
    HEAD,
    OFFSETS_AND_LENGTH,
    ROW,
    Row,
    Rows,
    base_at,
    end_at,
    first_after,
    first_from,
    unpack,
)

END: Final = attrgetter("end")


class OpenPage:
    """A page that has changed since the last checkpoint. It is never empty."""

    __slots__ = ("end", "first", "rows", "size")

    def __init__(self, first: int, end: int, size: int, rows: Rows) -> None:
        self.first = first
        self.end = end
        self.size = size
        self.rows = bytearray(rows)

    def drop(self, start: int, stop: int) -> None:
        """Remove the rows wholly in `[start, stop)`, which must not be all of them."""
        rows = self.rows
        low = high = 0 if start <= self.first else first_from(rows, start)
        while high < len(rows):
            base, count, length = OFFSETS_AND_LENGTH.unpack_from(rows, high)
            if base + count > stop:
                break
            self.size -= length
            high += ROW.size
        del rows[low:high]
        self.first = base_at(rows, 0)
        self.end = end_at(rows, len(rows) - ROW.size)

    def frozen(self, blocks: Blocks) -> RowPage:
        rows = list(unpack(self.rows))
        shares: dict[int, int] = {}
        for row in rows:
            shares[row.segment] = shares.get(row.segment, 0) + row.share
        return RowPage(
            self.first,
            self.end,
            self.size,
            max([row.arrival for row in rows]),
            max([row.produced for row in rows]),
            b"".join([SHARE.pack(*share) for share in shares.items()]),
            blocks.add(bytes(self.rows)),
        )


class LogIndex:
    __slots__ = ("_blocks", "_page_bytes", "_pages", "_record", "end", "size", "start")

    def __init__(self, blocks: Blocks, page_rows: int, record: LogRecord) -> None:
        self._blocks = blocks
        self._page_bytes = page_rows * ROW.size
        self._pages: list[RowPage | OpenPage] = list(record.pages)
        self._record: LogRecord | None = record  # None once the log has changed
        self.start = record.start
        self.end = record.end
        self.size = sum([page.size for page in record.pages])

    def append(self, row: bytes) -> None:
        base, count, length = OFFSETS_AND_LENGTH.unpack_from(row)
        self._record = None
        self.end = base + count
        self.size += length
        last = self._pages[-1] if self._pages else None
        if isinstance(last, OpenPage) and len(last.rows) < self._page_bytes:
            last.rows += row
            last.end = self.end
            last.size += length
        else:
            self._pages.append(OpenPage(base, self.end, length, row))

    def replace(self, row: bytes) -> None:
        base, count, length = OFFSETS_AND_LENGTH.unpack_from(row)
        if found := self._locate(base):
            page, at = found
            old_base, old_count, old_length = OFFSETS_AND_LENGTH.unpack_from(page.rows, at)
            if (old_base, old_count) == (base, count):
                page.rows[at : at + ROW.size] = row
                page.size += length - old_length
                self.size += length - old_length

    def move(self, row: Row, place: bytes) -> None:
        """Point a row at a copy of its data, unless it has been removed or replaced meanwhile."""
        if found := self._locate(row.base):
            page, at = found
            if Row(*ROW.unpack_from(page.rows, at)) == row:
                page.rows[at + HEAD.size : at + ROW.size] = place

    def drop(self, start: int, stop: int) -> None:
        self._record = None
        pages = self._pages
        low = high = bisect_right(pages, start, key=END)
        kept: list[RowPage | OpenPage] = []
        while high < len(pages) and pages[high].first < stop:
            page = pages[high]
            self.size -= page.size
            if page.first < start or page.end > stop:
                page = self._opened(high)
                page.drop(start, stop)
                self.size += page.size
                kept.append(page)
            elif isinstance(page, RowPage):
                self._blocks.retire(page.block)
            high += 1
        pages[low:high] = kept

    def trim(self, start: int) -> None:
        self.drop(0, start)
        self.start = max(self.start, start)
        self.end = max(self.end, start)

    def merge(self, run: Sequence[RowPage]) -> None:
        """Make neighbouring pages one, unless any has changed meanwhile."""
        low = self._after(run[0].first)
        if self._pages[low : low + len(run)] != list(run):
            return
        rows = b"".join(self._blocks.load([page.block for page in run]))
        for page in run:
            self._blocks.retire(page.block)
        size = sum(page.size for page in run)
        self._pages[low : low + len(run)] = [OpenPage(run[0].first, run[-1].end, size, rows)]
        self._record = None

    def rows(self, offset: int) -> Iterator[Row]:
        """From the first that ends after `offset`. The log must not change during the walk."""
        for at in range(self._after(offset), len(self._pages)):
            rows = self._rows(self._pages[at])
            yield from unpack(rows[first_after(rows, offset) :])

    def packed_rows(self, offset: int, max_bytes: int, max_rows: int) -> Iterator[bytes]:
        """Copies of the pages that hold at least so much of `rows(offset)`."""
        for at in range(self._after(offset), len(self._pages)):
            page = self._pages[at]
            rows = self._rows(page)
            if page.first < offset:
                rows = rows[first_after(rows, offset) :]
            else:
                max_bytes -= page.size
            yield bytes(rows)
            max_rows -= len(rows) // ROW.size
            if max_bytes < 0 or max_rows <= 0:
                return

    def blocks(self, offset: int, max_bytes: int, max_rows: int) -> list[Block]:
        """About the blocks that so much of `rows(offset)` would load."""
        blocks: list[Block] = []
        for at in range(self._after(offset), len(self._pages)):
            page = self._pages[at]
            if isinstance(page, OpenPage) or max_bytes < 0 or max_rows < 0:
                break
            if blocks:  # The first page may lie almost wholly before the offset.
                max_bytes -= page.size
                max_rows -= page.block.length // ROW.size
            blocks.append(page.block)
        return blocks

    def find(self, seek: Seek, value: int, start: int) -> int:
        pages = self._pages[self._after(start) :]
        rest = sum([page.size for page in pages])
        for page in pages:
            if isinstance(page, RowPage) and not seek.accepts(
                value, page.arrival, page.produced, rest - page.size
            ):
                rest -= page.size
                continue
            for row in unpack(self._rows(page)):
                if row.end > start and seek.accepts(value, row.arrival, row.produced, rest):
                    return row.base
                rest -= row.length
        return -1

    def freeze(self) -> LogRecord:
        if self._record is None:
            pages = [
                page if isinstance(page, RowPage) else page.frozen(self._blocks)
                for page in self._pages
            ]
            self._pages = list(pages)
            self._record = LogRecord(self.start, self.end, pages)
        return self._record

    def _after(self, offset: int) -> int:
        return bisect_right(self._pages, offset, key=END)

    def _rows(self, page: RowPage | OpenPage) -> Rows:
        return page.rows if isinstance(page, OpenPage) else self._blocks.load([page.block])[0]

    def _opened(self, at: int) -> OpenPage:
        page = self._pages[at]
        if isinstance(page, OpenPage):
            return page
        opened = self._pages[at] = OpenPage(page.first, page.end, page.size, self._rows(page))
        self._blocks.retire(page.block)
        self._record = None
        return opened

    def _locate(self, offset: int) -> tuple[OpenPage, int] | None:
        """The page and place of the first row that ends after `offset`, ready to be changed."""
        at = self._after(offset)
        if at == len(self._pages):
            return None
        page = self._opened(at)
        return page, first_after(page.rows, offset)
