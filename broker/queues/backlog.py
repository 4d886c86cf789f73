"""A queue's cursor, which owns its log: it keeps what fits in memory, and drops what is settled.

A durable message is always written. Any other is written only when memory has no room for it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.delivery.cursor import Cursor
from broker.delivery.lease import Lease
from broker.delivery.ledger import NO_TTL
from broker.envelope import DURABLE, Envelope, Item
from broker.log import PAGE_BYTES, Log
from broker.memory import PLACE_BYTES
from broker.message import USUAL, Terms

if TYPE_CHECKING:
    from broker.delivery.source import Source

# One queue's share of the cache: some thousands of small messages, a few socket reads' worth.
AHEAD_BYTES: Final = 4 * 1024 * 1024


class Backlog(Cursor):
    def __init__(self, source: Source, priority: int, log: Log) -> None:
        super().__init__(source, priority, log)
        self.fresh = 0  # messages never delivered
        self.fresh_bytes = 0
        self._inherited = log.end  # below this, what is not durable is left from an earlier run
        self.loaded = log.end
        self.ledger.next = log.end
        self.ledger.on_settled = self._give_up
        log.on_visible = self._revealed

    def load(self) -> bool:
        found = super().load()
        self.log.end = max(self.log.end, self.ledger.next)
        self.fresh, self.fresh_bytes = self.ledger.fresh, self.ledger.fresh_bytes
        self.source.ready += self.fresh
        self.source.ready_bytes += self.fresh_bytes
        if self.log.start < self.ledger.floor():
            self.ledger.touch()
        return found

    def fits(self, envelope: Envelope) -> bool:
        """Whether a new message can wait in memory."""
        if not self.fresh:
            return not self.memory.cache_full or len(envelope.data) < 1024
        caught_up = self.loaded == self.log.end
        return caught_up and self.ahead_bytes < AHEAD_BYTES and not self.memory.cache_full

    def pass_through(self, envelope: Envelope, terms: Terms) -> Lease:
        """A lease for a message that goes straight to a consumer."""
        offset = self.log.end
        self.log.end = self.loaded = self.ledger.next = offset + 1
        return Lease(self, offset, envelope, terms, False)

    def add(self, envelope: Envelope, terms: Terms, durable: bool) -> None:
        log = self.log
        lease = Lease(self, log.end, envelope, terms, durable)
        if not self.fresh:
            self.loaded = self.ledger.next = log.end
        self._note_expiry(envelope)
        fits = self.fits(envelope) and (durable or not self.source.spills())
        if fits:
            self.keep(lease)
            self.loaded = lease.offset + 1
        if durable or not fits:
            log.add(lease)
        else:
            log.end = lease.offset + 1
        self._count(lease, 1)

    def passed(self, lease: Lease) -> None:
        self._count(lease, -1)
        if lease.offset < self.log.visible or self.log.writing:
            self.ledger.touch()

    def lives(self, item: Item) -> bool:
        """False for a transient message that an earlier run wrote to save memory."""
        return item.offset >= self._inherited or is_durable(item.envelope, item.terms)

    def accept(self, item: Item) -> None:
        if self.lives(item):
            durable = self.source.durable and is_durable(item.envelope, item.terms)
            self.keep(self.lease_of(item, durable))

    def has_more(self) -> bool:
        return self.fresh > len(self.ahead)

    def has_little(self) -> bool:
        return self.fresh_bytes + self.fresh * PLACE_BYTES < PAGE_BYTES // 16

    def earliest_expiry(self) -> int:
        if self.resting:
            return self.expiry
        ttl, own = self.source.policy.ttl_ms, self.ledger.least_ttl
        if own != NO_TTL and (ttl is None or own < ttl):
            ttl = own
        return 0 if ttl is None else max(1, self.ledger.oldest + ttl)

    def refill(self) -> None:
        if not self.fresh:
            return
        if self.loaded < self.log.visible:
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

    def _revealed(self) -> None:
        if self.log.journal.wide:
            self.source.wake()
        else:
            self.source.dispatch()

    def _note_expiry(self, envelope: Envelope) -> None:
        ledger = self.ledger
        if not (self.fresh or self.source.unsettled.count):
            ledger.oldest, ledger.least_ttl = envelope.arrival, NO_TTL
        elif envelope.arrival < ledger.oldest:
            ledger.oldest = envelope.arrival
        if envelope.handling is not USUAL:
            ttl = envelope.handling.ttl_ms
            if ttl is not None and (ledger.least_ttl == NO_TTL or ttl < ledger.least_ttl):
                ledger.least_ttl = ttl

    def _forget_fresh(self) -> None:
        self.source.ready -= self.fresh
        self.source.ready_bytes -= self.fresh_bytes
        self.fresh = self.fresh_bytes = self.ledger.fresh = self.ledger.fresh_bytes = 0

    def _count(self, lease: Lease, change: int) -> None:
        self.fresh += change
        self.fresh_bytes += change * lease.size
        if lease.durable:
            self.ledger.fresh += change
            self.ledger.fresh_bytes += change * lease.size
            self.ledger.touch()

    def _give_up(self, start: int, stop: int) -> None:
        if not self.log.stored and not self.log.writing:
            return
        if start:
            self.log.drop(start, stop)
        else:
            self.log.trim(stop)


def is_durable(envelope: Envelope, terms: Terms) -> bool:
    return envelope.flags & DURABLE != 0 and terms.qos > 0
