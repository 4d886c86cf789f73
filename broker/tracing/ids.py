"""The ids that tie one message's events together.

Nothing is stored for tracing. An id travels on the message's envelope, and is remembered by the
message's place for when that is read back from the store. A message that was stored before the
trace began, or by a Kafka producer, has an id that is derived from its place.
"""

import secrets
from collections import deque
from typing import Final

from broker.delivery import UNREAD, Delivery
from broker.messages import RETAINED, Envelope, Item
from broker.routing import Destination
from broker.shared_groups import TopicReader
from broker.tracing.recent import Recent

# A message that is read back after this many others have been stored may get a new id.
REMEMBERED: Final = 50_000
_BITS: Final = (1 << 60) - 1
_ODD: Final = 0x9E3779B97F4A7C15  # multiplying by it keeps numbers distinct, and scatters them


class MessageIds:
    def __init__(self) -> None:
        self._serial = secrets.randbits(60)
        self._stored: Recent[tuple[int, int, int], int] = Recent(REMEMBERED)
        # Equal messages that one place delays are released in the order in which they came.
        self._delayed: Recent[tuple[int, int], deque[int]] = Recent(REMEMBERED)
        self._retained: Recent[int, int] = Recent(REMEMBERED)  # by `_retained_key`

    def new(self) -> int:
        self._serial += 1
        return self._serial * _ODD & _BITS or 1

    def begin(self, envelope: Envelope) -> None:
        """Give a client's message its id."""
        envelope.trace_id = self.new()
        if envelope.flags & RETAINED:
            self._retained.put(_retained_key(envelope), envelope.trace_id)

    def of(self, envelope: Envelope) -> int:
        if envelope is UNREAD:
            return self.new()
        if not envelope.trace_id:
            retained = envelope.flags & RETAINED and self._retained.get(_retained_key(envelope))
            envelope.trace_id = retained or self.new()
        return envelope.trace_id

    def of_item(self, item: Item) -> int:
        envelope = item.envelope
        if envelope.trace_id or not isinstance(item, Delivery):
            return self.of(envelope)
        holder = item.cursor.dispatcher
        place = holder.topic if isinstance(holder, TopicReader) else holder
        found = self.at(place, item.partition, item.offset)
        if envelope is not UNREAD:
            envelope.trace_id = found
        return found

    def at(self, place: Destination, index: int, offset: int) -> int:
        known = self._stored.get((place.id, index, offset))
        return known or ((place.id << 20 | index) * _ODD + offset) * _ODD & _BITS or 1

    def store(self, place: Destination, index: int, offset: int, id: int) -> None:
        self._stored.put((place.id, index, offset), id)

    def delay(self, place: Destination, envelope: Envelope) -> None:
        key = place.id, hash(envelope.data)
        waiting = self._delayed.get(key) or deque(maxlen=REMEMBERED)
        waiting.append(self.of(envelope))
        self._delayed.put(key, waiting)

    def release(self, place: Destination, envelope: Envelope) -> None:
        if waiting := self._delayed.get((place.id, hash(envelope.data))):
            envelope.trace_id = waiting.popleft()


def _retained_key(envelope: Envelope) -> int:
    return hash((envelope.address.subject, envelope.arrival))
