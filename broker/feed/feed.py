"""Publishes on the mesh what is produced to one partition, from a position that commits with it.

A position is stored only while there is something to publish, so a topic that nobody subscribes
to costs nothing. A full queue is left behind with a position of its own, and catches up. A wide
fan-out takes many commits, so the position also says which destinations it has served.
"""

from collections.abc import Mapping
from functools import partial
from typing import Final

from broker.feed.fan_out import FanOut, Share
from broker.feed.records import StoredFeed
from broker.messages import MESH, PLAIN, Address, Envelope, Item, SubscriptionOptions
from broker.queues import Queue
from broker.routing import WIDE, Destination, Router, Target
from broker.shard import ROUTED, Semaphore, keys, unpack
from broker.store import Entry
from broker.topics import ChunkedReader, Follower, Partition, Topics

KIND: Final = "feed"
# So many of a namespace's positions may each have a page in memory, besides those of full queues.
FEED_PAGES: Final = 4
# The records that wait in memory for room in full queues, among all those of a partition.
UNSENT_RECORDS: Final = 4096


class Position:
    def __init__(self, partition: Partition, offset: int, queue: Queue | None) -> None:
        self.chunks = ChunkedReader(partition)
        self.offset = offset
        self.queue = queue  # None for the position that serves everyone else
        self.busy = False  # publishing a page, or waiting for one or for room
        self.unsent: list[Item] = []  # read and not yet published
        self.end = offset  # where it will stand once `unsent` is published


