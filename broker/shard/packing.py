"""Turns the messages of a log into stored entries, and entries back into messages.

A packed entry is a MessagePack array with one row per message.
"""

from collections.abc import Callable
from typing import Final

import msgspec
from msgspec.structs import replace

from broker.memory import SHARED_BYTES
from broker.messages import (
    PLAIN,
    USUAL,
    Address,
    DeliveryProperties,
    Envelope,
    Item,
    SubscriptionOptions,
    codecs,
)
from broker.store import Entry
from broker.time import date_of

# Entry flags. These numbers are stored.
TRANSACTIONAL: Final = 1
CONTROL: Final = 2  # a transaction marker, which holds no message
ROUTED: Final = 4  # every message in it came from the router, so the mesh skips it unread
# The subscription identifiers of every message in it are in the entry's `producer`, not in its
# data, so that sessions which differ in nothing else can share that.
IDENTIFIED: Final = 8
IDENTIFIER_BITS: Final = 28
MOST_IDENTIFIERS: Final = 2

# An entry is read whole, so this bounds the work of reaching any one message.
ENTRY_BYTES: Final = 128 * 1024
ROW_BYTES: Final = 32
# What a further copy of a large message counts for in a commit: an entry, but no data.
COPY_BYTES: Final = 512

# Offset from the base, encoding, flags, size, arrival, exchange, key, properties, options, data.
# Neighbours mostly have the same properties and options, so those are coded only as they change.
Row = tuple[int, int, int, int, int, str, str, msgspec.Raw, msgspec.Raw, bytes]
_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(list[Row]).decode
_decode_props: Final = msgspec.msgpack.Decoder(DeliveryProperties).decode
_decode_options: Final = msgspec.msgpack.Decoder(SubscriptionOptions).decode
_RAW_USUAL: Final = msgspec.Raw(_encode(USUAL))
_RAW_PLAIN: Final = msgspec.Raw(_encode(PLAIN))

# By entry encoding, as adapters register them: the messages of a batch, under an address.
splitters: Final[dict[int, Callable[[Entry, Address], list[Item]]]] = {}


def pack_rows(items: list[Item], base: int) -> bytes:
    rows: list[object] = []
    props, raw_props = USUAL, _RAW_USUAL
    options, raw_options = PLAIN, _RAW_PLAIN
    for item in items:
        envelope = item.envelope
        if envelope.props is not props:
            props, raw_props = envelope.props, msgspec.Raw(_encode(envelope.props))
        if item.options is not options:
            options, raw_options = item.options, msgspec.Raw(_encode(item.options))
        rows.append(
            (
                item.offset - base,
                envelope.encoding,
                envelope.flags,
                envelope.size,
                envelope.arrival,
                envelope.address.exchange,
                envelope.address.key,
                raw_props,
                raw_options,
                envelope.data,
            )
        )
    data: bytes = _encode(rows)
    return data


def unpack_rows(data: bytes, base: int) -> list[Item]:
    """The defaults come back as `USUAL` and `PLAIN`, which hot paths recognise by identity."""
    items: list[Item] = []
    address: Address | None = None
    props, last_props = USUAL, _RAW_USUAL
    options, last_options = PLAIN, _RAW_PLAIN
    rows: list[Row] = _decode(data)
    for delta, encoding, flags, size, arrival, exchange, key, raw_props, raw_options, body in rows:
        if address is None or address.key != key or address.exchange != exchange:
            address = Address(exchange, key)
        if raw_props != last_props:
            props = USUAL if raw_props == _RAW_USUAL else _decode_props(raw_props)
            last_props = raw_props
        if raw_options != last_options:
            options = PLAIN if raw_options == _RAW_PLAIN else _decode_options(raw_options)
            last_options = raw_options
        envelope = Envelope(encoding, body, size, flags, arrival, address, props)
        items.append(Item(base + delta, envelope, options))
    return items


