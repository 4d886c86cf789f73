"""Turns what the core reports of each message into events, and gives those to the listeners."""

from collections import deque
from collections.abc import Callable
from typing import Final

from broker.access import Caller
from broker.delivery import UNREAD, Delivery
from broker.errors import BrokerError, Denied, InjectedRefusal, NotFound, TooLarge
from broker.messages import Address, Envelope, Item
from broker.routing import Destination, GroupName, Router, Target
from broker.shard import CONTROL
from broker.store import Entry
from broker.topics import Topic
from broker.tracing import events, words
from broker.tracing.events import Event, Records
from broker.tracing.ids import MessageIds
from broker.tracing.recent import Recent

# A Kafka commit is traced for the last so many entries fetched from each of so many partitions.
FETCHED_ENTRIES: Final = 1000
FETCHED_PARTITIONS: Final = 100
_REASONS: Final = (
    (Denied, "denied"),
    (NotFound, "not_found"),
    (TooLarge, "too_large"),
    (InjectedRefusal, "fault"),
)

Listener = Callable[[Event], None]


class EventTracer:
    """Implements `Tracer`. It is its router's tracer while it has listeners."""

    def __init__(self, router: Router) -> None:
        self.router = router
        self._listeners: list[Listener] = []  # replaced, not changed, as one may leave mid-event
        self._clock = router.shard.clock
        self._ids = MessageIds()
        self._fetched: Recent[tuple[int, int], deque[tuple[int, int]]] = Recent(FETCHED_PARTITIONS)
        self._skipped: Envelope | None = None  # the broker itself acknowledges what it discards

    def listen(self, listener: Listener) -> None:
        self._listeners = [*self._listeners, listener]
        self.router.tracer = self

    def forget(self, listener: Listener) -> None:
        self._listeners = [each for each in self._listeners if each != listener]
        if not self._listeners and self.router.tracer is self:
            self.router.tracer = None

    def offered(self, client: Caller, address: Address, count: int) -> None:
        pass

    def published(self, client: Caller, envelope: Envelope) -> None:
        self._ids.begin(envelope)
        self._emit(self._event(events.PUBLISHED, envelope, client, None))

    def concluded(self, client: Caller, envelope: Envelope, outcome: int) -> None:
        pass

    def produced(
        self, client: Caller, topic: Destination, index: int, entry: Entry, repeated: bool
    ) -> None:
        kind = events.DISCARDED if repeated else events.PUBLISHED
        event = self._batch(kind, client, topic, index, entry.base, entry.end, entry)
        event.reason = "repeated" if repeated else ""
        self._emit(event)

    def transaction_ended(
        self, topic: Destination, index: int, producer: int, committed: bool
    ) -> None:
        pass

    def failed(self, client: Caller, message: Envelope | Address, error: BrokerError) -> None:
        reason = next((code for kind, code in _REASONS if isinstance(error, kind)), "error")
        if isinstance(message, Envelope):
            event = self._event(events.REFUSED, message, client, None)
        else:
            event = Event(events.REFUSED, self._clock.now(), self._ids.new(), None, client)
            event.address = message
        event.reason, event.detail = reason, str(error)
        self._emit(event)

    def refused(self, place: Destination, envelope: Envelope, reason: str) -> None:
        event = self._event(events.REFUSED, envelope, None, place, reason)
        event.detail = self.router.shard.refusal if reason == "storage_full" else ""
        self._emit(event)

    def unrouted(self, client: Caller | None, envelope: Envelope, reason: str) -> None:
        self._emit(self._event(events.UNROUTED, envelope, client, None, reason))

    def retained_expired(self, envelope: Envelope) -> None:
        event = self._event(events.DISCARDED, envelope, None, None, "expired")
        event.envelope, event.address = envelope if envelope.data else None, envelope.address
        self._emit(event)

    def routed(self, place: Destination, envelope: Envelope, index: int, offset: int) -> None:
        event = self._event(events.ROUTED, envelope, None, place)
        if offset >= 0:
            event.index, event.offset = index, offset
            self._ids.store(place, index, offset, event.message)
        self._emit(event)

    def delayed(self, place: Destination, envelope: Envelope) -> None:
        self._ids.delay(place, envelope)
        event = self._event(events.ROUTED, envelope, None, place, "delayed")
        event.detail = words.duration(envelope.props.delay_ms)
        self._emit(event)

    def released(self, place: Destination, envelope: Envelope) -> None:
        self._ids.release(place, envelope)

    def reread(self, topic: Destination, index: int, items: list[Item]) -> None:
        for item in items:
            item.envelope.trace_id = self._ids.at(topic, index, item.offset)

    def delivered(self, client: Caller, place: Destination, item: Item) -> None:
        event = self._of_item(events.DELIVERED, place, item)
        event.client, self._skipped = client, None
        event.reason = "" if isinstance(item, Delivery) and item.held else "no_ack"
        self._emit(event)

    def fetched(
        self, client: Caller, topic: Destination, index: int, entry: Entry, start: int
    ) -> None:
        if not entry.flags & CONTROL:
            start = max(start, entry.base)
            runs = self._fetched.get((topic.id, index)) or deque(maxlen=FETCHED_ENTRIES)
            runs.append((start, entry.end))
            self._fetched.put((topic.id, index), runs)
            self._emit(self._batch(events.DELIVERED, client, topic, index, start, entry.end, entry))

    def acked(self, place: Destination, item: Item) -> None:
        if item.envelope is not self._skipped:
            self._emit(self._of_item(events.ACKED, place, item))

    def committed(
        self,
        client: Caller,
        group: GroupName,
        topic: Destination,
        index: int,
        start: int,
        stop: int,
    ) -> None:
        for first, end in sorted(set(self._fetched.get((topic.id, index)) or ())):
            first, end = max(first, start), min(end, stop)
            if first < end:
                event = self._batch(events.ACKED, client, topic, index, first, end, None)
                event.group, start = group, end
                self._emit(event)

    def retried(self, place: Destination, item: Item, nacked: bool, delay_ms: int) -> None:
        late = isinstance(item, Delivery) and 0 < item.due <= self._clock.now()
        reason = "nacked" if nacked else "ack_timeout" if late else "consumer_left"
        event = self._of_item(events.RETRIED, place, item, reason)
        event.detail = words.duration(delay_ms) if delay_ms else ""
        self._emit(event)

    def dead(
        self, place: Destination, item: Item, reason: str, letter: Envelope, targets: list[Target]
    ) -> None:
        event = self._of_item(events.DEAD, place, item, reason)
        event.detail = words.way_of_dead_letter(place, letter, targets)
        letter.trace_id = event.message
        self._emit(event)

    def discarded(self, place: Destination, item: Item, reason: str, fate: str) -> None:
        event = self._of_item(events.DISCARDED, place, item, reason)
        event.detail, self._skipped = words.fate(place, fate), item.envelope
        self._emit(event)

    def missed(self, count: int) -> None:
        self._emit(Event(events.MISSED, self._clock.now(), 0, count=count))

    def emptied(self, place: Destination, reason: str, count: int) -> None:
        if count:
            now, id = self._clock.now(), self._ids.new()
            self._emit(Event(events.DISCARDED, now, id, place=place, reason=reason, count=count))

    def _event(
        self,
        kind: str,
        envelope: Envelope,
        client: Caller | None,
        place: Destination | None,
        reason: str = "",
    ) -> Event:
        id = self._ids.of(envelope)
        return Event(kind, self._clock.now(), id, envelope, client, place, reason)

    def _of_item(self, kind: str, place: Destination, item: Item, reason: str = "") -> Event:
        envelope = None if item.envelope is UNREAD else item.envelope
        id = self._ids.of_item(item)
        event = Event(kind, self._clock.now(), id, envelope, None, place, reason)
        if isinstance(item, Delivery):
            event.client = None if item.consumer is None else item.consumer.client
            event.index, event.offset = item.partition, item.offset
            event.attempt = item.delivery_count or None
        return event

    def _batch(
        self,
        kind: str,
        client: Caller,
        topic: Destination,
        index: int,
        start: int,
        stop: int,
        entry: Entry | None,
    ) -> Event:
        assert isinstance(topic, Topic)
        event = Event(kind, self._clock.now(), 0, None, client, topic, index=index)
        event.records, event.address = Records(start, stop, entry, self._ids), topic.address
        return event

    def _emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
