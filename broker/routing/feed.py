"""Publishes on the mesh what is produced to one partition, from a position that commits with it.

A position is stored only while there is something to publish, so a topic that nobody subscribes
to costs nothing. A full queue is left behind with a position of its own, and catches up.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker import keys
from broker.envelope import MESH, Address, Envelope, Item
from broker.packing import ROUTED, unpack
from broker.queues.queue import Queue
from broker.store.changes import Entry
from broker.topics.portions import Portions

if TYPE_CHECKING:
    from broker.topics.partition import Partition

KIND: Final = "feed"


class Position:
    def __init__(self, partition: Partition, offset: int, queue: Queue | None) -> None:
        self.portions = Portions(partition)
        self.offset = offset
        self.queue = queue  # None for the position that serves everyone else
        self.busy = False  # waiting for a page, or for room
        self.unsent: list[Item] = []  # the rest of the batch that its queue had no room for


class Feed:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._space = partition.topic.space
        self._log = partition.log
        self._key = keys.key(KIND, partition.log.id)
        self._lead: Position | None = None
        self._behind: dict[Queue, Position] = {}
        self._dirty = False

    @property
    def idle(self) -> bool:
        """Whether no record is waiting to be published."""
        return self._lead is None

    def restore(self, record: bytes) -> None:
        offset, behind = keys.unpack(record, tuple[int, dict[int, int]])
        self._lead = Position(self._partition, offset, None)
        queues = self._space.queues.by_id
        for id, start in behind.items():
            if id in queues:
                self._behind[queues[id]] = Position(self._partition, start, queues[id])
        self._space.journal.soon(self.advance)

    def expect(self, transactional: bool) -> None:
        """Records are about to be produced at the log's end."""
        if self._lead is not None or self._partition.topic.publishes == "none":
            return
        # Who will be listening when a transaction commits is not known yet.
        if transactional or self._heard():
            self._lead = Position(self._partition, self._log.end, None)
            self._touch()

    def advance(self) -> None:
        """Publish what has become stable."""
        if self._lead is not None:
            for position in (self._lead, *self._behind.values()):
                self._step(position)

    def erase(self) -> None:
        if self._lead is not None:
            self._lead = None
            self._behind.clear()
            self._touch()

    def _heard(self) -> bool:
        """Whether anything but the topic itself might want its records."""
        topic, trie = self._partition.topic, self._space.router.mesh.trie
        if topic.heard_at != self._space.router.version:
            topic.heard_at = self._space.router.version
            subject = topic.address.subject
            topic.heard = any(binding.target is not topic for binding in trie.match(subject)) or (
                topic.publishes == "topic+key" and trie.matches_below(subject)
            )
        return topic.heard and topic.publishes != "none"

    def _limit(self, position: Position) -> int:
        lead = self._lead
        return self._partition.stable if lead is None or position is lead else lead.offset

    def _step(self, position: Position) -> None:
        lead, queue = self._lead, position.queue
        if position.busy or lead is None:
            return
        limit = self._limit(position)
        if position.offset < limit and (not self._heard() or (queue is not None and queue.closed)):
            self._move(position, limit)
        elif position.offset < self._log.start:
            self._space.discards["retention_before_mesh"] += self._log.start - position.offset
            self._move(position, self._log.start)
        if position.offset < limit:
            self._fetch(position)
        elif queue is not None:
            self._behind.pop(queue, None)
            self._touch()
            self._step(lead)
        elif not self._behind and position.offset >= self._log.end:
            self.erase()

    def _fetch(self, position: Position) -> None:
        def fetched(entries: list[Entry], end: int) -> None:
            if self._lead is not None:
                self._publish_page(position, entries, end)
                self._go_on(position)

        position.busy = True
        position.portions.fetch(position.offset, fetched)

    def _go_on(self, position: Position) -> None:
        journal, queue = self._space.journal, position.queue

        def resume() -> None:
            position.busy = False
            self._step(position)

        def publish_rest() -> None:
            if self._lead is not None:
                self._publish_items(position, position.unsent)
                self._go_on(position)

        if queue is not None and position.unsent:
            # Room comes a few messages at a time, too often to take the batch apart for each.
            if not queue.consumers:
                position.unsent = position.unsent[:1]
            queue.when_room(publish_rest)
        elif journal.congested:
            journal.when_durable(resume)
        else:
            resume()

    def _publish_page(self, position: Position, entries: list[Entry], end: int) -> None:
        partition, limit = self._partition, self._limit(position)
        for entry in entries:
            if entry.base >= limit or entry.flags & ROUTED or not partition.visible(entry):
                continue
            items = [
                item
                for item in unpack(entry, partition.topic.address)
                if position.offset <= item.offset < limit and not item.terms.routed
            ]
            self._publish_items(position, items)
            if position.unsent:
                return
        self._move(position, max(position.offset, min(end, limit)))

    def _publish_items(self, position: Position, items: list[Item]) -> None:
        """Stop at a full queue, and leave the rest in `unsent`."""
        sent = 0
        while sent < len(items) and self._publish(position, items[sent]):
            sent += 1
        position.unsent = items[sent:]
        if sent:
            self._move(position, items[sent - 1].offset + 1)

    def _publish(self, position: Position, item: Item) -> bool:
        envelope = self._on_mesh(item.envelope)
        if envelope is None:
            return True
        for target, terms in self._space.router.listeners(envelope):
            if not isinstance(target, Queue):
                if position.queue is None and target is not self._partition.topic:
                    target.offer(envelope, terms, True)
            elif self._behind.get(target, self._lead) is position:
                full = target.is_full(envelope.size)
                # What would not fit the queue even if it were empty is refused and counted.
                if not full or not (target.ready or target.waiting or target.delayed):
                    target.offer(envelope, terms, not full)
                elif position.queue is not None:
                    return False
                else:
                    self._behind[target] = Position(self._partition, item.offset, target)
                    self._space.journal.soon(self.advance)
        return True

    def _on_mesh(self, envelope: Envelope) -> Envelope | None:
        """The message under its subject, or None if its key cannot be part of one."""
        topic = self._partition.topic
        address = topic.address
        if topic.publishes == "topic+key":
            subject = topic.subject_of(envelope.key())
            if subject is None:
                self._space.discards["key_not_a_subject"] += 1
                return None
            address = Address(MESH, subject)
        if envelope.address is address:
            return envelope
        return envelope.resent(envelope.arrival, address, envelope.handling)

    def _move(self, position: Position, offset: int) -> None:
        position.offset = offset
        self._touch()

    def _touch(self) -> None:
        if not self._dirty:
            self._dirty = True
            self._space.journal.before_commit(self._write)

    def _write(self) -> None:
        self._dirty = False
        if self._lead is None:
            self._space.journal.delete(self._key)
        else:
            behind = {
                queue.id: each.offset for queue, each in self._behind.items() if queue.durable
            }
            self._space.journal.put(self._key, keys.pack((self._lead.offset, behind)))
