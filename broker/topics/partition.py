"""One partition of a topic: a log, its producers and transactions, and those who wait for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, Protocol

from broker.access import Caller
from broker.errors import missing
from broker.messages import Envelope, Item, SubscriptionOptions
from broker.routing import TOPIC
from broker.shard import CONTROL, TRANSACTIONAL, Log, keys
from broker.store import Entry, LocalRetention
from broker.topics import compaction
from broker.topics.config import TopicConfig
from broker.topics.errors import NotLeaderOrFollower, OffsetOutOfRange, PolicyViolation
from broker.topics.isolation import Isolation, Marker
from broker.topics.layouts import LAYOUTS
from broker.topics.producers import NO_OFFSET, Origin, Producers, Written

if TYPE_CHECKING:
    from broker.topics.topic import Topic


NOTHING_LOCAL: Final = LocalRetention(0, 0, direct=True)


class Follower:
    """The hooks by which a partition tells the mesh feed of new records."""

    @property
    def idle(self) -> bool:
        """Whether no record is waiting to be published."""
        return True

    def expect(self, transactional: bool) -> None:
        """Records are about to be produced at the log's end."""

    def advance(self) -> None:
        """More records may have become stable."""

    def went_away(self) -> None:
        """Any read that is under way will take long, and must not keep others from their turn."""

    def erase(self) -> None:
        """The partition has been deleted."""


_NO_FEED: Final = Follower()


class Remote(Protocol):
    """The way from a mirror to its partition, through the outbox for that partition's shard."""

    @property
    def landed(self) -> int:
        """The position up to which the outbox has taken effect."""

    @property
    def full(self) -> bool: ...

    def add(self, envelope: Envelope, options: SubscriptionOptions) -> None: ...

    def end_transaction(self, producer: int, epoch: int, committed: bool) -> int:
        """Send a marker, and return the position after it."""

    def erase(self) -> None: ...


