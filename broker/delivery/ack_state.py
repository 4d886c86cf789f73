"""A cursor's stored progress: its position, and the unacknowledged offsets below it.

Unsettled offsets are kept in blocks, so that a commit rewrites only the blocks that changed, and
one stuck message costs one key however much is acknowledged after it.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Final

from broker.delivery.delivery import Delivery, Stage
from broker.shard import Journal, keys

KIND: Final = "cursor"
BLOCK_BITS: Final = 8
IN_BLOCK: Final = (1 << BLOCK_BITS) - 1
NO_TTL: Final = -1

# Offset, size, delivery count, when its retry is due, and `Delivery.step`.
Unsettled = tuple[int, int, int, int, int]


class AckState:
    def __init__(self, journal: Journal, owner: int, index: int, stored: bool) -> None:
        self.next = 0  # every offset below this is settled, or in a block
        self.fresh = 0  # a queue's durable messages from `next` on
        self.fresh_bytes = 0
        self.maybe_delivered = 0  # a crash may have hidden a delivery of anything below this
        # These two give the earliest time at which a message may expire, without reading any.
        self.oldest = 0  # no message here arrived before this
        self.least_ttl = NO_TTL  # the smallest per-message time to live
        self.unsettled = 0
        self.on_settled: Callable[[int, int], None] | None = None  # called with settled ranges
        self._journal = journal
        self._key = keys.key(KIND, owner, index)  # of the position; a block adds its number
        self._name = owner, index
        self._stored = stored
        self._blocks: dict[int, dict[int, Delivery]] = {}  # by the high and low bits of an offset
        self._numbers: list[int] = []  # of the blocks, in order
        self._changed: dict[int, None] = {}
        self._written: dict[int, None] = {}
        self._dirty = False

    def load(self) -> Iterator[Unsettled] | None:
        """Restore the position and return the unsettled; None if nothing was ever stored."""
        pairs = self._journal.load(keys.under(KIND, *self._name))
        if not pairs:
            return None
        if pairs[0][0] != self._key:  # lost in a repair
            self._journal.erase(keys.under(KIND, *self._name))
            return None
        position = keys.unpack(pairs[0][1], list[int])
        self.next, self.fresh, self.fresh_bytes, self.maybe_delivered = position[:4]
        self.oldest, self.least_ttl = position[4:] or (1, 0)  # in format 1, any may have expired
        self._written = {keys.number_at(key): None for key, _ in pairs[1:]}
        return chain.from_iterable(map(_rows, pairs[1:]))

    def floor(self) -> int:
        """The first offset that is not settled."""
        return self._first_in(self._numbers[0]) if self._numbers else self.next

    def get(self, offset: int) -> Delivery | None:
        block = self._blocks.get(offset >> BLOCK_BITS)
        return None if block is None else block.get(offset & IN_BLOCK)

    def deliveries(self) -> list[Delivery]:
        return [delivery for number in self._numbers for delivery in self._blocks[number].values()]

    def restore(self, delivery: Delivery) -> None:
        number = delivery.offset >> BLOCK_BITS
        block = self._blocks.get(number)
        if block is None:
            block = {}
            self._blocks[number] = block
            insort(self._numbers, number)
        before = len(block)
        block[delivery.offset & IN_BLOCK] = delivery
        self.unsettled += len(block) - before

    def record(self, delivery: Delivery) -> None:
        self.restore(delivery)
        self._changed[delivery.offset >> BLOCK_BITS] = None
        self.touch()

    def settle(self, offset: int) -> None:
        number = offset >> BLOCK_BITS
        block = self._blocks.get(number)
        if block is not None and block.pop(offset & IN_BLOCK, None) is not None:
            self.unsettled -= 1
            if not block:
                del self._blocks[number]
                self._numbers.pop(bisect_left(self._numbers, number))
            self._changed[number] = None
            self.touch()

    def touch(self) -> None:
        if not self._dirty:
            self._dirty = True
            self._journal.before_commit(self._write)

    def close(self) -> None:
        self._stored = False
        self.on_settled = None
        self._blocks, self._numbers = {}, []

    def _write(self) -> None:
        self._dirty = False
        changed, self._changed = self._changed, {}
        if self._stored:
            position = [self.next, self.fresh, self.fresh_bytes, self.maybe_delivered]
            position += [self.oldest, self.least_ttl]
            self._journal.put(self._key, keys.pack(position))
            for number in changed:
                self._write_block(number)
        if self.on_settled is not None:
            self.on_settled(0, self.floor())
            if self._numbers:
                gaps = {bisect_left(self._numbers, n) for n in changed if n not in self._blocks}
                for after in sorted(gaps - {0}):
                    self._report_gap(after, self.on_settled)

    def _write_block(self, number: int) -> None:
        key = self._key + number.to_bytes(8, "big")
        block = self._blocks.get(number)
        rows = [] if block is None else [_row(each) for each in block.values() if each.durable]
        if rows:
            self._written[number] = None
            self._journal.put(key, keys.pack(rows))
        elif number in self._written:
            del self._written[number]
            self._journal.delete(key)

    def _report_gap(self, after: int, settled: Callable[[int, int], None]) -> None:
        numbers = self._numbers
        start = (numbers[after - 1] << BLOCK_BITS) + max(self._blocks[numbers[after - 1]]) + 1
        stop = self._first_in(numbers[after]) if after < len(numbers) else self.next
        if start < stop:
            settled(start, stop)

    def _first_in(self, number: int) -> int:
        return (number << BLOCK_BITS) + min(self._blocks[number])


def _rows(pair: tuple[bytes, bytes]) -> list[Unsettled]:
    return keys.unpack(pair[1], list[Unsettled])


def _row(delivery: Delivery) -> Unsettled:
    due = delivery.due if delivery.stage is Stage.WAITING else 0
    return delivery.offset, delivery.size, delivery.delivery_count, due, delivery.step
