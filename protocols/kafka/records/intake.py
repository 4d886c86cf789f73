"""Checks a produced batch against the format and its topic, and gives the batch to store."""

from collections.abc import Callable
from typing import Final

from broker.errors import TooLarge
from broker.shard import Sliced
from broker.time import CALENDAR, TURN_STEPS, date_of
from broker.topics import LONG_MAX, TopicConfig
from protocols.kafka.records import batch as layout
from protocols.kafka.records import compression
from protocols.kafka.records.batch import HEADER_SIZE, MAGIC, MAGIC_AT, PLACE, Batch, is_intact
from protocols.kafka.records.errors import CorruptMessage, InvalidRecord, InvalidTimestamp
from protocols.kafka.records.walk import RecordWalk

# No further batch is decompressed while those that are being checked come to this much.
EXPANDED_BYTES: Final = 32 * 1024 * 1024
_BROKERS_OWN: Final = layout.CONTROL | layout.DELETE_HORIZON
_LONE_RECORD_FRAMING: Final = HEADER_SIZE + 13  # around one value of megabytes


class Expansions:
    """The bytes of decompressed batches that a node holds while it checks them over many turns."""

    def __init__(self) -> None:
        self.size = 0


def accept(
    data: bytes,
    config: TopicConfig,
    clock: Callable[[], int],
    expanded_limit: int,
    expansions: Expansions | None = None,
) -> Sliced[Batch]:
    """The batch as it was sent, unless its timestamps or its compression have to change."""
    _check_frame(data, config)
    batch = Batch(data)
    _check_header(batch)
    expansions = expansions or Expansions()
    while batch.codec != compression.NONE and expansions.size >= EXPANDED_BYTES:
        yield
    records = batch.walk(expanded_limit)
    expansions.size += batch.expanded
    try:
        return (yield from _accept_records(batch, records, config, clock))
    finally:
        expansions.size -= batch.expanded


def _accept_records(
    batch: Batch, records: RecordWalk, config: TopicConfig, clock: Callable[[], int]
) -> Sliced[Batch]:
    first_record = records.end
    check = _RecordCheck(batch, records, config.compact)
    while not check.advance():
        yield
    now, newest = date_of(clock()), check.newest
    if check.oldest != layout.NO_TIMESTAMP and not config.log_append_time:
        _check_times(check.oldest, newest, config, now)

    codec = compression.BY_NAME.get(config.compression, batch.codec)
    attributes = batch.attributes & ~(layout.CODEC_MASK | layout.LOG_APPEND_TIME) | codec
    if config.log_append_time:
        attributes |= layout.LOG_APPEND_TIME
        newest = now
    if attributes == batch.attributes and newest == batch.max_timestamp:
        return batch

    if codec == batch.codec:
        payload = batch.data[HEADER_SIZE:]
    else:
        plain = records.data[first_record:]
        payload = yield from compression.compress_in_slices(codec, plain, config.compression_level)
        _check_size(HEADER_SIZE + len(payload), config)
    batch.attributes = attributes
    # Sarama leaves it at -1. The broker's time is read again, as compressing may have taken long.
    batch.max_timestamp = clock() if config.log_append_time else newest
    batch.data = batch.sealed(payload)
    return batch


def _check_frame(data: bytes, config: TopicConfig) -> None:
    if len(data) <= MAGIC_AT or data[MAGIC_AT] != MAGIC:
        raise InvalidRecord(f"This version of Produce needs one record batch of magic {MAGIC}")
    size: int = layout.LENGTH_END + PLACE.unpack_from(data)[1]
    if size < HEADER_SIZE:
        raise CorruptMessage(f"A batch of {size} bytes is shorter than its header")
    if size != len(data):
        raise InvalidRecord(f"{len(data)} bytes came for a partition, but its batch has {size}")
    _check_size(size, config)
    if not is_intact(data):
        raise CorruptMessage("The batch does not match its checksum")


def _check_size(size: int, config: TopicConfig) -> None:
    # A topic's own limit is on the batch, as in Kafka. The node's is on the message in it.
    framing = 0 if "max.message.bytes" in config.overrides else _LONE_RECORD_FRAMING
    if size - framing > config.max_message_bytes:
        raise TooLarge(
            f"The batch has {size} bytes, more than the topic's max.message.bytes "
            f"of {config.max_message_bytes}"
        )


def _check_header(batch: Batch) -> None:
    if batch.attributes & _BROKERS_OWN:
        raise InvalidRecord("Only the broker writes control batches and delete horizons")
    if batch.count < 1 or batch.count != batch.last_delta + 1:
        raise InvalidRecord(
            f"A batch of {batch.count} records has the last offset delta {batch.last_delta}"
        )
    if batch.producer > layout.NO_PRODUCER:
        if batch.sequence < 0 or batch.epoch < 0:
            raise InvalidRecord(
                f"Producer {batch.producer} sent epoch {batch.epoch} and sequence {batch.sequence}"
            )
    elif batch.attributes & layout.TRANSACTIONAL:
        raise InvalidRecord("A transactional batch has no producer id")


class _RecordCheck:
    """Checks every record of a batch, and finds the range of their timestamps."""

    def __init__(self, batch: Batch, records: RecordWalk, needs_key: bool) -> None:
        self.oldest = layout.NO_TIMESTAMP
        self.newest = layout.NO_TIMESTAMP
        self._batch = batch
        self._records = records
        self._needs_key = needs_key
        self._count = 0

    def advance(self) -> bool:
        """Check as many records as one turn allows, and say whether all are checked."""
        records, stated, first = self._records, self._batch.count, self._batch.first_timestamp
        needs_key, count, oldest, newest = self._needs_key, self._count, self.oldest, self.newest
        enough = records.parts + TURN_STEPS
        while count < stated and records.parts < enough and records.step():
            if records.offset_delta != count:
                raise InvalidRecord(f"Record {count} has the offset delta {records.offset_delta}")
            if needs_key and records.key_size < 0:
                raise InvalidRecord(f"Record {count} has no key, which a compacted topic needs")
            timestamp = first + records.timestamp_delta
            if timestamp > newest:
                newest = timestamp
            if timestamp != layout.NO_TIMESTAMP and (
                oldest == layout.NO_TIMESTAMP or timestamp < oldest
            ):
                oldest = timestamp
            count += 1
        self._count, self.oldest, self.newest = count, oldest, newest
        if count < stated and records.parts >= enough:
            return False
        if count != stated or records.step():
            raise InvalidRecord(f"The batch does not hold the {stated} records that it states")
        return True


def _check_times(oldest: int, newest: int, config: TopicConfig, now: int) -> None:
    """Until a step of the system clock is known to last, either side of it may be the right one."""
    step = CALENDAR.unconfirmed_ms
    if newest > min(now + max(0, step) + config.timestamp_after_ms, LONG_MAX):
        raise InvalidTimestamp(
            f"Timestamp {newest} is ahead of the broker's {now} by more than the topic's "
            f"message.timestamp.after.max.ms of {config.timestamp_after_ms}"
        )
    if oldest < now + min(0, step) - config.timestamp_before_ms:
        raise InvalidTimestamp(
            f"Timestamp {oldest} is behind the broker's {now} by more than the topic's "
            f"message.timestamp.before.max.ms of {config.timestamp_before_ms}"
        )
