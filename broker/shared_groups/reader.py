"""A reader of a topic: one cursor on each partition, shared by its consumers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final

from broker.access.user import Right
from broker.delivery.consumer import Consumer
from broker.delivery.cursor import Cursor
from broker.delivery.dead_letters import abandon_dying
from broker.delivery.delays import served
from broker.delivery.lease import Lease
from broker.delivery.policy import Policy
from broker.delivery.source import Source
from broker.envelope import Item
from broker.errors import BrokerError, Conflict
from broker.message import USUAL
from broker.packing import unpack
from broker.store.changes import Entry
from broker.topics.portions import Portions

if TYPE_CHECKING:
    from broker.client import Client
    from broker.topics.partition import Partition
    from broker.topics.topic import Topic

GROUP: Final = "group"
# A group reads so far ahead unasked, to keep its backlog to what it will deliver: not what its tags
# filter out, nor transaction markers and aborted records.
SIFTED_BYTES: Final = 512 * 1024


class TopicCursor(Cursor):
    def __init__(self, reader: TopicReader, partition: Partition) -> None:
        super().__init__(reader, partition.index, partition.log)
        self.reader = reader
        self.partition = partition
        self._portions = Portions(partition)
        self._crowded_at = -1  # where it stood when a full cache took back what it had read

    @property
    def unread(self) -> int:
        return max(0, self.limit() - max(self.loaded, self.log.start))

    @property
    def backlog(self) -> int:
        """What is not yet settled, but for the delayed."""
        return self.unread + len(self.ahead) + self.ledger.unsettled

    @property
    def floor(self) -> int:
        return max(self.ledger.floor(), self.log.start)

    @property
    def sifts(self) -> bool:
        """Whether to read on unasked, as some offsets ahead may hold nothing for it."""
        reader = self.reader
        if self.ledger.next == self._crowded_at:
            return False  # it would only fill the cache, and give that back, for ever
        if reader.tags:
            return True
        marked = reader.durable and self.loaded < self.partition.isolation.marked
        return marked and reader.space.topics.transactions.in_use

    def limit(self) -> int:
        return self.partition.stable

    def read(self, offset: int, done: Callable[[list[Entry], int], None]) -> None:
        self._portions.fetch(offset, done)

    def items(self, entry: Entry) -> list[Item]:
        if entry.base >= self.limit() or not self.partition.visible(entry):
            return []
        return unpack(entry, self.partition.topic.address)

    def accept(self, item: Item) -> None:
        tags = self.reader.tags
        if not tags or not tags.isdisjoint(item.envelope.handling.tags):
            self.keep(self.lease_of(item, self.reader.durable))
            self.reader.ready += 1
            self.reader.ready_bytes += item.envelope.size

    def refill(self) -> None:
        self.loaded = max(self.loaded, self.log.start)
        super().refill()

    def peek(self) -> Lease | None:
        """Steps over what retention has taken, and sets aside what is delayed."""
        reader = self.reader
        while True:
            lease = super().peek()
            if lease is None:
                return None
            handling = lease.envelope.handling
            gone = lease.offset < self.log.start
            if not gone:
                if handling is USUAL or handling.delay_ms <= 0 or not reader.durable:
                    return lease
                now = reader.space.clock.now()
                if lease.envelope.arrival + handling.delay_ms <= now:
                    lease.envelope = served(lease.envelope, now)
                    return lease
                reader.held_back().add(lease, self.index)
            self.pop(lease)
            reader.unready(lease)
            reader.settle(lease)

    def shrink(self) -> None:
        loaded = self.loaded
        super().shrink()
        if self.loaded != loaded:
            self._crowded_at = self.ledger.next

    def unloaded(self, lease: Lease) -> None:
        self.reader.unready(lease)


class TopicReader(Source):
    """A durable one is a shared group's progress. Any other serves one stream consumer."""

    def __init__(self, topic: Topic, name: str, id: int, durable: bool) -> None:
        super().__init__(topic.space, GROUP, name, id, durable)
        self.topic = topic
        self.tags: frozenset[str] = frozenset()  # empty takes every message
        self.partitions: list[TopicCursor] = []
        self._next = 0
        topic.readers.append(self)
        self.grow()

    @property
    def backlog(self) -> int:
        unread = sum(cursor.unread for cursor in self.partitions)
        return unread + self.ready + self.unacked + self.waiting + self.delayed

    @property
    def in_order(self) -> bool:
        """On a global FIFO topic, a group has one consumer at a time and skips nothing."""
        return self.durable and self.topic.config.global_fifo

    def apply(self, policy: Policy) -> None:
        super().apply(policy)
        self.ordered = self.ordered or self.in_order

    def load(self) -> None:
        for cursor in self.partitions:
            cursor.load()
            if cursor.ledger.next > cursor.log.end:  # `triwire repair` has lost the log's end
                self.reset({cursor.index: cursor.ledger.floor()})
        self.held_back().load()
        self.wake()

    def grow(self) -> None:
        """Read any partitions that the topic has gained, from their start."""
        for partition in self.topic.partitions[len(self.partitions) :]:
            cursor = TopicCursor(self, partition)
            self.partitions.append(cursor)
            self.cursors.append(cursor)
        self.apply(self.policy)

    def advanced(self, index: int) -> None:
        cursor = self.partitions[index]
        overtaken = cursor.ledger.next < cursor.log.start and bool(cursor.ahead)  # by retention
        if self.consumers or self.watchers or overtaken or cursor.sifts:
            self.wake()

    def require(self, client: Client, right: Right) -> None:
        self.topic.require(client, right)

    def reset(self, offsets: Mapping[int, int]) -> None:
        """Go on from these offsets, by partition. The leases out on those partitions go stale."""
        if self.delays is not None and len(offsets) == len(self.partitions):
            self.delays.clear()
        for index, offset in offsets.items():
            cursor = self.partitions[index]
            abandon_dying(self, cursor)
            self.forget_pending(cursor)
            cursor.move(max(cursor.log.start, min(offset, cursor.limit())))
            for lease in cursor.ledger.leases():
                lease.ack()
        self.wake()

    def reread(self) -> None:
        """Put what was never delivered through a new filter."""
        for cursor in self.partitions:
            cursor.rewind(cursor.ledger.next)
        self.wake()

    def is_active(self, consumer: Consumer) -> bool:
        if self.in_order and self.unacked and not consumer.leases:
            return False
        return super().is_active(consumer)

    def take_together(self, consumer: Consumer, count: int) -> list[Lease]:
        """What is ready in one partition; they take turns."""
        for _ in self.partitions:
            self._next = (self._next + 1) % len(self.partitions)
            leases = self.take(consumer, count, self.partitions[self._next])
            if leases:
                return leases
        return []

    def check_order(self, leases: list[Lease]) -> None:
        if not self.in_order or not leases:
            return
        offsets = {lease.offset for lease in leases}
        last = max(offsets)
        for other in self.partitions[0].ledger.leases():
            if other.offset < last and other.offset not in offsets:
                raise Conflict(
                    f"topic {self.topic.name!r} is global FIFO: offset {other.offset} must be "
                    f"acknowledged before offset {last}",
                    GROUP,
                    self.name,
                )

    def place_of(self, item: Item) -> tuple[str, int, int] | None:
        return (self.topic.name, item.partition, item.offset) if isinstance(item, Lease) else None

    def release(self, item: Item, index: int) -> None:
        cursor = self.partitions[index]
        lease = Lease(cursor, item.offset, item.envelope, item.terms, True)
        # A reset to before it has made it a message like any other again.
        if item.offset < cursor.ledger.next and cursor.ledger.get(item.offset) is None:
            self.put_aside(lease, 0)

    def dispatched(self) -> None:
        if len(self.cursors) > 1:
            self.cursors.append(self.cursors.pop(0))  # so that no partition starves the others
        may_sift = bool(self.tags) or self.space.topics.transactions.in_use
        if may_sift and not self.memory.cache_full:
            for cursor in self.partitions:
                if cursor.ahead_bytes < SIFTED_BYTES and cursor.sifts:
                    cursor.refill()

    def close(self, error: BrokerError) -> None:
        if not self.closed:
            self.topic.readers.remove(self)
            super().close(error)


def open_stream(client: Client, topic: Topic, offsets: Mapping[int, int]) -> TopicReader:
    """A reader for one consumer, which stores nothing and never redelivers. `erase` it after."""
    topic.require(client, Right.READ)
    reader = TopicReader(topic, topic.name, topic.space.new_id(False), False)
    reader.retries = False
    reader.reset(offsets)
    return reader