class Partition:
    """One with a `remote` is a mirror: the home shard's view of a partition on another shard."""

    def __init__(self, topic: Topic, index: int, log: Log | None = None) -> None:
        self.topic = topic
        self.index = index
        self.log = topic.shard.open_log(topic.id, index, True) if log is None else log
        self.remote: Remote | None = None
        self.log.on_high_watermark = self._grown
        self.feed = _NO_FEED
        self.producers = Producers(self.log)
        self.isolation = Isolation(self.log)
        self.compacted = compaction.Progress()
        self._watchers: dict[Callable[[], None], None] = {}

    @property
    def config(self) -> TopicConfig:
        return self.topic.config

    @property
    def epoch(self) -> int:
        """Kafka's leader epoch."""
        return self.log.journal.store.epoch

    @property
    def last_stable_offset(self) -> int:
        """The offset below which every record is durable and no transaction is open."""
        return self.isolation.last_stable_offset()

    @property
    def local_start(self) -> int:
        """The first offset that can be read without the object store."""
        return max(self.log.start, self.log.placement.local_start)

    def configure(self) -> None:
        """Tell the store whether to move the log's older records to the object store."""
        tier = self.log.journal.tier
        if tier is not None and self.remote is None:
            direct = self.config.diskless and bool(self.topic.shards)
            local = NOTHING_LOCAL if direct else self.config.local_retention
            tier.keep(self.log.id, local, self.log.cached)

    def is_committed(self, entry: Entry) -> bool:
        """Whether an entry below the last stable offset is for `read_committed` readers."""
        if not entry.flags & TRANSACTIONAL:
            return True
        # Below the start, which transactions were aborted is no longer known.
        if entry.flags & CONTROL or entry.end <= self.log.start:
            return False
        return self.isolation.aborted_from(entry) == NO_OFFSET

    def check_offset(self, offset: int) -> None:
        """Refuse an offset that cannot be read from, now or once it is durable."""
        log = self.log
        if log.deleted:
            raise missing(TOPIC, self.topic.name)
        if log.journal.closed:
            raise NotLeaderOrFollower.of(self.topic.name, self.index)
        if not log.start <= offset <= log.end:
            raise OffsetOutOfRange(f"offset {offset} is outside {log.start} to {log.end}")

    def add(self, envelope: Envelope, options: SubscriptionOptions) -> int:
        """Append one message, and return its offset, which a mirror does not know."""
        tracer = self.topic.router.tracer
        if tracer is not None:
            offset = self.log.end if self.remote is None else NO_OFFSET
            tracer.routed(self.topic, envelope, self.index, offset)
        if self.remote is not None:
            self.remote.add(envelope, options)
            return NO_OFFSET
        if not options.routed:
            self.feed.expect(False)
        offset = self.log.end
        self.log.add(Item(offset, envelope, options))
        return offset

    def produce(
        self,
        client: Caller,
        encoding: int,
        data: bytes,
        count: int,
        time: int,
        origin: Origin | None,
    ) -> Written:
        """Append a checked batch, whose greatest timestamp is `time`, unless it is here already.

        The client has the right to write the topic, and its transaction has admitted the batch.
        """
        shard = self.topic.shard
        repeated = None if origin is None else self.producers.repeated(origin, count)
        if repeated is not None:
            return repeated
        entry = Entry(self.log.end, count, encoding, 0, shard.clock.now(), time, -1, data)
        if self.topic.publishes == "topic+key" and not client.user.admin:
            for key in {record.key for record in LAYOUTS[encoding].records(entry)}:
                self.topic.check_writer(client, key)

        written = Written(entry.base, count, -1 if origin is None else origin.sequence, time)
        if origin is not None:
            entry.producer = origin.producer
            self.producers.wrote(origin, written, entry.arrival)
            if origin.transactional:
                entry.flags = TRANSACTIONAL
                self.isolation.begin(origin.producer, entry.base)
        self.feed.expect(entry.flags == TRANSACTIONAL)
        self.log.append(entry)
        client.count_publish(count, len(data))
        return written

    def end_transaction(self, producer: int, epoch: int, committed: bool) -> None:
        """Append a marker. One for a transaction that has ended here already changes nothing."""
        now = self.topic.shard.clock.now()
        self.producers.ended_transaction(producer, epoch, now)
        self.isolation.end(producer, self.log.end, committed)
        self.log.append(Marker(epoch, committed).entry(self.log.end, producer, now))

    def delete_records(self, stop: int) -> None:
        """Delete the records below an offset, at a user's request."""
        if not self.config.delete:
            raise PolicyViolation(f"the cleanup.policy of topic {self.topic.name!r} lacks delete")
        if not 0 <= stop <= self.log.high_watermark:
            raise OffsetOutOfRange(f"offset {stop} is outside 0 to {self.log.high_watermark}")
        self.trim(stop)

    def trim(self, start: int) -> None:
        if start > self.log.start and not self.log.deleted:
            self.log.trim(start)
            self.log.journal.hurry()
            self.isolation.forget(start)
            self.advanced()

    def watch(self, changed: Callable[[], None]) -> None:
        """Until `unwatch`, call `changed` when there may be more to read, or less."""
        self._watchers[changed] = None

    def unwatch(self, changed: Callable[[], None]) -> None:
        self._watchers.pop(changed, None)

    def advanced(self) -> None:
        """`last_stable_offset` may have risen."""
        self.feed.advance()
        for reader in self.topic.readers:
            reader.advanced(self.index)
        self.tell_watchers()

    def went_away(self) -> None:
        """The shard that this mirrors has stopped answering."""
        self.feed.went_away()
        for reader in self.topic.readers:
            reader.went_away(self.index)

    def erase(self) -> None:
        self.feed.erase()
        if self.remote is not None:
            self.remote.erase()
        elif self.log.end:
            self.producers.erase()
            self.isolation.forget(self.log.end)
            self.log.journal.delete(keys.key(compaction.KEY, self.log.id))
        self.log.delete()
        self.tell_watchers()

    def _grown(self) -> None:
        self.topic.on_grown(self)
        self.advanced()

    def tell_watchers(self) -> None:
        """An end has moved, or cold records that a watcher asked for may be ready."""
        for changed in list(self._watchers):
            changed()
