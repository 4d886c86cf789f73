"""A reader of a topic: one cursor on each partition, shared by its consumers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final

from broker.access import Caller, Right
from broker.delivery import Consumer, Cursor, Delivery, Dispatcher, Policy
from broker.errors import BrokerError, Conflict
from broker.messages import USUAL, Item
from broker.shard import served, unpack
from broker.store import Entry
from broker.topics import ChunkedReader, Partition, Topic

if TYPE_CHECKING:
    from broker.shared_groups.registry import SharedGroups

GROUP: Final = "group"
# A group scans this far ahead, so that its backlog leaves out what it will never deliver: messages
# that its tags filter out, transaction markers and aborted records.
SCAN_AHEAD_BYTES: Final = 512 * 1024


class TopicCursor(Cursor):
    def __init__(self, reader: TopicReader, partition: Partition) -> None:
        super().__init__(reader, partition.index, partition.log)
        self.reader = reader
        self.partition = partition
        self._chunks = ChunkedReader(partition)
        self._crowded_at = -1  # where it stood when a full cache took back what it had read

    @property
    def unread(self) -> int:
        return max(0, self.limit() - max(self.loaded, self.log.start))

    @property
    def backlog(self) -> int:
        """What is not yet settled, but for the delayed."""
        return self.unread + len(self.ahead) + self.ack_state.unsettled

    @property
    def floor(self) -> int:
        return max(self.ack_state.floor(), self.log.start)

    @property
    def scans_ahead(self) -> bool:
        """Whether to read ahead with no consumer asking, as some offsets may be filtered out."""
        reader = self.reader
        if self.ack_state.next == self._crowded_at:
            return False  # it would only fill the cache, and give that back, for ever
        if reader.tags:
            return True
        marked = reader.durable and self.loaded < self.partition.isolation.marked
        return marked and reader.has_transactions()

    def limit(self) -> int:
        return self.partition.last_stable_offset

    def read(self, offset: int, done: Callable[[list[Entry], int], None]) -> None:
        self._chunks.fetch(offset, done)

    def items(self, entry: Entry) -> list[Item]:
        if entry.base >= self.limit() or not self.partition.is_committed(entry):
            return []
        return unpack(entry, self.partition.topic.address)

    def accept(self, item: Item) -> None:
        tags = self.reader.tags
        if not tags or not tags.isdisjoint(item.envelope.props.tags):
            self.keep(self.delivery_of(item, self.reader.durable))
            self.reader.ready += 1
            self.reader.ready_bytes += item.envelope.size

    def refill(self) -> None:
        self.loaded = max(self.loaded, self.log.start)
        super().refill()

    def peek(self) -> Delivery | None:
        """Steps over what retention has taken, and sets aside what is delayed."""
        reader = self.reader
        while True:
            delivery = super().peek()
            if delivery is None:
                return None
            props = delivery.envelope.props
            gone = delivery.offset < self.log.start
            if not gone:
                if props is USUAL or props.delay_ms <= 0 or not reader.durable:
                    return delivery
                now = reader.shard.clock.now()
                if delivery.envelope.arrival + props.delay_ms <= now:
                    delivery.envelope = served(delivery.envelope, now)
                    return delivery
                reader.open_delays().add(delivery, self.index)
            self.pop(delivery)
            reader.uncount_ready(delivery)
            reader.settle(delivery)

    def shrink(self) -> None:
        loaded = self.loaded
        super().shrink()
        if self.loaded != loaded:
            self._crowded_at = self.ack_state.next

    def unloaded(self, delivery: Delivery) -> None:
        self.reader.uncount_ready(delivery)


class TopicReader(Dispatcher):
    """Delivers a topic's records: durably to a shared group, or else to one stream consumer."""

    def __init__(
        self, groups: SharedGroups, topic: Topic, name: str, id: int, durable: bool
    ) -> None:
        super().__init__(topic.shard, groups.queues.dead_letters, GROUP, name, id, durable)
        self.has_transactions = groups.topics.has_transactions
        self.topic = topic
        self.tags: frozenset[str] = frozenset()  # empty takes every message
        self.partitions: list[TopicCursor] = []
        self.grouped = False  # it is a group's, not one stream consumer's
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
            if cursor.ack_state.next > cursor.log.end:  # `triwire repair` has lost the log's end
                self.reset({cursor.index: cursor.ack_state.floor()})
        self.open_delays().load()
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
        overtaken = cursor.ack_state.next < cursor.log.start and bool(cursor.ahead)  # by retention
        if self.consumers or self.watchers or overtaken or cursor.scans_ahead:
            self.wake()

    def went_away(self, index: int) -> None:
        self.shard.pager.end_turn(self.partitions[index])

    def require(self, client: Caller, right: Right) -> None:
        self.topic.require(client, right)

    def check_reader(self, client: Caller) -> None:
        self.require(client, Right.READ)
        if self.grouped:
            client.check_use(Right.READ, GROUP, self.name, self.owner)

    def reset(self, offsets: Mapping[int, int]) -> None:
        """Go on from these offsets, by partition. Their unacked deliveries become stale."""
        if self.delays is not None and len(offsets) == len(self.partitions):
            self.delays.clear()
        for index, offset in offsets.items():
            cursor = self.partitions[index]
            self.abandon_dying(cursor)
            self.forget_pending(cursor)
            cursor.move(max(cursor.log.start, min(offset, cursor.limit())))
            for delivery in cursor.ack_state.deliveries():
                delivery.ack()
        self.wake()

    def reread(self) -> None:
        """Put what was never delivered through a new filter."""
        for cursor in self.partitions:
            cursor.rewind(cursor.ack_state.next)
        self.wake()

    def is_active(self, consumer: Consumer) -> bool:
        if self.in_order and self.unacked and not consumer.deliveries:
            return False
        return super().is_active(consumer)

    def take_together(self, consumer: Consumer, count: int) -> list[Delivery]:
        """What is ready in one partition; they take turns."""
        for _ in self.partitions:
            self._next = (self._next + 1) % len(self.partitions)
            deliveries = self.take(consumer, count, self.partitions[self._next])
            if deliveries:
                return deliveries
        return []

    def check_order(self, deliveries: list[Delivery]) -> None:
        if not self.in_order or not deliveries:
            return
        offsets = {delivery.offset for delivery in deliveries}
        last = max(offsets)
        for other in self.partitions[0].ack_state.deliveries():
            if other.offset < last and other.offset not in offsets:
                raise Conflict(
                    f"topic {self.topic.name!r} is global FIFO: offset {other.offset} must be "
                    f"acknowledged before offset {last}",
                    GROUP,
                    self.name,
                )

    def place_of(self, item: Item) -> tuple[str, int, int] | None:
        if isinstance(item, Delivery):
            return self.topic.name, item.partition, item.offset
        return None

    def release(self, item: Item, index: int) -> None:
        cursor = self.partitions[index]
        delivery = Delivery(cursor, item.offset, item.envelope, item.options, True)
        # A reset to before it has made it a message like any other again.
        if item.offset < cursor.ack_state.next and cursor.ack_state.get(item.offset) is None:
            self.requeue_and_store(delivery, 0)

    def dispatched(self) -> None:
        if len(self.cursors) > 1:
            self.cursors.append(self.cursors.pop(0))  # so that no partition starves the others
        may_scan = bool(self.tags) or self.has_transactions()
        if may_scan and not self.memory.cache_full:
            for cursor in self.partitions:
                if cursor.ahead_bytes < SCAN_AHEAD_BYTES and cursor.scans_ahead:
                    cursor.refill()

    def close(self, error: BrokerError) -> None:
        if not self.closed:
            self.topic.readers.remove(self)
            super().close(error)
