"""One reader's trace: the events that pass its filter and that it may see, in a bounded buffer."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple

from broker.access import GROUP, Caller, Right
from broker.messages import DOTTED_MESH, MESH, Address, Envelope, Pattern, codecs
from broker.routing import EXCHANGE, QUEUE, TOPIC, Destination, GroupName, Router
from broker.settings import MB
from broker.shared_groups import TopicReader
from broker.tracing import events, words
from broker.tracing.events import Event
from broker.tracing.lines import Line, line_of
from broker.tracing.recent import Recent
from broker.tracing.tracer import EventTracer

# A reader that is further behind than either of these misses events.
BUFFER_EVENTS: Final = 10_000
BUFFER_BYTES: Final = 8 * MB
# One that has missed this many stops listening until it has caught up, so that it costs nothing.
MOST_COUNTED: Final = 10_000
REMEMBERED: Final = 10_000  # messages that have passed the filter, and verdicts on subjects


class Filter(NamedTuple):
    """Each part that is not empty must hold, by one of its values. Places count as one part."""

    patterns: Sequence[Pattern] = ()
    exchanges: Sequence[str] = ()
    headers: Sequence[tuple[str, bytes | None]] = ()  # None takes any value
    queues: Sequence[str] = ()
    topics: Sequence[str] = ()


def matches(patterns: Sequence[Pattern], subject: str) -> bool:
    """Whether no pattern excludes a subject, and one includes it if any includes something."""
    # A routing key may start with `$`, which `>` would otherwise pass over.
    matched = [each for each in patterns if each.text == ">" or each.matches(subject)]
    if any(each.excludes for each in matched):
        return False
    return bool(matched) or all(each.excludes for each in patterns)


class Watch:
    """Listens from now until `close`, and calls `wake` when it has something to read."""

    def __init__(
        self, client: Caller, router: Router, wanted: Filter, wake: Callable[[], None]
    ) -> None:
        for kind, names in (QUEUE, wanted.queues), (TOPIC, wanted.topics):
            for name in names:
                client.require(Right.READ, kind, name)
        self._tracer = EventTracer(router)
        self._client = client
        self._wanted = wanted
        self._wake = wake
        self._buffer: deque[tuple[Event, int]] = deque()
        self._bytes = 0
        self._last_data = b""  # one message's events come together, and share its bytes
        self._skipped = 0
        self._subjects: Recent[str, bool] = Recent(REMEMBERED)
        self._matched: Recent[int, None] = Recent(REMEMBERED)  # by subject, exchange and headers
        self._dead: Recent[int, None] = Recent(REMEMBERED)  # followed out of a wanted place
        self._published: Event | None = None  # is shown if its message reaches a wanted place
        self._listen()

    def close(self) -> None:
        self._tracer.forget(self._consider)

    @property
    def waiting(self) -> int:
        """How many events, or batches of them, `read` can give."""
        return len(self._buffer)

    def read(self, count: int) -> Iterator[Line | None]:
        """Take so many from the buffer. None stands for a record that was filtered out."""
        for _ in range(count):
            event, size = self._buffer.popleft()
            self._bytes -= size
            for one in event.each():
                shown = one is event or self._has_content(one)
                yield line_of(one, self._client) if shown else None
        if not self._buffer:
            self._last_data = b""

    def take_skipped(self) -> int:
        """How many events, at least, have been missed since the last call."""
        skipped, self._skipped = self._skipped, 0
        if skipped >= MOST_COUNTED:
            self._listen()
        return skipped

    def _listen(self) -> None:
        current = self._tracer.router.tracer
        self._tracer = current if isinstance(current, EventTracer) else self._tracer
        self._tracer.listen(self._consider)

    def _consider(self, event: Event) -> None:
        if event.kind == events.MISSED:
            self._skip(event.count or 0)
        elif event.records is not None:
            if self._is_at_place(event) and self._may_have_content(event):
                self._add(event)
        elif not self._has_content(event):
            return
        elif self._is_at_place(event):
            published, self._published = self._published, None
            if published is not None and published.message == event.message:
                self._add(published)
            if event.kind == events.DEAD:
                self._dead.put(event.message, None)
            self._add(event)
        elif event.kind == events.PUBLISHED:
            self._published = event

    def _add(self, event: Event) -> None:
        if not _may_see(self._client, self._tracer.router, event):
            return
        data = event.data
        size = 0 if data is self._last_data else len(data)
        if len(self._buffer) >= BUFFER_EVENTS or (size and self._bytes >= BUFFER_BYTES):
            self._skip(event.width)
            return
        self._buffer.append((event, size))
        self._bytes, self._last_data = self._bytes + size, data
        self._wake()

    def _skip(self, count: int) -> None:
        self._skipped += count
        if self._skipped >= MOST_COUNTED:
            self.close()

    def _is_at_place(self, event: Event) -> bool:
        queues, topics = self._wanted.queues, self._wanted.topics
        if not (queues or topics) or event.message in self._dead:
            return True
        if (place := _holder(event)) is not None:
            return place.name in {QUEUE: queues, TOPIC: topics}.get(words.kind_of(place), ())
        address = event.sent_to
        if address is None or event.kind == events.PUBLISHED:
            return False
        # It has reached nothing, but may have been meant for one of them.
        if address.exchange == MESH:
            return address.dotted().key in topics
        return not address.exchange and address.key in (*queues, *topics)

    def _may_have_content(self, event: Event) -> bool:
        """Whether a batch is worth decoding. A Kafka producer's has one subject throughout."""
        entry = None if event.records is None else event.records.entry
        if entry is None or entry.encoding != codecs.KAFKA_BATCH or event.address is None:
            return True
        return self._has_address(event.address)

    def _has_content(self, event: Event) -> bool:
        """Once a message has passed, it passes again without its body, or as a dead letter."""
        wanted, envelope = self._wanted, event.envelope
        if not (wanted.patterns or wanted.exchanges or wanted.headers):
            return True
        if event.message in self._matched:
            return True
        address = event.sent_to
        if address is None or not self._has_address(address):
            return False
        if wanted.headers and (envelope is None or not self._has_header(envelope)):
            return False
        self._matched.put(event.message, None)
        return True

    def _has_address(self, address: Address) -> bool:
        if self._wanted.exchanges and address.exchange not in self._wanted.exchanges:
            return False
        verdict = self._subjects.get(address.subject)
        if verdict is None:
            verdict = matches(self._wanted.patterns, address.subject)
            if len(address.subject) < 256:
                self._subjects.put(address.subject, verdict)
        return verdict

    def _has_header(self, envelope: Envelope) -> bool:
        wanted = self._wanted.headers
        return any(
            (name, None) in wanted or (name, value) in wanted
            for name, value in envelope.message().headers
        )


def _holder(event: Event) -> Destination | None:
    """The queue, topic or exchange at which an event happened."""
    return event.place.topic if isinstance(event.place, TopicReader) else event.place


def _may_see(client: Caller, router: Router, event: Event) -> bool:
    """A reader sees the events of messages that it could itself have read at that point."""
    if client.user.admin:
        return True
    group = event.group
    if isinstance(event.place, TopicReader) and event.place.durable:
        group = GroupName(event.place.name, event.place.owner)
    if group is not None and not client.may_use(Right.DESCRIBE, GROUP, *group):
        return False
    place, address = _holder(event), event.sent_to
    if place is not None and words.kind_of(place) in (QUEUE, TOPIC):
        return client.may(Right.READ, place.kind, place.name)
    if address is None or (place is not None and not place.seen_by(client)):
        return False
    exchange, key = address.exchange, address.key
    if exchange in (MESH, DOTTED_MESH):
        return router.may_receive(client.permissions, address.subject)
    if not exchange:
        return client.may(Right.READ, QUEUE if router.find_stream(key) is None else TOPIC, key)
    keyed = router.may_use_key(client.permissions, Right.READ, exchange, key)
    return keyed and client.may(Right.READ, EXCHANGE, exchange)
