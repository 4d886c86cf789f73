"""A position in one log. It yields requeued messages first, and then undelivered ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Final

from broker.delivery.ack_state import AckState
from broker.delivery.delivery import UNREAD, Delivery, Stage
from broker.memory import OVERHEAD_BYTES, MemoryBudget
from broker.messages import NO_ADDRESS, PLAIN, Item
from broker.shard import PAGE_BYTES, Log, PageReader, unpack
from broker.store import Entry

if TYPE_CHECKING:
    from broker.delivery.dispatcher import Dispatcher

# While the cache is full, an idle cursor keeps this much read-ahead. That is quartered for each
# further multiple of the cache's size that is in use.
IDLE_BYTES: Final = 32 * 1024

# Stands for the read-ahead of every cursor that has none, as an empty deque takes 0.8 KB or more.
NONE_AHEAD: Final[deque[Delivery]] = deque(maxlen=0)

Heap = list[tuple[int, Delivery]]  # by offset


class Cursor(PageReader):
    """`ahead` holds the undelivered messages below `loaded`; the rest are read when wanted."""

    def __init__(self, dispatcher: Dispatcher, index: int, log: Log) -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.index = index  # a queue's priority, or a topic's partition
        self.log = log
        self.memory: MemoryBudget = dispatcher.shard.memory
        self.ack_state = AckState(
            dispatcher.shard.journal, dispatcher.id, index, dispatcher.durable
        )
        self.ahead = NONE_AHEAD
        self.ahead_bytes = 0
        self.returned: Heap = []
        self.dying: Heap = []  # dead messages that wait for their bodies, or for the throttle
        self.loaded = 0
        self.seen = 0  # consumers have had their chance at everything below this
        self.head_evicted = False  # the next message has been read, and evicted from memory
        self.expiry = 0  # when that evicted message expires, or 0
        self._pager = dispatcher.shard.pager
        self._paged = False  # `ahead` has held a page
        self._wanted = 0  # the offset that is being read
        self._recovered: list[Delivery] = []  # those whose bodies the last page brought back
        self._moves = 0  # a page asked for before the cursor was moved is of no use

    def limit(self) -> int:
        """The offset up to which the log may be read."""
        return self.log.high_watermark

    def read(self, offset: int, done: Callable[[list[Entry], int], None]) -> None:
        self.log.fetch(offset, self.page_bytes(offset), done)

    def page_bytes(self, offset: int) -> int:
        return PAGE_BYTES

    def items(self, entry: Entry) -> list[Item]:
        return unpack(entry, NO_ADDRESS)

    def accept(self, item: Item) -> None:
        """Take a message that was read from the log, if it is one to deliver."""
        self.keep(self.delivery_of(item, True))

    def delivery_of(self, item: Item, durable: bool) -> Delivery:
        """Wrap a message that was read from the log."""
        envelope = self.memory.shared(item.envelope)
        delivery = Delivery(self, item.offset, envelope, item.options, durable)
        delivery.stored = True
        return delivery

    def load(self) -> bool:
        """Restore stored progress, if there is any."""
        rows = self.ack_state.load()
        self.loaded = self.ack_state.next
        self.seen = self.log.end
        if self.dispatcher.shard.crashed and self.ack_state.next < self.log.end:
            self.ack_state.maybe_delivered = self.log.end
            self.ack_state.touch()
        for offset, size, delivery_count, due, step in rows or ():
            delivery = Delivery(self, offset, UNREAD, PLAIN, True)
            delivery.size, delivery.delivery_count, delivery.step = size, delivery_count, step
            self.ack_state.restore(delivery)
            self.dispatcher.requeue(delivery, due)
        return rows is not None

    def stalled(self) -> bool:
        """Whether the next message is on its way from, or to, the store."""
        return self.reading

    def peek(self) -> Delivery | None:
        """The next message, if it is in memory."""
        if self.returned:
            delivery = self.returned[0][1]
            return None if delivery.envelope is UNREAD else delivery
        return self.peek_fresh()

    def peek_fresh(self) -> Delivery | None:
        """The first message that was never delivered, if it is in memory."""
        if not self.ahead:
            return None
        delivery = self.ahead[0]
        return None if delivery.durable and delivery.offset >= self.log.high_watermark else delivery

    def head_unread(self) -> bool:
        """Whether there may be a next message that is not in memory."""
        if self.returned:
            return self.returned[0][1].envelope is UNREAD
        return not self.ahead and self.has_more()

    def has_more(self) -> bool:
        """Whether the log may have undelivered messages past those in `ahead`."""
        return self.loaded < self.limit()

    def read_head(self) -> Delivery | None:
        """As `peek`, having asked for the next message if it is not in memory."""
        if self.head_unread():
            if self.returned:
                self.read_again(self.returned[0][0])
            else:
                self.refill()
        return self.peek()

    def read_again(self, offset: int) -> None:
        """Reload the body of an unsettled message. After a read of the store, dispatch runs."""
        if offset < self.log.high_watermark:
            self._fetch(offset, False)
            return
        for item in self.log.unwritten():
            if item.offset == offset:
                self._recover(item)
        self._forget_unread(offset, offset + 1)

    def earliest_expiry(self) -> int:
        """A time before which a head that is not in memory cannot expire, or 0 if it never can."""
        return 0

    def pop(self, delivery: Delivery) -> None:
        """Remove the delivery that `peek` or `peek_fresh` gave."""
        if self.returned and self.returned[0][1] is delivery:
            heappop(self.returned)
            return
        self.ahead.popleft()
        self._uncount(delivery)
        self.ack_state.next = delivery.offset + 1 if self.ahead else self.loaded
        if self._paged and not self.ahead:
            self.ahead, self._paged = NONE_AHEAD, False  # an emptied one keeps 8 KB of blocks
        self.passed(delivery)

    def passed(self, delivery: Delivery) -> None:
        """Called when the cursor moves past a message for the first time."""
        self.ack_state.touch()

    def put_back(self, delivery: Delivery) -> None:
        self.head_evicted = False
        heappush(self.returned, (delivery.offset, delivery))

    def keep(self, delivery: Delivery) -> None:
        if self.ahead is NONE_AHEAD:
            self.ahead = deque()
        self.ahead.append(delivery)
        self.ahead_bytes += len(delivery.envelope.data) + OVERHEAD_BYTES
        self.memory.ready.add(delivery.envelope.data, delivery.envelope)

    def shrink(self) -> None:
        """Evict messages that can be read again, if the cache is full."""
        head, memory = self.peek(), self.memory
        expiry = 0 if head is None else self.dispatcher.expiry(head)
        for delivery in self._recovered:
            if delivery.stage is not Stage.UNACKED:
                self.dispatcher.page_out(delivery)
        self._recovered = []
        if memory.cache_full:
            overfull = min(8, memory.ready_bytes // (memory.cache_bytes + 1) - 1)
            kept = IDLE_BYTES >> 2 * max(0, overfull)
            while self.ahead_bytes > kept and self.ahead[-1].stored:
                delivery = self.ahead.pop()
                self._uncount(delivery)
                self.loaded = delivery.offset
                self.unloaded(delivery)
            if self._paged:
                self.ahead = deque(self.ahead)
        if head is not None and self.head_unread():
            self.head_evicted, self.expiry = True, expiry

    def unloaded(self, delivery: Delivery) -> None:
        """Called for each message that is evicted from the read-ahead."""

    def refill(self) -> None:
        if self.loaded < self.limit():
            self._fetch(self.loaded, self.has_little())

    def has_little(self) -> bool:
        """Whether what is left to read is known to be far less than a page."""
        return False

    def move(self, offset: int) -> None:
        """Forget what is ready, and go on from an offset."""
        for _, delivery in self.returned:
            self.dispatcher.uncount_ready(delivery)
            self.dispatcher.settle(delivery)
        self.returned = []
        self.ack_state.maybe_delivered = 0
        self.rewind(offset)

    def rewind(self, offset: int) -> None:
        """Forget what was read ahead, and read on from an offset."""
        for delivery in self.ahead:
            self.unloaded(delivery)
        self._drop_read_ahead()
        self.reading = self.head_evicted = False
        self.loaded = offset
        self.ack_state.next = offset
        self.ack_state.touch()

    def close(self) -> None:
        self._drop_read_ahead()
        self.ack_state.close()
        self.returned, self.dying = [], []

    def read_page(self) -> None:
        """The pager has room for the page that was asked for."""
        if self.log.ready(self._wanted, partial(self._ask_again, self._moves)):
            self.read(self._wanted, partial(self._fetched, self._moves, self._wanted))
        else:
            self._pager.forget(self)  # others read while this waits for the object store

    def _ask_again(self, moves: int) -> None:
        if moves == self._moves:
            self._pager.request(self, True)

    def _drop_read_ahead(self) -> None:
        self._moves += 1
        self._pager.forget(self)
        self._recovered = []
        while self.ahead:
            self._uncount(self.ahead.pop())

    def _uncount(self, delivery: Delivery) -> None:
        self.ahead_bytes -= len(delivery.envelope.data) + OVERHEAD_BYTES
        self.memory.ready.remove(delivery.envelope.data)

    def _fetch(self, offset: int, small: bool) -> None:
        if not self.reading:
            self.reading, self.head_evicted, self._wanted = True, False, offset
            self._pager.request(self, small)

    def _fetched(self, moves: int, offset: int, entries: list[Entry], end: int) -> None:
        if moves != self._moves:
            return
        self.reading = self.first_page = False
        self._pager.absorbed(self)
        try:
            self._absorb(offset, entries, end)
            self.dispatcher.dispatch()
        finally:
            kept = [each for each in self._recovered if each.counted and not each.held]
            self._recovered = kept
            self._pager.holds(self, self.ahead_bytes + sum([each.size for each in kept]))

    def _absorb(self, start: int, entries: list[Entry], end: int) -> None:
        limit = self.limit()
        follows = start <= self.loaded < end
        for delivery in self._recovered:
            if not delivery.held and not (delivery.offset < end and self._is_next(delivery)):
                self.dispatcher.page_out(delivery)
        self._recovered = []
        for entry in entries:
            for item in self.items(entry):
                if item.offset < self.ack_state.next:
                    self._recover(item)
                elif follows and self.loaded <= item.offset < limit:
                    self.accept(item)
        if follows:
            self._paged = True
            self.loaded = max(self.loaded, min(end, limit))
            if not self.ahead:
                self.ack_state.next = self.loaded
                self.ack_state.touch()
        self._forget_unread(start, max(end, start + 1))

    def _is_next(self, delivery: Delivery) -> bool:
        """Whether a body would be asked for again at once, if it left memory."""
        if delivery.stage is Stage.READY and delivery.consumer is not None:
            return True
        return any(heap and heap[0][1] is delivery for heap in (self.returned, self.dying))

    def _recover(self, item: Item) -> None:
        delivery = self.ack_state.get(item.offset)
        if delivery is None or delivery.held:
            return
        if delivery.envelope is UNREAD and delivery.counted:
            delivery.options = item.options
            self.dispatcher.page_in(delivery, self.memory.shared(item.envelope))
            self._recovered.append(delivery)

    def _forget_unread(self, start: int, stop: int) -> None:
        """Settle the deliveries whose messages a page shows to be gone, as by retention."""
        dispatcher = self.dispatcher
        for each in dispatcher.sticky:
            if each.cursor is self and each.envelope is UNREAD and start <= each.offset < stop:
                each.consumer = None  # so the next pass puts it among the returned
        for heap in (self.returned, self.dying):
            while heap and heap[0][1].envelope is UNREAD and start <= heap[0][0] < stop:
                delivery = heappop(heap)[1]
                if heap is self.returned:
                    dispatcher.uncount_ready(delivery)
                dispatcher.settle(delivery)
