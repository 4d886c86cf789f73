"""Shares out the memory for pages that cursors read from the store.

Ten thousand consumers may come back at once, each to a backlog of its own. Their cursors read in
turn, and one that has not used its page by the time that others need the room gives most of it up.
While many messages are unacknowledged, new consumers get their first pages slowly, so that those
who have begun can finish.
"""

from collections import OrderedDict
from typing import Final

from broker.memory import MemoryBudget
from broker.settings import MB
from broker.shard.journal import READS
from broker.time import Clock, Timer

# A cursor may keep its page for this long, however many others wait.
KEEP_MS: Final = 100
LEAST_BYTES: Final = 4 * MB
# With this many messages unsettled on the node, only so many first pages are read in `KEEP_MS`.
BUSY_UNSETTLED: Final = 128 * 1024
FIRST_PAGES: Final = 2


class PageReader:
    """The part of a cursor that the pager calls."""

    def __init__(self) -> None:
        self.reading = False
        self.first_page = False  # it has read nothing since it gained a first consumer

    def read_page(self) -> None:
        """Read the page that was requested, for which there is now room."""

    def shrink(self) -> None:
        """Free the messages that can be read again, because the cache is full."""


class Pager:
    def __init__(self, memory: MemoryBudget, clock: Clock) -> None:
        self.memory = memory
        self._limit = max(memory.cache_bytes, LEAST_BYTES)
        self._clock = clock
        self._waiting: OrderedDict[PageReader, None] = OrderedDict()
        self._newcomers: OrderedDict[PageReader, None] = OrderedDict()  # passed over in `_waiting`
        self._first_pages = 0  # that may yet be read before `_period_end`
        self._period_end = 0
        self._reading: set[PageReader] = set()
        self._pages: OrderedDict[PageReader, tuple[int, int]] = OrderedDict()  # when read, and size
        self._size = 0
        self._timer = Timer(clock, self._admit)

    @property
    def crowded(self) -> bool:
        return bool(self._waiting) or self._size >= self._limit

    def request(self, cursor: PageReader, small: bool) -> None:
        """Have `cursor.read_page` called in its turn. A read known to be small does not wait."""
        self._drop(cursor)
        if small and self._size < 2 * self._limit and len(self._reading) < 2 * READS:
            self._start(cursor)
        else:
            self._waiting[cursor] = None
            self._admit()

    def absorbed(self, cursor: PageReader) -> None:
        """A cursor's read is over. Follow it with `holds`, once it has delivered what it can."""
        self._reading.discard(cursor)

    def end_turn(self, cursor: PageReader) -> None:
        """If a cursor is reading, that will take long, so others may read meanwhile."""
        if cursor in self._reading:
            self._reading.remove(cursor)
            self._clock.soon(self._admit)

    def holds(self, cursor: PageReader, size: int) -> None:
        if size and not cursor.reading:
            self._pages[cursor] = self._clock.now(), size
            self._size += size
        self._admit()

    def forget(self, cursor: PageReader) -> None:
        """A cursor has moved or closed, so it needs no page and holds none."""
        self._drop(cursor)
        self._waiting.pop(cursor, None)
        self._newcomers.pop(cursor, None)
        self.end_turn(cursor)

    def _admit(self) -> None:
        while (self._waiting or self._newcomers) and len(self._reading) < READS:
            if not self._make_room():
                return
            if self._newcomers and self._admits_newcomer():
                self._start(self._newcomers.popitem(last=False)[0])
            elif not self._waiting:
                return
            elif (cursor := self._waiting.popitem(last=False)[0]).first_page:
                self._newcomers[cursor] = None
            else:
                self._start(cursor)

    def _admits_newcomer(self) -> bool:
        if self.memory.unsettled.count < BUSY_UNSETTLED:
            return True
        if (now := self._clock.now()) >= self._period_end:
            self._first_pages, self._period_end = FIRST_PAGES, now + KEEP_MS
        self._timer.by(self._period_end)
        self._first_pages -= 1
        return self._first_pages >= 0

    def _start(self, cursor: PageReader) -> None:
        self._reading.add(cursor)
        cursor.read_page()

    def _make_room(self) -> bool:
        while self._size >= self._limit:
            cursor, (read_at, _) = next(iter(self._pages.items()))
            if self._clock.now() < read_at + KEEP_MS:
                self._timer.by(read_at + KEEP_MS)
                return False
            self._drop(cursor)
            cursor.shrink()
        return True

    def _drop(self, cursor: PageReader) -> None:
        page = self._pages.pop(cursor, None)
        if page is not None:
            self._size -= page[1]
