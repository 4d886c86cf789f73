"""Which message of one log comes next: the earliest returned, else the first undelivered."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Final

from broker.delivery.lease import UNREAD, Lease, Stage
from broker.delivery.ledger import Ledger
from broker.envelope import Item
from broker.log import PAGE_BYTES, Log
from broker.message import PLAIN
from broker.packing import unpack
from broker.store.changes import Entry

if TYPE_CHECKING:
    from broker.delivery.source import Source

# What a message held in memory costs beyond its data.
LEASE_BYTES: Final = 300
# While the cache is full, a cursor with no consumer keeps this much of what it has read.
RESTING_BYTES: Final = 32 * 1024


class Cursor:
    """`ahead` holds the undelivered messages below `loaded`; the rest are read when wanted."""

    def __init__(self, source: Source, index: int, log: Log) -> None:
        self.source = source
        self.index = index  # a queue's priority, or a topic's partition
        self.log = log
        self.cache = source.space.cache
        self.ledger = Ledger(log.journal, source.id, index, source.durable)
        self.ahead: deque[Lease] = deque()
        self.ahead_bytes = 0
        self.returned: list[tuple[int, Lease]] = []  # a heap by offset
        self.loaded = 0
        self.seen = 0  # consumers have had their chance at everything below this
        self.reading = False
        self.resting = False  # it has seen its head and let it go, so a pass need not read it again
        self.expiry = 0  # of that head, if it has one
        self._page_start = self._page_stop = 0  # what `ahead` has from the last page
        self._moves = 0  # a page asked for before the cursor was moved is of no use

    def limit(self) -> int:
        """The offset up to which the log may be read."""
        return self.log.visible

    def read(self, offset: int, done: Callable[[list[Entry], int], None]) -> None:
        self.log.fetch(offset, PAGE_BYTES, done)

    def items(self, entry: Entry) -> list[Item]:
        return unpack(entry, UNREAD.address)

    def accept(self, item: Item) -> None:
        """Take a message that was read from the log, if it is one to deliver."""
        self.keep(Lease(self, item.offset, item.envelope, item.terms, True))

    def load(self) -> bool:
        """Restore stored progress, if there is any."""
        rows = self.ledger.load()
        self.loaded = self.ledger.next
        self.seen = self.log.end
        if self.source.space.crashed and self.ledger.next < self.log.end:
            self.ledger.doubted = self.log.end
            self.ledger.touch()
        for offset, size, deliveries, due, note in rows or ():
            lease = Lease(self, offset, UNREAD, PLAIN, True)
            lease.size, lease.deliveries, lease.note = size, deliveries, note
            self.ledger.restore(lease)
            self.source.requeue(lease, due)
        return rows is not None

    def stalled(self) -> bool:
        """Whether the next message is on its way from, or to, the store."""
        return self.reading

    def peek(self) -> Lease | None:
        if self.returned:
            lease = self.returned[0][1]
            if lease.envelope is not UNREAD:
                return lease
            self._fetch(lease.offset)
            return None
        return self.peek_fresh()

    def peek_fresh(self) -> Lease | None:
        """The first message that was never delivered."""
        if not self.ahead:
            self.refill()
            if not self.ahead:
                return None
        lease = self.ahead[0]
        return None if lease.durable and lease.offset >= self.log.visible else lease

    def pop(self, lease: Lease) -> None:
        """Take out the lease that `peek` or `peek_fresh` gave."""
        if self.returned and self.returned[0][1] is lease:
            heappop(self.returned)
            return
        self.ahead.popleft()
        self._weigh(-len(lease.envelope.data) - LEASE_BYTES)
        self.ledger.next = lease.offset + 1 if self.ahead else self.loaded
        self.passed(lease)

    def passed(self, lease: Lease) -> None:
        """A message is no longer one that was never delivered."""
        self.ledger.touch()

    def put_back(self, lease: Lease) -> None:
        self.resting = False
        heappush(self.returned, (lease.offset, lease))

    def keep(self, lease: Lease) -> None:
        self.ahead.append(lease)
        self._weigh(len(lease.envelope.data) + LEASE_BYTES)

    def rest(self, expiry: int) -> None:
        """Nobody wants the head, which expires then. A full cache gets back what can be reread."""
        if self.cache.ready_bytes < self.cache.limit or self.loaded != self._page_stop:
            return
        while self.ahead_bytes > RESTING_BYTES and self.ahead[-1].offset >= self._page_start:
            lease = self.ahead.pop()
            self._weigh(-len(lease.envelope.data) - LEASE_BYTES)
            self.loaded = self._page_stop = lease.offset
            self.unloaded(lease)
        self.resting, self.expiry = not (self.ahead or self.returned), expiry

    def unloaded(self, lease: Lease) -> None:
        """A message that was read ahead is left to be read again."""

    def refill(self) -> None:
        if self.loaded < self.limit():
            self._fetch(self.loaded)

    def move(self, offset: int) -> None:
        """Forget what is ready, and go on from an offset."""
        for _, lease in self.returned:
            self.source.unready(lease)
            self.source.settle(lease)
        self.returned = []
        self.ledger.doubted = 0
        self.rewind(offset)

    def rewind(self, offset: int) -> None:
        """Forget what was read ahead, and read on from an offset."""
        self._moves += 1
        self.reading = self.resting = False
        self._page_start = self._page_stop = 0
        for lease in self.ahead:
            self.unloaded(lease)
        self.ahead.clear()
        self._weigh(-self.ahead_bytes)
        self.loaded = offset
        self.ledger.next = offset
        self.ledger.touch()

    def close(self) -> None:
        self._moves += 1
        self.ledger.close()
        self.returned = []
        self.ahead.clear()
        self._weigh(-self.ahead_bytes)

    def _weigh(self, size: int) -> None:
        self.ahead_bytes += size
        self.cache.ready_bytes += size

    def _fetch(self, offset: int) -> None:
        if self.reading:
            return
        self.reading, self.resting = True, False
        moves = self._moves
        self.read(offset, lambda entries, end: self._fetched(moves, offset, entries, end))

    def _fetched(self, moves: int, offset: int, entries: list[Entry], end: int) -> None:
        if moves == self._moves:
            self.reading = False
            self._absorb(offset, entries, end)
            self.source.dispatch()

    def _absorb(self, start: int, entries: list[Entry], end: int) -> None:
        limit = self.limit()
        follows = start <= self.loaded < end
        for entry in entries:
            for item in self.items(entry):
                if item.offset < self.ledger.next:
                    self._recover(item)
                elif follows and self.loaded <= item.offset < limit:
                    self.accept(item)
        if follows:
            self._page_start = self.loaded
            self.loaded = self._page_stop = max(self.loaded, min(end, limit))
            if not self.ahead:
                self.ledger.next = self.loaded
                self.ledger.touch()
        self._forget_unread(start, max(end, start + 1))

    def _recover(self, item: Item) -> None:
        lease = self.ledger.get(item.offset)
        if lease is not None and lease.envelope is UNREAD and lease.stage is not Stage.ENDED:
            lease.envelope, lease.terms = item.envelope, item.terms

    def _forget_unread(self, start: int, stop: int) -> None:
        """Settle the recovered leases whose messages a page shows to be gone, as by retention."""
        while self.returned:
            offset, lease = self.returned[0]
            if lease.envelope is not UNREAD or not start <= offset < stop:
                return
            heappop(self.returned)
            self.source.unready(lease)
            self.source.settle(lease)
