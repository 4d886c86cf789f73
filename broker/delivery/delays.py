"""Messages held back by `x-delay`. They live in the store, in order of due time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final

import msgspec

from broker import keys
from broker.alarm import Alarm
from broker.envelope import Envelope, Item
from broker.packing import pack_rows, unpack_rows
from broker.store.interface import Pairs

if TYPE_CHECKING:
    from broker.namespace import Namespace

KIND: Final = "delay"
SCRATCH_KIND: Final = "scratch"  # for owners that do not outlive the process
# A scan asks for twice what the last one released: few for a trickle, soon a page for a flood.
FEWEST_MESSAGES: Final = 16
PAGE_MESSAGES: Final = 1000
PAGE_BYTES: Final = 1024 * 1024


def served(envelope: Envelope, now: int) -> Envelope:
    """The message after its delay. The header is negated, so that it applies once."""
    handling = msgspec.structs.replace(envelope.handling, delay_ms=-envelope.handling.delay_ms)
    return envelope.resent(now, envelope.address, handling)


class Delays:
    """One owner's delayed messages. `release` gets each when due, with the index it came with."""

    def __init__(
        self, space: Namespace, owner: int, durable: bool, release: Callable[[Item, int], None]
    ) -> None:
        self.count = 0
        self.size = 0
        self._space = space
        self._journal = space.journal
        self._release = release
        self._kind = KIND if durable else SCRATCH_KIND
        self._owner = owner
        self._alarm = Alarm(space.clock, self._scan)
        self._serial = 0  # keeps the order of messages that are due together
        self._clears = 0
        self._released = 0  # by the last scan
        self._scanning = False
        self._again = False
        self._dirty = False

    def load(self) -> None:
        value = self._journal.get(keys.key(self._kind, self._owner))
        if value is not None:
            self.count, self.size, self._serial = keys.unpack(value, tuple[int, int, int])
            self._alarm.by(self._space.clock.now())

    def add(self, item: Item, index: int = 0) -> None:
        envelope = item.envelope
        due = envelope.arrival + envelope.handling.delay_ms
        self._serial += 1
        key = keys.key(self._kind, self._owner, due, self._serial, index, item.offset)
        self._journal.put(key, pack_rows([item], item.offset))
        self._count(1, envelope.size)
        self._alarm.by(due)

    def clear(self) -> None:
        if self.count:
            self._journal.erase(keys.under(self._kind, self._owner))
        self.count = self.size = 0
        self._clears += 1
        self._scanning = False
        self._alarm.cancel()

    def close(self) -> None:
        self._clears += 1
        self._alarm.close()

    def _count(self, count: int, size: int) -> None:
        self.count += count
        self.size += size
        if not self._dirty:
            self._dirty = True
            self._journal.before_commit(self._write)

    def _write(self) -> None:
        self._dirty = False
        key = keys.key(self._kind, self._owner)
        if self.count:
            self._journal.put(key, keys.pack((self.count, self.size, self._serial)))
        else:
            self._journal.delete(key)

    def _scan(self) -> None:
        self._again = self._scanning
        if self._scanning or not self.count:
            return
        self._scanning = True
        start, stop = keys.under(self._kind, self._owner)
        page = max(1, min(PAGE_MESSAGES, PAGE_BYTES * self.count // (self.size + 1)))
        limit = min(page, FEWEST_MESSAGES + 2 * self._released)
        scanned = partial(self._scanned, self._clears, self.count, self.size)
        self._journal.when_durable(lambda: self._journal.scan(start + b"\0", stop, limit, scanned))

    def _scanned(self, clears: int, count: int, size: int, pairs: Pairs) -> None:
        if clears == self._clears:
            if not pairs:  # those that were counted have been lost in a repair
                self._count(-count, -size)
            self._release_due(pairs)

    def _release_due(self, pairs: Pairs) -> None:
        now = self._space.clock.now()
        self._scanning, self._released = False, 0
        for key, value in pairs:
            due = keys.number_at(key, 4)
            if due > now:
                self._alarm.by(now if self._again else due)
                return
            self._journal.delete(key)
            self._released += 1
            item = unpack_rows(value, keys.number_at(key))[0]
            self._count(-1, -item.envelope.size)
            item.envelope = served(item.envelope, now)
            self._release(item, keys.number_at(key, 2))
        self._scan()
