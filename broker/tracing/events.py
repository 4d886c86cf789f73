"""A trace event, as it is noted on a message's way. Only a reader decodes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from broker.access import Caller
from broker.messages import Address, Envelope
from broker.routing import Destination, GroupName
from broker.shard import unpack
from broker.store import Entry
from broker.time import TURN_RECORDS
from broker.topics import LAYOUTS
from broker.tracing.ids import MessageIds

PUBLISHED: Final = "published"
ROUTED: Final = "routed"
UNROUTED: Final = "unrouted"
REFUSED: Final = "refused"
DELIVERED: Final = "delivered"
ACKED: Final = "acked"
RETRIED: Final = "retried"
DEAD: Final = "dead"
DISCARDED: Final = "discarded"
MISSED: Final = "missed"  # is no event of a message: `count` of those have been lost on the way


class Records(NamedTuple):
    """A run of a partition's offsets, with the entry that holds them if that is at hand."""

    start: int
    stop: int
    entry: Entry | None
    ids: MessageIds


class Event(Struct):
    """What happened to one message, or with `records`, to each of a Kafka batch."""

    kind: str
    time: int
    message: int
    envelope: Envelope | None = None
    client: Caller | None = None
    place: Destination | None = None
    reason: str = ""
    detail: str = ""  # what `reason` leaves out, as part of a sentence
    index: int = 0
    offset: int | None = None
    attempt: int | None = None
    count: int | None = None
    group: GroupName | None = None  # a Kafka group, which is no `Destination`
    records: Records | None = None
    address: Address | None = None  # where there is no envelope

    @property
    def sent_to(self) -> Address | None:
        """The message's address, unless that has left memory with its body."""
        return self.address if self.envelope is None else self.envelope.address

    @property
    def data(self) -> bytes:
        """The stored bytes that this event keeps in memory."""
        if self.records is not None and self.records.entry is not None:
            return self.records.entry.data
        return b"" if self.envelope is None else self.envelope.data

    @property
    def width(self) -> int:
        """How many events `each` gives, at most."""
        if self.records is None:
            return 1
        return (self.records.stop - self.records.start) * (2 if self.kind == PUBLISHED else 1)

    def each(self) -> Iterator[Event]:
        """The events of single messages that this stands for."""
        records, place = self.records, self.place
        if records is None or place is None:
            yield self
            return
        for offset, envelope in self._envelopes(records):
            id = records.ids.at(place, self.index, offset)
            one = replace(self, message=id, envelope=envelope, offset=offset, records=None)
            yield one
            if self.kind == PUBLISHED:
                yield replace(one, kind=ROUTED, client=None)

    def _envelopes(self, records: Records) -> Iterator[tuple[int, Envelope | None]]:
        entry = records.entry
        if entry is None or self.address is None:
            yield from ((offset, None) for offset in range(records.start, records.stop))
            return
        long = entry.count > TURN_RECORDS
        for piece in LAYOUTS[entry.encoding].pieces(entry, TURN_RECORDS) if long else (entry,):
            if piece.end > records.start:
                for item in unpack(piece, self.address):
                    if item.offset >= records.start:
                        yield item.offset, item.envelope
