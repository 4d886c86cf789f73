"""A queue's cursor, which owns its log: it keeps what fits in memory, and drops what is settled.

A durable message is always written. Any other is written only when memory has no room for it.
"""

from typing import Final

from broker.delivery import NO_TTL, Cursor, Delivery, Dispatcher
from broker.memory import OVERHEAD_BYTES, SHARED_BYTES
from broker.messages import DURABLE, PLAIN, USUAL, Envelope, Item, SubscriptionOptions
from broker.shard import PAGE_BYTES, READS, Log
from broker.store import BULK_BYTES

# One queue's share of the cache: some thousands of small messages, a few socket reads' worth.
AHEAD_BYTES: Final = 4 * 1024 * 1024
# A queue with a consumer keeps this many messages whatever their size, while the cache is `roomy`.
AHEAD_MESSAGES: Final = 1024


class Backlog(Cursor):
    def __init__(self, dispatcher: Dispatcher, priority: int, log: Log) -> None:
        super().__init__(dispatcher, priority, log)
        self.fresh = 0  # messages never delivered
        self.fresh_bytes = 0
        self._inherited = log.end  # below this, what is not durable is left from an earlier run
        self._large = False  # the last message that was read from the log
        self.loaded = log.end
        self.ack_state.next = log.end
        self.ack_state.on_settled = self._drop_settled
        log.on_high_watermark = self._committed

    def load(self) -> bool:
        found = super().load()
        self.log.end = max(self.log.end, self.ack_state.next)
        self.fresh, self.fresh_bytes = self.ack_state.fresh, self.ack_state.fresh_bytes
        self.dispatcher.ready += self.fresh
        self.dispatcher.ready_bytes += self.fresh_bytes
        if self.log.start < self.ack_state.floor():
            self.ack_state.touch()
        return found

    @property
    def roomy(self) -> bool:
        """Whether the cache has room for all the largest pages that may be read at once."""
        room = self.memory.cache_bytes - self.memory.ready_bytes
        return room >= READS * BULK_BYTES and not self._pager.crowded

    def fits(self, envelope: Envelope) -> bool:
        """Whether a new message can wait in memory."""
        if not self.fresh:
            return not self.memory.cache_full or len(envelope.data) < 1024
        if self.loaded != self.log.end or self.memory.cache_full:
            return False
        return self.ahead_bytes < AHEAD_BYTES or (
            self.fresh < AHEAD_MESSAGES and len(self.dispatcher.consumers) > 0 and self.roomy
        )

    def pass_through(self, envelope: Envelope, options: SubscriptionOptions) -> Delivery:
        """Wrap a message that goes straight to a consumer."""
        offset = self.log.end
        self.log.end = self.loaded = self.ack_state.next = offset + 1
        return Delivery(self, offset, envelope, options, False)

    def add(self, envelope: Envelope, options: SubscriptionOptions, durable: bool) -> None:
        log = self.log
        delivery = Delivery(self, log.end, envelope, options, durable)
        if not self.fresh:
            self.loaded = self.ack_state.next = log.end
        self._track_expiry(envelope)
        fits = self.fits(envelope) and (durable or not self.dispatcher.spills())
        if fits:
            self.keep(delivery)
            self.loaded = delivery.offset + 1
        if durable or not fits:
            log.add(delivery)
        else:
            log.end = delivery.offset + 1
        self._count(delivery, 1, delivery.size)

    def passed(self, delivery: Delivery) -> None:
        self._count(delivery, -1, -delivery.size)
        if delivery.offset < self.log.high_watermark or self.log.writing:
            self.ack_state.touch()

    def survives(self, item: Item) -> bool:
        """False for a transient message that an earlier run wrote to save memory."""
        return item.offset >= self._inherited or is_durable(item.envelope, item.options)

    def accept(self, item: Item) -> None:
        if self.survives(item):
            self._large = item.envelope.size >= SHARED_BYTES
            durable = self.dispatcher.durable and is_durable(item.envelope, item.options)
            self.keep(self.delivery_of(item, durable))

    def has_more(self) -> bool:
        return self.fresh > len(self.ahead)

    def page_bytes(self, offset: int) -> int:
        """A usual page holds so few large messages that a consumer could never catch up."""
        draining = offset == self.loaded and self.dispatcher.has_room()
        return BULK_BYTES if draining and self._large and self.roomy else PAGE_BYTES

    def has_little(self) -> bool:
        return self.fresh_bytes + self.fresh * OVERHEAD_BYTES < PAGE_BYTES // 16

    def earliest_expiry(self) -> int:
        if self.head_evicted:
            return self.expiry
        ttl, own = self.dispatcher.policy.ttl_ms, self.ack_state.least_ttl
        if own != NO_TTL and (ttl is None or own < ttl):
            ttl = own
        return 0 if ttl is None else max(1, self.ack_state.oldest + ttl)

    def refill(self) -> None:
        if not self.fresh:
            return
        if self.loaded < self.log.high_watermark:
            super().refill()
            return
        for item in self.log.unwritten():
            if item.offset >= self.loaded:
                self.accept(item)
        self.loaded = self.log.end
        if not self.ahead:  # `triwire repair` has left out messages that are still counted
            self._forget_fresh()
            self.rewind(self.log.end)

    def stalled(self) -> bool:
        return (self.fresh > 0 or bool(self.returned)) and self.peek() is None

    def purge(self) -> None:
        self._forget_fresh()
        self.move(self.log.end)

    def _committed(self) -> None:
        if self.log.journal.wide:
            self.dispatcher.wake()
        else:
            self.dispatcher.dispatch()

    def _track_expiry(self, envelope: Envelope) -> None:
        ack_state = self.ack_state
        if not (self.fresh or self.dispatcher.unsettled.count):
            ack_state.oldest, ack_state.least_ttl = envelope.arrival, NO_TTL
        elif envelope.arrival < ack_state.oldest:
            ack_state.oldest = envelope.arrival
        if envelope.props is not USUAL:
            ttl = envelope.props.ttl_ms
            if ttl is not None and (ack_state.least_ttl == NO_TTL or ttl < ack_state.least_ttl):
                ack_state.least_ttl = ttl

    def _forget_fresh(self) -> None:
        self.dispatcher.ready -= self.fresh
        self.dispatcher.ready_bytes -= self.fresh_bytes
        self.fresh = self.fresh_bytes = self.ack_state.fresh = self.ack_state.fresh_bytes = 0

    def _count(self, delivery: Delivery, messages: int, size: int) -> None:
        self.fresh += messages
        self.fresh_bytes += size
        if delivery.durable:
            self.ack_state.fresh += messages
            self.ack_state.fresh_bytes += size
            self.ack_state.touch()

    def _drop_settled(self, start: int, stop: int) -> None:
        if not self.log.stored and not self.log.writing:
            return
        if start:
            self.log.drop(start, stop)
        else:
            self.log.trim(stop)


def is_durable(envelope: Envelope, options: SubscriptionOptions) -> bool:
    return envelope.flags & DURABLE != 0 and (options is PLAIN or options.qos > 0)
