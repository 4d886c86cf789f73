"""Which message of one log comes next: the earliest returned, else the first undelivered."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Final

from broker.delivery.lease import UNREAD, Lease, Stage
from broker.delivery.ledger import Ledger
from broker.envelope import Item
from broker.log import PAGE_BYTES, Log
from broker.memory import PLACE_BYTES, MemoryBudget
from broker.message import PLAIN
from broker.packing import unpack
from broker.store.changes import Entry

if TYPE_CHECKING:
    from broker.delivery.source import Source

# While the cache is full, a cursor that is not being read keeps this much of what it has. It keeps
# a quarter as much for each time that the cache is full over again.
RESTING_BYTES: Final = 32 * 1024

Heap = list[tuple[int, Lease]]  # by offset


class Cursor:
    """`ahead` holds the undelivered messages below `loaded`; the rest are read when wanted."""

    def __init__(self, source: Source, index: int, log: Log) -> None:
        self.source = source
        self.index = index  # a queue's priority, or a topic's partition
        self.log = log
        self.memory: MemoryBudget = source.space.memory
        self.ledger = Ledger(log.journal, source.id, index, source.durable)
        self.ahead: deque[Lease] = deque()
        self.ahead_bytes = 0
        self.returned: Heap = []
        self.dying: Heap = []  # dead messages that wait for their bodies, or for the throttle
        self.loaded = 0
        self.seen = 0  # consumers have had their chance at everything below this
        self.reading = False
        self.first_page = False  # it has read nothing since its source gained a first consumer
        self.resting = False  # it has seen its head and let it go, so it knows when that expires
        self.expiry = 0  # of that head, if it has one
        self._pager = source.space.pager
        self._paged = False  # `ahead` has held a page
        self._wanted = 0  # the offset that is being read
        self._recovered: list[Lease] = []  # those whose bodies the last page brought back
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
        self.keep(self.lease_of(item, True))

    def lease_of(self, item: Item, durable: bool) -> Lease:
        """A lease for a message that was read from the log."""
        lease = Lease(self, item.offset, self.memory.shared(item.envelope), item.terms, durable)
        lease.stored = True
        return lease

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
        """The next message, if it is in memory."""
        if self.returned:
            lease = self.returned[0][1]
            return None if lease.envelope is UNREAD else lease
        return self.peek_fresh()

    def peek_fresh(self) -> Lease | None:
        """The first message that was never delivered, if it is in memory."""
        if not self.ahead:
            return None
        lease = self.ahead[0]
        return None if lease.durable and lease.offset >= self.log.visible else lease

    def head_unread(self) -> bool:
        """Whether there may be a next message that is not in memory."""
        if self.returned:
            return self.returned[0][1].envelope is UNREAD
        return not self.ahead and self.has_more()

    def has_more(self) -> bool:
        """Whether the log may have undelivered messages past those in `ahead`."""
        return self.loaded < self.limit()

    def read_head(self) -> Lease | None:
        """As `peek`, having asked for the next message if it is not in memory."""
        if self.head_unread():
            if self.returned:
                self.read_again(self.returned[0][0])
            else:
                self.refill()
        return self.peek()

    def read_again(self, offset: int) -> None:
        """Bring back the body of an unsettled message. A pass follows if that takes the store."""
        if offset < self.log.visible:
            self._fetch(offset, False)
            return
        for item in self.log.unwritten():
            if item.offset == offset:
                self._recover(item)
        self._forget_unread(offset, offset + 1)

    def earliest_expiry(self) -> int:
        """A time before which a head that is not in memory cannot expire, or 0 if it never can."""
        return 0

    def pop(self, lease: Lease) -> None:
        """Take out the lease that `peek` or `peek_fresh` gave."""
        if self.returned and self.returned[0][1] is lease:
            heappop(self.returned)
            return
        self.ahead.popleft()
        self._uncount(lease)
        self.ledger.next = lease.offset + 1 if self.ahead else self.loaded
        if self._paged and not self.ahead:
            self.ahead, self._paged = deque(), False  # an emptied one keeps 8 KB of blocks
        self.passed(lease)

    def passed(self, lease: Lease) -> None:
        """A message is no longer one that was never delivered."""
        self.ledger.touch()

    def put_back(self, lease: Lease) -> None:
        self.resting = False
        heappush(self.returned, (lease.offset, lease))

    def keep(self, lease: Lease) -> None:
        self.ahead.append(lease)
        self.ahead_bytes += len(lease.envelope.data) + PLACE_BYTES
        self.memory.ready.add(lease.envelope.data, lease.envelope)

    def shrink(self) -> None:
        """Give a full cache back what can be read again."""
        head, memory = self.peek(), self.memory
        expiry = 0 if head is None else self.source.expiry(head)
        for lease in self._recovered:
            if lease.stage is not Stage.HELD:
                self.source.page_out(lease)
        self._recovered = []
        if memory.cache_full:
            overfull = min(8, memory.ready_bytes // (memory.cache_bytes + 1) - 1)
            kept = RESTING_BYTES >> 2 * max(0, overfull)
            while self.ahead_bytes > kept and self.ahead[-1].stored:
                lease = self.ahead.pop()
                self._uncount(lease)
                self.loaded = lease.offset
                self.unloaded(lease)
            if self._paged:
                self.ahead = deque(self.ahead)
        if head is not None and self.head_unread():
            self.resting, self.expiry = True, expiry

    def unloaded(self, lease: Lease) -> None:
        """A message that was read ahead is left to be read again."""

    def refill(self) -> None:
        if self.loaded < self.limit():
            self._fetch(self.loaded, self.has_little())

    def has_little(self) -> bool:
        """Whether what is left to read is known to be far less than a page."""
        return False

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
        for lease in self.ahead:
            self.unloaded(lease)
        self._let_go()
        self.reading = self.resting = False
        self.loaded = offset
        self.ledger.next = offset
        self.ledger.touch()

    def close(self) -> None:
        self._let_go()
        self.ledger.close()
        self.returned, self.dying = [], []

    def read_page(self) -> None:
        """The pager has room for the page that was asked for."""
        self.read(self._wanted, partial(self._fetched, self._moves, self._wanted))

    def _let_go(self) -> None:
        self._moves += 1
        self._pager.forget(self)
        self._recovered = []
        while self.ahead:
            self._uncount(self.ahead.pop())

    def _uncount(self, lease: Lease) -> None:
        self.ahead_bytes -= len(lease.envelope.data) + PLACE_BYTES
        self.memory.ready.remove(lease.envelope.data)

    def _fetch(self, offset: int, small: bool) -> None:
        if not self.reading:
            self.reading, self.resting, self._wanted = True, False, offset
            self._pager.request(self, small)

    def _fetched(self, moves: int, offset: int, entries: list[Entry], end: int) -> None:
        if moves != self._moves:
            return
        self.reading = self.first_page = False
        self._pager.absorbed(self)
        try:
            self._absorb(offset, entries, end)
            self.source.dispatch()
        finally:
            kept = [each for each in self._recovered if each.counted and not each.held]
            self._recovered = kept
            self._pager.holds(self, self.ahead_bytes + sum([each.size for each in kept]))

    def _absorb(self, start: int, entries: list[Entry], end: int) -> None:
        limit = self.limit()
        follows = start <= self.loaded < end
        for lease in self._recovered:
            if not lease.held and not (lease.offset < end and self._is_next(lease)):
                self.source.page_out(lease)
        self._recovered = []
        for entry in entries:
            for item in self.items(entry):
                if item.offset < self.ledger.next:
                    self._recover(item)
                elif follows and self.loaded <= item.offset < limit:
                    self.accept(item)
        if follows:
            self._paged = True
            self.loaded = max(self.loaded, min(end, limit))
            if not self.ahead:
                self.ledger.next = self.loaded
                self.ledger.touch()
        self._forget_unread(start, max(end, start + 1))

    def _is_next(self, lease: Lease) -> bool:
        """Whether a body would be asked for again at once, if it left memory."""
        if lease.stage is Stage.READY and lease.consumer is not None:
            return True
        return any(heap and heap[0][1] is lease for heap in (self.returned, self.dying))

    def _recover(self, item: Item) -> None:
        lease = self.ledger.get(item.offset)
        if lease is not None and lease.envelope is UNREAD and lease.counted and not lease.held:
            lease.terms = item.terms
            self.source.page_in(lease, self.memory.shared(item.envelope))
            self._recovered.append(lease)

    def _forget_unread(self, start: int, stop: int) -> None:
        """Settle the leases whose messages a page shows to be gone, as by retention."""
        source = self.source
        for lease in source.promised:
            if lease.cursor is self and lease.envelope is UNREAD and start <= lease.offset < stop:
                lease.consumer = None  # so the next pass puts it among the returned
        for heap in (self.returned, self.dying):
            while heap and heap[0][1].envelope is UNREAD and start <= heap[0][0] < stop:
                lease = heappop(heap)[1]
                if heap is self.returned:
                    source.unready(lease)
                source.settle(lease)