class Feed(Follower):
    def __init__(self, partition: Partition, router: Router, pages: Semaphore) -> None:
        self._router = router
        self._pages = pages
        self._partition = partition
        self._shard = partition.topic.shard
        self._log = partition.log
        self._key = keys.key(KIND, partition.log.id)
        self._lead: Position | None = None
        self._behind: dict[Queue, Position] = {}
        self._served: list[tuple[int, int]] = []  # as stored, by rising offset
        self._targets: list[Target] = []  # the last that a queue's options were looked up in
        self._options: dict[Destination, SubscriptionOptions] = {}
        self._awaited: Envelope | None = None  # the last record that a full queue was left with
        self._reading: set[Position] = set()  # those that wait for a page, and have a turn
        self._dirty = False

    @property
    def idle(self) -> bool:
        return self._lead is None

    def restore(self, record: bytes, queues: Mapping[int, Queue]) -> None:
        stored = keys.unpack(record, StoredFeed)
        self._lead, self._served = Position(self._partition, stored.offset, None), stored.served
        for id, start in stored.behind.items():
            if id in queues:
                self._behind[queues[id]] = Position(self._partition, start, queues[id])
        self._shard.journal.soon(self.advance)

    def expect(self, transactional: bool) -> None:
        if self._lead is not None or self._partition.topic.publishes == "none":
            return
        # Who will be listening when a transaction commits is not known yet.
        if transactional or self._has_subscribers():
            self._lead = Position(self._partition, self._log.end, None)
            self._touch()

    def advance(self) -> None:
        """Publish the records up to the last stable offset."""
        if self._lead is not None:
            for position in (self._lead, *self._behind.values()):
                self._step(position)

    def went_away(self) -> None:
        reading, self._reading = self._reading, set()
        for _ in reading:
            self._pages.release()

    def erase(self) -> None:
        if self._lead is not None:
            self._lead = None
            self._behind.clear()
            self._served, self._targets, self._options, self._awaited = [], [], {}, None
            self._touch()

    def _has_subscribers(self) -> bool:
        """Whether anything but the topic itself might want its records."""
        topic, trie = self._partition.topic, self._router.mesh.trie
        if topic.heard_at != self._router.version:
            topic.heard_at = self._router.version
            subject = topic.address.subject
            topic.heard = any(binding.target is not topic for binding in trie.match(subject)) or (
                topic.publishes == "topic+key" and trie.matches_below(subject)
            )
        return topic.heard and topic.publishes != "none"

    def _limit(self, position: Position) -> int:
        lead = self._lead
        return (
            self._partition.last_stable_offset if lead is None or position is lead else lead.offset
        )

    def _step(self, position: Position) -> None:
        lead, queue = self._lead, position.queue
        if position.busy or lead is None:
            return
        limit = self._limit(position)
        if position.offset < limit and (
            not self._has_subscribers() or (queue is not None and queue.closed)
        ):
            self._move(position, limit)
        elif position.offset < self._log.start:
            self._shard.discards["retention_before_mesh"] += self._log.start - position.offset
            self._move(position, self._log.start)
        if position.offset < limit:
            position.busy = True
            fetch = partial(self._shard.throttle.run, partial(self._fetch, position))
            self._pages.acquire(fetch)
        elif queue is None:
            if not self._behind and position.offset >= self._log.end:
                self.erase()
        elif not self._served or queue.id > self._served[0][1]:  # or a fan-out has passed it by
            self._behind.pop(queue, None)
            self._touch()
            self._step(lead)

    def _fetch(self, position: Position) -> None:
        if self._log.ready(position.offset, partial(self._wake, position)):
            self._reading.add(position)
            position.chunks.fetch(position.offset, partial(self._arrived, position))
        else:
            self._pages.release()  # other partitions go on while this waits for the object store

    def _wake(self, position: Position) -> None:
        position.busy = False
        self.advance()

    def _arrived(self, position: Position, entries: list[Entry], end: int) -> None:
        if position in self._reading:
            self._reading.remove(position)
            self._fetched(position, entries, end)
        else:
            fetched = partial(self._fetched, position, entries, end)
            self._pages.acquire(partial(self._shard.throttle.run, fetched))

    def _fetched(self, position: Position, entries: list[Entry], end: int) -> None:
        partition, limit = self._partition, self._limit(position)
        position.end = max(position.offset, min(end, limit))
        try:
            position.unsent = [
                item
                for entry in entries
                if entry.base < limit and not entry.flags & ROUTED and partition.is_committed(entry)
                for item in unpack(entry, partition.topic.address)
                if position.offset <= item.offset < limit
                and (item.options is PLAIN or not item.options.routed)
            ]
        except Exception:
            self._pages.release()  # one bad page must not stop other partitions
            raise
        if self._router.tracer is not None:
            self._router.tracer.reread(partition.topic, partition.index, position.unsent)
        if position.queue is None:
            self._publish(position, 0)
        else:
            self._pages.release()
            self._catch_up(position, position.queue)

    def _publish(self, lead: Position, sent: int) -> None:
        """Publish the lead's page from an index on, record by record while targets are few."""
        items, journal = lead.unsent, self._shard.journal
        paced, copies, size = journal.paced, 0, 0
        router, address = self._router, self._partition.topic.address
        version, fixed = router.version, router.fixed_listeners(address.subject)
        while sent < len(items) and self._lead is lead:
            envelope = self._on_mesh(items[sent].envelope)
            if envelope is None:
                targets = []
            elif fixed is not None and envelope.address is address and router.version == version:
                targets = fixed
            else:
                targets = router.listeners(envelope)
            if len(targets) >= WIDE or self._served:
                break
            if envelope is None:
                self._keep_off_mesh(items[sent])
            else:
                for target, options in targets:
                    self._offer(target, items[sent].offset, envelope, options)
                copies, size = copies + len(targets), envelope.size
            sent += 1
        self._shard.throttle.spend(copies, size, paced)
        if sent < len(items) and self._lead is lead:
            self._move(lead, items[sent].offset)
            self._plan(lead, FanOut(), sent)
            return
        lead.unsent, lead.busy = [], False
        if self._lead is lead:
            self._move(lead, lead.end)
            self.advance()
        self._pages.release()

    def _plan(self, lead: Position, fan_out: FanOut, sent: int) -> None:
        """Gather records for one fan-out. With `topic+key`, each may need a search of its own."""
        items, throttle = lead.unsent, self._shard.throttle
        stop, served = self._served[0] if self._served else (lead.end, 0)
        while sent < len(items) and items[sent].offset < stop and not fan_out.full:
            if not throttle.open:
                throttle.defer(partial(self._plan, lead, fan_out, sent))
                return
            item = items[sent]
            envelope = self._on_mesh(item.envelope)
            targets = [] if envelope is None else self._router.listeners(envelope)
            if envelope is None and not served:
                self._keep_off_mesh(item)
            looked_at = fan_out.add(item.offset, envelope or item.envelope, targets)
            throttle.spend(looked_at, 0, self._shard.journal.paced)
            sent += 1
        if self._lead is not lead:
            self._publish(lead, sent)
            return
        fan_out.begin(served)
        if not self._served or fan_out.stop < stop:
            self._served.insert(0, (fan_out.stop, served))
        throttle.run(partial(self._fan_out, lead, fan_out, sent))

    def _fan_out(self, lead: Position, fan_out: FanOut, sent: int) -> None:
        journal, throttle = self._shard.journal, self._shard.throttle
        journal.make_room(fan_out.size)
        while self._lead is lead and not fan_out.finished:
            if not throttle.open:
                throttle.defer(partial(self._fan_out, lead, fan_out, sent))
                return
            target, shares = fan_out.pop()
            paced = journal.paced
            copies = self._offer_all(target, shares)
            throttle.spend(copies, fan_out.size // copies, paced)
            self._served[0] = fan_out.stop, target.id
            self._touch()
        if self._lead is lead:
            self._move(lead, fan_out.stop)
        self._publish(lead, sent)

    def _offer_all(self, target: Destination, shares: list[Share]) -> int:
        for run, options in shares:
            for offset, envelope in run:
                self._offer(target, offset, envelope, options)
        return sum([len(run) for run, _ in shares])

    def _offer(
        self, target: Destination, offset: int, envelope: Envelope, options: SubscriptionOptions
    ) -> None:
        """Give a record from the lead's page to a destination, unless that is behind."""
        if not isinstance(target, Queue):
            if target is not self._partition.topic:
                target.offer(envelope, options, True)
        elif target not in self._behind and not _fits(target, envelope, options):
            self._behind[target] = Position(self._partition, offset, target)

    def _catch_up(self, position: Position, queue: Queue) -> None:
        """Publish a page to one queue, as far as it has room."""
        if self._behind.get(queue) is not position:
            return
        items, sent, paced = position.unsent, 0, self._shard.journal.paced
        while sent < len(items) and self._resend(queue, items[sent]):
            sent += 1
        self._shard.throttle.spend(sent, items[0].envelope.size if items else 0, paced)
        if sent == len(items):
            position.unsent, position.busy = [], False
            self._move(position, position.end)
            self._step(position)
            return
        self._move(position, items[sent].offset)
        # Room comes a few messages at a time, too often to take the batch apart for each.
        kept = max(1, UNSENT_RECORDS // len(self._behind)) if queue.consumers else 1
        if sent + kept < len(items):
            position.end = items[sent + kept].offset
        position.unsent = items[sent : sent + kept]
        for item in position.unsent:
            item.envelope = self._shared(item.envelope)
        queue.when_room(partial(self._shard.throttle.run, partial(self._catch_up, position, queue)))

    def _shared(self, envelope: Envelope) -> Envelope:
        """Full queues mostly wait at the same record, which may be large."""
        latest = self._awaited
        if latest is None or not (latest.data == envelope.data and latest.is_like(envelope)):
            latest = self._awaited = envelope
        return latest

    def _resend(self, queue: Queue, item: Item) -> bool:
        envelope = self._on_mesh(item.envelope)
        if envelope is None:
            return True
        targets = self._router.listeners(envelope)
        if targets is not self._targets:
            self._targets, self._options = targets, dict(targets)
        options = self._options.get(queue)
        return options is None or _fits(queue, envelope, options)

    def _on_mesh(self, envelope: Envelope) -> Envelope | None:
        """The message under its subject, or None if its key cannot be part of one."""
        topic = self._partition.topic
        address = topic.address
        if topic.keyed:
            subject = topic.subject_of(envelope.key())
            if subject is None:
                return None
            address = Address(MESH, subject)
        if envelope.address is address:
            return envelope
        return envelope.resent(envelope.arrival, address, envelope.props)

    def _keep_off_mesh(self, item: Item) -> None:
        self._shard.discards["key_not_a_subject"] += 1
        if self._router.tracer is not None:
            self._router.tracer.discarded(self._partition.topic, item, "key_not_a_subject", "")

    def _move(self, position: Position, offset: int) -> None:
        position.offset = offset
        while position is self._lead and self._served and self._served[0][0] <= offset:
            self._served.pop(0)
        self._touch()

    def _touch(self) -> None:
        if not self._dirty:
            self._dirty = True
            self._shard.journal.before_commit(self._write)

    def _write(self) -> None:
        self._dirty = False
        if self._lead is None:
            self._shard.journal.delete(self._key)
        else:
            behind = {
                queue.id: each.offset for queue, each in self._behind.items() if queue.durable
            }
            stored = StoredFeed(self._lead.offset, behind, self._served)
            self._shard.journal.put(self._key, keys.pack(stored))


def _fits(queue: Queue, envelope: Envelope, options: SubscriptionOptions) -> bool:
    """Offer a queue a record, or return False if that must wait for room.

    What would not fit the queue even if it were empty is refused and counted.
    """
    full = queue.is_full(envelope.size)
    if full and (queue.ready or queue.waiting or queue.delayed):
        return False
    queue.offer(envelope, options, not full)
    return True


class Feeds:
    """Gives each partition of a namespace its feed."""

    def __init__(self, topics: Topics, router: Router) -> None:
        self._topics = topics
        self._router = router
        self._pages = Semaphore(FEED_PAGES)
        topics.on_partition.append(self._attach)

    def load(self, queues: Mapping[int, Queue]) -> None:
        """Restore the stored positions, once the topics and these queues, by id, are loaded."""
        for partition, _, value in self._topics.records(KIND):
            self._attach(partition).restore(value, queues)

    def _attach(self, partition: Partition) -> Feed:
        feed = partition.feed = Feed(partition, self._router, self._pages)
        return feed
