"""The tracer of a broker under test, which also records what is published and injects faults.

So faults take effect where every protocol's messages enter and leave the core, and a broker
without the test kit has no code for them on a message's way.
"""

from typing import Final

from msgspec.structs import replace

from broker.access import Caller
from broker.delivery import UNREAD, Delivery
from broker.errors import InjectedRefusal
from broker.messages import Address, Envelope, Item
from broker.node import Client, Socket
from broker.routing import REFUSED, Destination, Router
from broker.shard import unpack
from broker.shared_groups import TopicReader
from broker.store import Entry
from broker.testing.faults import DUPLICATE, LATENCY, LOSE_ACK, REFUSE, Faults
from broker.testing.published import Publication, PublishedLog
from broker.topics import Topic
from broker.tracing import PUBLISHED, Event, EventTracer, Recent

REMEMBERED: Final = 100_000  # messages that have come twice, and so do not come a third time


class Injector(EventTracer):
    def __init__(self, router: Router, faults: Faults, log: PublishedLog) -> None:
        super().__init__(router)
        self._faults = faults
        self._log = log
        self._namespace = router.shard.name
        self._doubled: Recent[tuple[int, int, int], None] = Recent(REMEMBERED)
        # A group tracks each offset once, so its copy waits until the original is acknowledged.
        self._owed: Recent[tuple[int, int, int], Envelope] = Recent(REMEMBERED)
        self._taken: Envelope | None = None  # the latest to have entered a destination

    def offered(self, client: Caller, address: Address, count: int) -> None:
        if _socket_of(client) is None:
            return  # a will has nobody to refuse
        if fault := self._faults.meet(REFUSE, client.protocol, address.subject, count):
            text = f"fault {fault.id} of the test kit refused the message"
            raise InjectedRefusal(text, "fault", fault.error)

    def concluded(self, client: Caller, envelope: Envelope, outcome: int) -> None:
        """A message that one destination has refused still counts if another has taken it."""
        taken, self._taken = self._taken, None
        if taken is envelope or not outcome & REFUSED:
            event = Event(PUBLISHED, envelope.arrival, envelope.trace_id, envelope)
            self._log.add(Publication(self._namespace, client.protocol, envelope.address, event))
            self._spoil_answer(client, envelope.address, 1)

    def routed(self, place: Destination, envelope: Envelope, index: int, offset: int) -> None:
        super().routed(place, envelope, index, offset)
        self._note_taken(envelope)

    def delayed(self, place: Destination, envelope: Envelope) -> None:
        super().delayed(place, envelope)
        self._note_taken(envelope)

    def produced(
        self, client: Caller, topic: Destination, index: int, entry: Entry, repeated: bool
    ) -> None:
        super().produced(client, topic, index, entry, repeated)
        assert isinstance(topic, Topic)
        self._spoil_answer(client, topic.address, entry.count)
        if repeated:
            return
        event = self._batch(PUBLISHED, client, topic, index, entry.base, entry.end, entry)
        publication = Publication(self._namespace, client.protocol, topic.address, event)
        if entry.producer < 0:
            self._log.add(publication)
        else:
            self._log.hold((self._namespace, topic.id, index, entry.producer), publication)

    def transaction_ended(
        self, topic: Destination, index: int, producer: int, committed: bool
    ) -> None:
        self._log.end((self._namespace, topic.id, index, producer), committed)

    def delivered(self, client: Caller, place: Destination, item: Item) -> None:
        super().delivered(client, place, item)
        if not (self._faults.by_id and isinstance(item, Delivery)) or item.envelope is UNREAD:
            return
        where = place.id, item.partition, item.offset
        if _socket_of(client) is None or not self._doubles(client, where, item.envelope.address):
            return
        if item.held and isinstance(place, TopicReader) and place.durable:
            self._owed.put(where, item.envelope)
        else:
            _deliver_again(item, item.envelope)

    def acked(self, place: Destination, item: Item) -> None:
        super().acked(place, item)
        if isinstance(item, Delivery):
            envelope = self._owed.pop((place.id, item.partition, item.offset))
            if envelope is not None:
                _deliver_again(item, envelope)

    def fetched(
        self, client: Caller, topic: Destination, index: int, entry: Entry, start: int
    ) -> None:
        """A Kafka client skips an offset that it has seen, so a duplicate must have a new one."""
        super().fetched(client, topic, index, entry, start)
        assert isinstance(topic, Topic)
        wanted = any(fault.kind == DUPLICATE for fault in self._faults.by_id.values())
        if not wanted or _socket_of(client) is None:
            return
        partition = next(each for each in topic.partitions if each.index == index)
        if entry.base >= partition.last_stable_offset:
            return
        items = unpack(entry, topic.address) if partition.is_committed(entry) else []
        self.reread(topic, index, items)
        for item in items:
            where = topic.id, index, item.offset
            if item.offset >= start and self._doubles(client, where, topic.address):
                envelope, now = item.envelope, self.router.shard.clock.now()
                copy = envelope.resent(now, envelope.address, envelope.props)
                offset = partition.add(copy, replace(item.options, routed=True))
                self._doubled.put((topic.id, index, offset), None)

    def _note_taken(self, envelope: Envelope) -> None:
        if not envelope.props.deaths:  # a full queue may dead-letter what it refuses
            self._taken = envelope

    def _doubles(self, client: Caller, where: tuple[int, int, int], address: Address) -> bool:
        """Whether a fault makes the message at a place come again."""
        if where in self._doubled:
            return False
        if self._faults.meet(DUPLICATE, client.protocol, address.subject) is None:
            return False
        self._doubled.put(where, None)
        return True

    def _spoil_answer(self, client: Caller, address: Address, count: int) -> None:
        socket, journal = _socket_of(client), self.router.shard.journal
        if socket is None:
            return
        if fault := self._faults.meet(LATENCY, client.protocol, address.subject, count):
            socket.delay(fault.ms)
        if self._faults.meet(LOSE_ACK, client.protocol, address.subject, count):
            socket.mute()
            journal.soon(lambda: journal.when_durable(socket.abort))


def _socket_of(client: Caller) -> Socket | None:
    return client.connection if isinstance(client, Client) else None


def _deliver_again(original: Delivery, envelope: Envelope) -> None:
    """Put a copy at the head of the queue. It lives in memory, and is settled on its own."""
    dispatcher = original.cursor.dispatcher
    copy = Delivery(original.cursor, original.offset, envelope, original.options, False)
    limit = dispatcher.policy.max_redeliveries
    copy.delivery_count = 1 if limit is None else min(1, limit)
    dispatcher.requeue(copy, 0)
