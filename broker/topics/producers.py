"""What a partition remembers of each producer, so that a repeated batch is stored only once."""

from typing import Final, NamedTuple

import msgspec

from broker.settings import HOUR
from broker.shard import Log, keys
from broker.topics.errors import InvalidProducerEpoch, InvalidTxnState, OutOfOrderSequenceNumber

KEY: Final = "producer"
NO_OFFSET: Final = -1
# Kafka's clients keep at most five requests in flight.
REMEMBERED_BATCHES: Final = 5
SEQUENCES: Final = 2**31
# A forgotten producer may go on at any sequence, so forgetting costs only the check for repeats.
PRODUCER_IDLE_MS: Final = 24 * HOUR
MOST_PRODUCERS: Final = 10_000


class Origin(NamedTuple):
    """A batch's producer id and epoch, and the sequence number of its first record."""

    producer: int
    epoch: int
    sequence: int
    transactional: bool = False


class Written(NamedTuple):
    """Where a batch went, and the greatest timestamp in it."""

    offset: int
    records: int
    sequence: int
    timestamp: int


class Producer(msgspec.Struct, array_like=True, gc=False):
    epoch: int
    seen: int = 0  # the broker's time of its last batch or marker
    transaction_start: int = NO_OFFSET
    batches: list[Written] = []

    @property
    def next_sequence(self) -> int:
        if not self.batches:
            return 0
        return (self.batches[-1].sequence + self.batches[-1].records) % SEQUENCES


class Producers:
    """One partition's producers by id, the least recently seen first."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._changed: set[int] = set()
        self.by_id: dict[int, Producer] = {}

    def repeated(self, origin: Origin, count: int) -> Written | None:
        """Return where a duplicate was written, or None for the next batch. Raise on others."""
        known = self.by_id.get(origin.producer)
        if known is None:
            return None
        if origin.epoch < known.epoch:
            raise InvalidProducerEpoch(
                f"producer {origin.producer} sent epoch {origin.epoch}, but is at {known.epoch}"
            )
        expected = 0
        if origin.epoch == known.epoch:
            for batch in known.batches:
                if batch.sequence == origin.sequence and batch.records == count:
                    return batch
            expected = known.next_sequence
        if origin.sequence != expected:
            raise OutOfOrderSequenceNumber(
                f"producer {origin.producer} sent sequence {origin.sequence} instead of {expected}"
            )
        if known.transaction_start != NO_OFFSET and not origin.transactional:
            raise InvalidTxnState(f"producer {origin.producer} has a transaction open")
        return None

    def wrote(self, origin: Origin, batch: Written, now: int) -> None:
        producer = self._seen(origin.producer, origin.epoch, now)
        producer.batches.append(batch)
        del producer.batches[:-REMEMBERED_BATCHES]
        if origin.transactional and producer.transaction_start == NO_OFFSET:
            producer.transaction_start = batch.offset

    def ended_transaction(self, producer_id: int, epoch: int, now: int) -> None:
        self._seen(producer_id, epoch, now).transaction_start = NO_OFFSET

    def erase(self) -> None:
        self._changed.clear()
        self._log.journal.erase(keys.under(KEY, self._log.id))

    def _seen(self, producer_id: int, epoch: int, now: int) -> Producer:
        producer = self.by_id.pop(producer_id, None)
        if producer is None:
            self._forget_idle(now)
            producer = Producer(epoch)
        elif epoch > producer.epoch:
            producer.epoch = epoch
            producer.batches.clear()
        producer.seen = now
        self.by_id[producer_id] = producer
        self._note(producer_id)
        return producer

    def _forget_idle(self, now: int) -> None:
        idle: list[int] = []
        for producer_id, producer in self.by_id.items():
            if (
                now - producer.seen < PRODUCER_IDLE_MS
                and len(self.by_id) - len(idle) < MOST_PRODUCERS
            ):
                break
            if producer.transaction_start == NO_OFFSET:
                idle.append(producer_id)
        for producer_id in idle:
            del self.by_id[producer_id]
            self._note(producer_id)

    def _note(self, producer_id: int) -> None:
        if not self._changed:
            self._log.journal.before_commit(self._write)
        self._changed.add(producer_id)

    def _write(self) -> None:
        for producer_id in self._changed:
            key = keys.key(KEY, self._log.id, producer_id)
            if producer_id in self.by_id:
                self._log.journal.put(key, keys.pack(self.by_id[producer_id]))
            else:
                self._log.journal.delete(key)
        self._changed.clear()
