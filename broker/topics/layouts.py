"""Looks inside entries for what compaction and look-up by time need, whatever their encoding."""

from collections.abc import Iterator
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeVar

from broker.messages import Item, codecs
from broker.shard import pack_rows, unpack_rows
from broker.store import Entry
from broker.time import date_of

Piece = TypeVar("Piece")


class Record(NamedTuple, Generic[Piece]):
    offset: int
    timestamp: int
    key: bytes | None
    size: int  # of its value; -1 for a tombstone
    piece: Piece  # what its layout needs to store it again


class Layout(Protocol[Piece]):
    def records(self, entry: Entry) -> Iterator[Record[Piece]]:
        """An entry's records in order, each read only when it is asked for."""

    def rebuilt(self, entry: Entry, kept: list[Record[Piece]]) -> bytes:
        """The entry's data with only some of its records, at their offsets and times."""

    def pieces(self, entry: Entry, most: int) -> Iterator[Entry]:
        """Split the entry into entries of about `most` records. Each ends with its last record."""


class _Packed:
    """Messages that came one by one. Their timestamp in a topic is their arrival."""

    def records(self, entry: Entry) -> Iterator[Record[Item]]:
        for item in unpack_rows(entry.data, entry.base):
            message = item.message()
            size = -1 if message.body is None else len(message.body)
            yield Record(item.offset, date_of(item.envelope.arrival), message.key, size, item)

    def rebuilt(self, entry: Entry, kept: list[Record[Item]]) -> bytes:
        return pack_rows([record.piece for record in kept], entry.base)

    def pieces(self, entry: Entry, most: int) -> Iterator[Entry]:
        yield entry  # `ENTRY_BYTES` keeps it short


LAYOUTS: Final[dict[int, Layout[Any]]] = {codecs.PACKED: _Packed()}
"""By entry encoding. An adapter that stores batches of its own adds their layout."""