class Packer:
    """Packs one commit's entries. Logs that take the same messages get the same data object.

    A large message has an entry to itself, so it is shared whatever else its logs take.
    """

    def __init__(self) -> None:
        self._packed: dict[
            tuple[Envelope, Envelope, SubscriptionOptions], tuple[list[Item], bytes]
        ] = {}
        self._counted: set[Envelope] = set()

    def clear(self) -> None:
        self._packed.clear()
        self._counted.clear()

    def weight(self, envelope: Envelope) -> int:
        """Roughly what one more copy of a message adds to the commit."""
        size = len(envelope.data)
        if size < SHARED_BYTES:
            return size + ROW_BYTES
        if envelope in self._counted:
            return COPY_BYTES
        self._counted.add(envelope)
        return size

    def pack(self, items: list[Item]) -> list[Entry]:
        """Entries for items in offset order."""
        entries: list[Entry] = []
        run: list[Item] = []
        room = ENTRY_BYTES
        for item in items:
            size = len(item.envelope.data)
            if run and (size >= SHARED_BYTES or size > room):
                entries.append(self._entry(run))
                run, room = [], ENTRY_BYTES
            if size < SHARED_BYTES:
                run.append(item)
                room -= size + ROW_BYTES
            else:
                entries.append(self._entry([item]))
        if run:
            entries.append(self._entry(run))
        return entries

    def _entry(self, items: list[Item]) -> Entry:
        base, arrival, flags = items[0].offset, 0, ROUTED
        options, uniform = items[0].options, True
        for item in items:
            arrival = max(arrival, item.envelope.arrival)
            if item.options is PLAIN or not item.options.routed:
                flags = 0
            if item.options is not options and item.options != options:
                uniform = False
        producer = -1
        if uniform and options is not PLAIN and 0 < len(options.identifiers) <= MOST_IDENTIFIERS:
            flags, producer = flags | IDENTIFIED, _join(options.identifiers)
            options = replace(options, identifiers=())
        data = self._shared_rows(items, options) if uniform else pack_rows(items, base)
        count = items[-1].offset + 1 - base
        return Entry(base, count, codecs.PACKED, flags, arrival, date_of(arrival), producer, data)

    def _shared_rows(self, items: list[Item], options: SubscriptionOptions) -> bytes:
        key = (items[0].envelope, items[-1].envelope, options)
        earlier = self._packed.get(key)
        if earlier is not None and _same_messages(items, earlier[0]):
            return earlier[1]
        if options != items[0].options:
            items = [Item(item.offset, item.envelope, options) for item in items]
        data = pack_rows(items, items[0].offset)
        self._packed[key] = items, data
        return data


def _same_messages(items: list[Item], others: list[Item]) -> bool:
    if len(items) != len(others):
        return False
    shift = others[0].offset - items[0].offset
    for index in range(len(items)):
        item, other = items[index], others[index]
        if item.envelope is not other.envelope or item.offset + shift != other.offset:
            return False
    return True


def _join(identifiers: tuple[int, ...]) -> int:
    joined = 0
    for identifier in reversed(identifiers):
        joined = joined << IDENTIFIER_BITS | identifier
    return joined


def _identify(items: list[Item], joined: int) -> list[Item]:
    """Give back the identifiers that `_join` took. None of them is 0."""
    identifiers: list[int] = []
    while joined:
        identifiers.append(joined & (1 << IDENTIFIER_BITS) - 1)
        joined >>= IDENTIFIER_BITS
    options = replace(items[0].options, identifiers=tuple(identifiers))
    for item in items:
        item.options = options
    return items


def unpack(entry: Entry, address: Address) -> list[Item]:
    """An entry's messages. Those of a protocol's own batch, which have no address, get this one."""
    if entry.encoding == codecs.PACKED:
        items = unpack_rows(entry.data, entry.base)
        return _identify(items, entry.producer) if entry.flags & IDENTIFIED else items
    if entry.flags & CONTROL:
        return []
    return splitters[entry.encoding](entry, address)
