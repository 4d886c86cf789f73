"""Converts log entries to Kafka's batches for Fetch, and batches to messages for the core."""

from collections.abc import Iterator

from broker.messages import PLAIN, USUAL, Address, Item, codecs, wrap_fields
from broker.shard import CONTROL, keys, splitters, unpack_rows
from broker.store import Entry
from broker.time import CALENDAR, date_of
from broker.topics import LAYOUTS, Marker, Record
from protocols.kafka.records import batch as layout
from protocols.kafka.records import compression
from protocols.kafka.records.batch import LOG_APPEND_TIME, PLACE, Batch
from protocols.kafka.records.builder import BatchBuilder, Framing, marker_batch


def wire_pieces(entry: Entry, leader_epoch: int, append_time: bool) -> list[bytes | memoryview]:
    """An entry as a record batch. `append_time` says that its topic goes by the broker's time."""
    if entry.encoding == codecs.KAFKA_BATCH:
        place = PLACE.pack(entry.base, len(entry.data) - layout.LENGTH_END, leader_epoch)
        return [place, memoryview(entry.data)[layout.MAGIC_AT :]]
    if entry.flags & CONTROL:
        marker = keys.unpack(entry.data, Marker)
        batch = marker_batch(
            entry.base,
            date_of(entry.arrival),
            entry.producer,
            marker.epoch,
            marker.committed,
            leader_epoch,
        )
        return [batch]
    return [_translated(entry, leader_epoch, append_time)]


def _translated(entry: Entry, leader_epoch: int, append_time: bool) -> bytes:
    """Build a batch from other protocols' messages. A subject's bare payloads share framing."""
    builder = BatchBuilder(entry.base)
    if append_time:
        builder.header.attributes = LOG_APPEND_TIME
    framings: dict[str, Framing] = {}
    options, stepped = None, CALENDAR.stepped  # asked once, as this loop is hot
    for item in unpack_rows(entry.data, entry.base):
        envelope = item.envelope
        date = date_of(envelope.arrival) if stepped else envelope.arrival
        if envelope.encoding != codecs.MQTT3 or envelope.props is not USUAL:
            message = item.message()
            builder.add(item.offset, date, message.key, message.body, message.headers)
            continue
        if item.options is not options:
            options, framings = item.options, {}
        framing = framings.get(envelope.address.subject)
        if framing is None:
            message = item.message()
            framing = framings[envelope.address.subject] = Framing(message.key, message.headers)
        builder.add_framed(item.offset, date, framing, envelope.data)
    builder.header.last_delta = entry.count - 1
    return builder.finish(leader_epoch)


def split(entry: Entry, address: Address) -> list[Item]:
    """The records of a stored batch as neutral messages."""
    batch = Batch(entry.data)
    record = batch.walk()
    items: list[Item] = []
    while record.step():
        body, key, timestamp = record.value(), record.key(), batch.timestamp(record)
        envelope = wrap_fields(body, key, record.headers(), timestamp, address, entry.arrival)
        items.append(Item(entry.base + record.offset_delta, envelope, PLAIN))
    return items


class BatchLayout:
    """A kept record's bytes are reused as they are, so its batch keeps its first timestamp."""

    def records(self, entry: Entry) -> Iterator[Record[bytes]]:
        batch = Batch(entry.data)
        record = batch.walk()
        while record.step():
            yield Record(
                entry.base + record.offset_delta,
                batch.timestamp(record),
                record.key(),
                record.value_size,
                record.data[record.start : record.end],
            )

    def rebuilt(self, entry: Entry, kept: list[Record[bytes]]) -> bytes:
        batch = Batch(entry.data)
        batch.count = len(kept)
        batch.max_timestamp = max(record.timestamp for record in kept)
        plain = b"".join([record.piece for record in kept])
        return batch.sealed(compression.compress(batch.codec, plain))

    def pieces(self, entry: Entry, most: int) -> Iterator[Entry]:
        batch = Batch(entry.data)
        record = batch.walk()
        batch.attributes &= ~layout.CODEC_MASK
        while record.end < len(record.data):
            start = record.end
            batch.count = record.leap(most)
            data = batch.sealed(record.data[start : record.end])
            count, flags = record.offset_delta + 1, entry.flags
            times = entry.arrival, entry.produced
            yield Entry(entry.base, count, entry.encoding, flags, *times, entry.producer, data)


def register() -> None:
    """Register the functions by which the core reads stored batches."""
    splitters[codecs.KAFKA_BATCH] = split
    LAYOUTS[codecs.KAFKA_BATCH] = BatchLayout()
