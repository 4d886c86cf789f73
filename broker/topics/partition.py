"""One partition of a topic: a log, its producers and transactions, and those who wait for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from broker import keys
from broker.envelope import Envelope, Item
from broker.errors import Unavailable, missing
from broker.message import Terms
from broker.packing import CONTROL, TRANSACTIONAL
from broker.routing.destination import TOPIC
from broker.routing.feed import Feed
from broker.store.changes import Entry
from broker.topics import compaction
from broker.topics.config import TopicConfig
from broker.topics.errors import OffsetOutOfRange, PolicyViolation
from broker.topics.isolation import Isolation, Marker
from broker.topics.layouts import layouts
from broker.topics.producers import NO_OFFSET, Origin, Producers, Written

if TYPE_CHECKING:
    from broker.client import Client
    from broker.topics.topic import Topic


class Partition:
    def __init__(self, topic: Topic, index: int) -> None:
        self.topic = topic
        self.index = index
        self.log = topic.space.open_log(topic.id, index, True)
        self.log.on_visible = self._grown
        self.feed = Feed(self)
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
        return self.log.journal.shard.epoch

    @property
    def stable(self) -> int:
        """The offset below which every record is durable and no transaction is open."""
        return self.isolation.stable()

    def visible(self, entry: Entry) -> bool:
        """Whether an entry below `stable` holds records for readers of what is committed."""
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
        if not log.start <= offset <= log.end:
            raise OffsetOutOfRange(f"offset {offset} is outside {log.start} to {log.end}")

    def add(self, envelope: Envelope, terms: Terms) -> int:
        """Append one message, and return its offset."""
        if not terms.routed:
            self.feed.expect(False)
        offset = self.log.end
        self.log.add(Item(offset, envelope, terms))
        return offset

    def produce(
        self,
        client: Client,
        encoding: int,
        data: bytes,
        count: int,
        time: int,
        origin: Origin | None,
    ) -> Written:
        """Append a checked batch, whose greatest timestamp is `time`, unless it is here already.

        The client has the right to write the topic, and its transaction has admitted the batch.
        """
        space = self.topic.space
        repeated = None if origin is None else self.producers.repeated(origin, count)
        if repeated is not None:
            return repeated
        if space.refusal:
            raise Unavailable(space.refusal, TOPIC, self.topic.name)
        entry = Entry(self.log.end, count, encoding, 0, space.clock.now(), time, -1, data)
        if self.topic.publishes == "topic+key" and not client.user.admin:
            for key in {record.key for record in layouts[encoding].records(entry)}:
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
        now = self.topic.space.clock.now()
        self.producers.ended_transaction(producer, epoch, now)
        self.isolation.end(producer, self.log.end, committed)
        self.log.append(Marker(epoch, committed).entry(self.log.end, producer, now))

    def delete_records(self, stop: int) -> None:
        """Give up the records below an offset, at a user's request."""
        if not self.config.delete:
            raise PolicyViolation(f"the cleanup.policy of topic {self.topic.name!r} lacks delete")
        if not 0 <= stop <= self.log.visible:
            raise OffsetOutOfRange(f"offset {stop} is outside 0 to {self.log.visible}")
        self.trim(stop)

    def trim(self, start: int) -> None:
        if start > self.log.start and not self.log.deleted:
            self.log.trim(start)
            self.log.journal.hurry()
            self.isolation.forget(start)
            self.advanced()

    def watch(self, changed: Callable[[], None]) -> None:
        """Until `unwatch`, call `changed` when either end moves or the topic is deleted."""
        self._watchers[changed] = None

    def unwatch(self, changed: Callable[[], None]) -> None:
        self._watchers.pop(changed, None)

    def advanced(self) -> None:
        """`stable` may have risen."""
        self.feed.advance()
        for reader in self.topic.readers:
            reader.advanced(self.index)
        self._tell_watchers()

    def erase(self) -> None:
        self.feed.erase()
        if self.log.end:
            self.producers.erase()
            self.isolation.forget(self.log.end)
            self.log.journal.delete(keys.key(compaction.KEY, self.log.id))
        self.log.delete()
        self._tell_watchers()

    def _grown(self) -> None:
        self.topic.space.topics.upkeep.grown(self)
        self.advanced()

    def _tell_watchers(self) -> None:
        for changed in list(self._watchers):
            changed()
