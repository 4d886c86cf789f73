"""Messages held back by `x-delay`. They live in the store, in order of due time.

Each is a key. A large one lies in a log, where its other destinations can share it, and the key
has only its offset.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final

import msgspec

from broker.memory import SHARED_BYTES
from broker.messages import NO_ADDRESS, Envelope, Item
from broker.shard import keys
from broker.shard.journal import CONGESTED_BYTES
from broker.shard.log import Log
from broker.shard.packing import pack_rows, unpack, unpack_rows
from broker.store import Entry, Pairs

if TYPE_CHECKING:
    from broker.shard.shard import Shard

DELAY_KIND: Final = "delay"
SCRATCH_KIND: Final = "scratch"  # for owners that do not outlive the process
# A scan asks for twice what the last one released: few for a trickle, soon a page for a flood.
FEWEST_MESSAGES: Final = 16
PAGE_MESSAGES: Final = 1000
PAGE_BYTES: Final = 1024 * 1024
# Among its owner's logs, the index of the one for delayed messages. No partition has it.
LOG_INDEX: Final = (1 << 20) - 1
# In a commit that is already large, as a wide fan-out makes it, even this much goes to the log.
CROWDED_BYTES: Final = 256
# A row is a MessagePack array, and an offset in the log has this before it instead.
IN_LOG: Final = b"\0"


def served(envelope: Envelope, now: int) -> Envelope:
    """The message after its delay. The header is negated, so that it applies once."""
    props = msgspec.structs.replace(envelope.props, delay_ms=-envelope.props.delay_ms)
    return envelope.resent(now, envelope.address, props)


class Delays:
    """A queue's or group's delayed messages. `release` gets each when due, with its index."""

    def __init__(
        self, shard: Shard, owner: int, durable: bool, release: Callable[[Item, int], None]
    ) -> None:
        self.count = 0
        self.size = 0
        self._shard = shard
        self._journal = shard.journal
        self._release = release
        self._kind = DELAY_KIND if durable else SCRATCH_KIND
        self._owner = owner
        self._timer = shard.timer(self._scan)
        self._log: Log | None = None
        self._serial = 0  # keeps the order of messages that are due together
        self._clears = 0
        self._released = 0  # by the last scan
        self._scanning = False
        self._again = False
        self._dirty = False

    def load(self) -> None:
        if self._shard.has_log(self._owner, LOG_INDEX):
            self._bodies()
        value = self._journal.get(keys.key(self._kind, self._owner))
        if value is not None:
            self.count, self.size, self._serial = keys.unpack(value, tuple[int, int, int])
            self._timer.by(self._shard.clock.now())

    def add(self, item: Item, index: int = 0) -> None:
        envelope = item.envelope
        due = envelope.arrival + envelope.props.delay_ms
        self._serial += 1
        key = keys.key(self._kind, self._owner, due, self._serial, index, item.offset)
        crowded = self._journal.size > CONGESTED_BYTES
        if len(envelope.data) < (CROWDED_BYTES if crowded else SHARED_BYTES):
            self._journal.put(key, pack_rows([item], item.offset))
        else:
            log = self._bodies()
            self._journal.put(key, IN_LOG + keys.pack((log.end, envelope.size)))
            log.add_alone(Item(log.end, envelope, item.options))
        self._count(1, envelope.size)
        self._timer.by(due)

    def clear(self) -> None:
        if self.count:
            self._journal.erase(keys.under(self._kind, self._owner))
        if self._log is not None:
            self._log.trim(self._log.end)
        self.count = self.size = 0
        self._clears += 1
        self._scanning = False
        self._timer.cancel()

    def close(self) -> None:
        self._clears += 1
        self._timer.close()

    def erase(self) -> None:
        self.clear()
        if self._log is not None:
            self._log.delete()

    def stored_at(self) -> tuple[tuple[bytes, bytes], Log | None]:
        """The range of the messages' keys, and the log of the large ones if there is one."""
        return keys.under(self._kind, self._owner), self._log

    def _bodies(self) -> Log:
        if self._log is None:
            self._log = self._shard.open_log(self._owner, LOG_INDEX, False)
        return self._log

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
        scan = partial(self._shard.throttle.scan, start + b"\0", stop, limit, scanned)
        self._journal.when_durable(scan)

    def _scanned(self, clears: int, count: int, size: int, pairs: Pairs) -> None:
        if clears == self._clears:
            if not pairs:  # those that were counted have been lost in a repair
                self._count(-count, -size)
            self._released = 0
            self._release_due(pairs)

    def _release_due(self, pairs: Pairs) -> None:
        now = self._shard.clock.now()
        while self._released < len(pairs):
            key, value = pairs[self._released]
            due = keys.number_at(key, 4)
            if due > now:
                self._scanning = False
                self._timer.by(now if self._again else due)
                return
            if self._released and not self._shard.throttle.open:
                break
            if value.startswith(IN_LOG):
                offset, size = keys.unpack(value[1:], tuple[int, int])
                done = partial(self._read, self._clears, pairs, offset, size)
                self._shard.throttle.read(self._bodies(), offset, done)
                return
            item = unpack_rows(value, keys.number_at(key))[0]
            self._release_one(key, item, item.envelope.size)
        self._scanning = False
        self._scan()

    def _read(self, clears: int, pairs: Pairs, offset: int, size: int, page: list[Entry]) -> None:
        if clears != self._clears:
            return
        key, log, item = pairs[self._released][0], self._bodies(), None
        if page and page[0].base == offset:  # unless it has been lost in a repair
            item = unpack(page[0], NO_ADDRESS)[0]
            item.offset = keys.number_at(key)
        log.drop(offset, offset + 1)
        self._release_one(key, item, size)
        if clears == self._clears:
            self._release_due(pairs)

    def _release_one(self, key: bytes, item: Item | None, size: int) -> None:
        shard = self._shard
        self._journal.delete(key)
        self._released += 1
        self._count(-1, -size)
        if item is not None:
            paced = self._journal.paced
            item.envelope = served(shard.memory.shared(item.envelope), shard.clock.now())
            self._release(item, keys.number_at(key, 2))
            shard.throttle.spend(1, size, paced)
