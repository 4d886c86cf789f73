"""Turns the messages of a log into stored entries, and entries back into messages.

A packed entry is a MessagePack array with one row per message.
"""

from __future__ import annotations

from typing import Final

import msgspec

from broker import codecs
from broker.envelope import Address, Envelope, Item, wrap
from broker.message import PLAIN, USUAL, Handling, Terms
from broker.store.changes import Entry

# Entry flags. These numbers are stored.
TRANSACTIONAL: Final = 1
CONTROL: Final = 2  # a transaction marker, which holds no message
ROUTED: Final = 4  # every message in it came from the router, so the mesh skips it unread

# An entry is read whole, so this bounds the work of reaching any one message.
ENTRY_BYTES: Final = 128 * 1024
# From this size a message has an entry to itself, which a store keeps once for all destinations.
SHARED_BYTES: Final = 16 * 1024
ROW_BYTES: Final = 32

# Offset from the base, encoding, flags, size, arrival, exchange, key, handling, terms, data.
# Neighbours mostly have the same handling and terms, so those are translated only as they change.
Row = tuple[int, int, int, int, int, str, str, msgspec.Raw, msgspec.Raw, bytes]
_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(list[Row]).decode
_decode_handling: Final = msgspec.msgpack.Decoder(Handling).decode
_decode_terms: Final = msgspec.msgpack.Decoder(Terms).decode
_RAW_USUAL: Final = msgspec.Raw(_encode(USUAL))
_RAW_PLAIN: Final = msgspec.Raw(_encode(PLAIN))


def pack_rows(items: list[Item], base: int) -> bytes:
    rows: list[object] = []
    handling, raw_handling = USUAL, _RAW_USUAL
    terms, raw_terms = PLAIN, _RAW_PLAIN
    for item in items:
        envelope = item.envelope
        if envelope.handling is not handling:
            handling, raw_handling = envelope.handling, msgspec.Raw(_encode(envelope.handling))
        if item.terms is not terms:
            terms, raw_terms = item.terms, msgspec.Raw(_encode(item.terms))
        rows.append(
            (
                item.offset - base,
                envelope.encoding,
                envelope.flags,
                envelope.size,
                envelope.arrival,
                envelope.address.exchange,
                envelope.address.key,
                raw_handling,
                raw_terms,
                envelope.data,
            )
        )
    data: bytes = _encode(rows)
    return data


def unpack_rows(data: bytes, base: int) -> list[Item]:
    """The defaults come back as `USUAL` and `PLAIN`, which hot paths recognise by identity."""
    items: list[Item] = []
    address: Address | None = None
    handling, last_handling = USUAL, _RAW_USUAL
    terms, last_terms = PLAIN, _RAW_PLAIN
    rows: list[Row] = _decode(data)
    for delta, encoding, flags, size, arrival, exchange, key, raw_handling, raw_terms, body in rows:
        if address is None or address.key != key or address.exchange != exchange:
            address = Address(exchange, key)
        if raw_handling != last_handling:
            handling = USUAL if raw_handling == _RAW_USUAL else _decode_handling(raw_handling)
            last_handling = raw_handling
        if raw_terms != last_terms:
            terms = PLAIN if raw_terms == _RAW_PLAIN else _decode_terms(raw_terms)
            last_terms = raw_terms
        envelope = Envelope(encoding, body, size, flags, arrival, address, handling)
        items.append(Item(base + delta, envelope, terms))
    return items


def _entry(items: list[Item], data: bytes) -> Entry:
    base, arrival, flags = items[0].offset, 0, ROUTED
    for item in items:
        arrival = max(arrival, item.envelope.arrival)
        if not item.terms.routed:
            flags = 0
    count = items[-1].offset + 1 - base
    return Entry(base, count, codecs.PACKED, flags, arrival, arrival, -1, data)


def pack(items: list[Item], shared: dict[tuple[Envelope, Terms], bytes]) -> list[Entry]:
    """Entries for items in offset order. `shared` holds the large ones packed for this commit."""
    entries: list[Entry] = []
    run: list[Item] = []
    room = ENTRY_BYTES
    for item in items:
        size = len(item.envelope.data)
        if run and (size >= SHARED_BYTES or size > room):
            entries.append(_entry(run, pack_rows(run, run[0].offset)))
            run, room = [], ENTRY_BYTES
        if size < SHARED_BYTES:
            run.append(item)
            room -= size + ROW_BYTES
            continue
        copy = (item.envelope, item.terms)
        if copy not in shared:
            shared[copy] = pack_rows([item], item.offset)
        entries.append(_entry([item], shared[copy]))
    if run:
        entries.append(_entry(run, pack_rows(run, run[0].offset)))
    return entries


def unpack(entry: Entry, address: Address) -> list[Item]:
    """An entry's messages. Those of a protocol's own batch, which have no address, get this one."""
    if entry.encoding == codecs.PACKED:
        return unpack_rows(entry.data, entry.base)
    if entry.flags & CONTROL:
        return []
    return [
        Item(offset, wrap(message, address, entry.arrival), PLAIN)
        for offset, message in codecs.splitters[entry.encoding](entry)
    ]
