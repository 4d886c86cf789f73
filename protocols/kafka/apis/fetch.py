"""Fetch, versions 0 to 17.

4 brings record batches and isolation, 7 sessions, 10 zstd and 13 topic ids. A broker may decline
every session, and this one does: clients then name all their partitions each time.
"""

from __future__ import annotations

from typing import Final

from broker import codecs
from broker.access.user import Right
from broker.clock import Timer
from broker.errors import BrokerError
from broker.log import PAGE_BYTES
from broker.packing import TRANSACTIONAL
from broker.store.changes import Entry
from broker.topics.errands import Pace, page, pause, run
from broker.topics.partition import Partition
from broker.topics.producers import NO_OFFSET
from protocols.kafka.addressing import check_leader_epoch, find_partition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.records import legacy
from protocols.kafka.records.builder import gap_batch
from protocols.kafka.records.entries import wire_batch
from protocols.kafka.registry import serves
from protocols.kafka.schemas.fetch import (
    FETCH,
    AbortedTransaction,
    FetchedPartition,
    FetchedTopic,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
)

TIMESTAMPS_FROM: Final = 2
BATCHES_FROM: Final = 4
ZSTD_FROM: Final = 10
# The most asked of the store at once, which bounds the work of one turn.
READ_BYTES: Final = 4 * PAGE_BYTES


def _refuse(request: FetchRequest, code: Code, text: str) -> FetchResponse:
    answers = [
        _answer(topic, [_refusal(part.partition, code) for part in topic.partitions])
        for topic in request.topics
    ]
    return FetchResponse(error_code=code, responses=answers)


@serves(FETCH, refuse=_refuse)
def fetch(call: Call[FetchResponse], request: FetchRequest) -> FetchResponse | None:
    if request.session_epoch > 0:
        return FetchResponse(error_code=Code.FETCH_SESSION_ID_NOT_FOUND, responses=[])
    _Fetch(call, request).start()
    return None


class _Fairness:
    """The log that a connection's last response had no room for. It goes first in the next."""

    starved = -1


class _Reading:
    """How far a fetch has got in one partition, and what it has gathered there."""

    def __init__(self, partition: Partition, wanted: FetchPartition, committed: bool) -> None:
        self.partition = partition
        self.offset = wanted.fetch_offset
        self.room = wanted.partition_max_bytes
        self.batches: list[bytes] = []
        self._committed = committed
        self._aborted: dict[tuple[int, int], None] = {}

    @property
    def stop(self) -> int:
        return self.partition.stable if self._committed else self.partition.log.visible

    def take(self, entry: Entry, batch: bytes) -> None:
        self.batches.append(batch)
        self.offset = entry.end
        self.room -= len(batch)
        if self._committed and entry.flags & TRANSACTIONAL:
            first = self.partition.isolation.aborted_from(entry)
            if first != NO_OFFSET:
                self._aborted[first, entry.producer] = None

    def answer(self) -> FetchedPartition:
        partition = self.partition
        if not self.batches:
            try:
                partition.check_offset(self.offset)
            except BrokerError as error:
                return _refusal(partition.index, code_for(error))
        aborted = [
            AbortedTransaction(producer_id=producer, first_offset=first)
            for first, producer in sorted(self._aborted)
        ]
        return FetchedPartition(
            partition_index=partition.index,
            high_watermark=partition.log.visible,
            last_stable_offset=partition.stable,
            log_start_offset=partition.log.start,
            aborted_transactions=aborted if self._committed else None,
            records=self.batches,
        )


class _Fetch:
    """One request. It gathers batches as they become readable, until there is reason to answer."""

    def __init__(self, call: Call[FetchResponse], request: FetchRequest) -> None:
        self._call = call
        self._request = request
        self._clock = call.client.space.clock
        self._fairness = call.connection.kept(_Fairness)
        self._pace = Pace()
        self._size = 0
        self._limit = min(request.max_bytes, call.settings.kafka_max_fetch_bytes)
        self._may_wait = request.max_wait_ms > 0
        self._gathering = False
        self._timer: Timer | None = None
        self._parts = [
            [self._open(each, part) for part in each.partitions] for each in request.topics
        ]
        self._readings = [part for row in self._parts for part in row if isinstance(part, _Reading)]

    def start(self) -> None:
        if not self._readings:
            self._may_wait = False
        self._gather()

    def _open(self, topic: FetchTopic, wanted: FetchPartition) -> _Reading | FetchedPartition:
        call = self._call
        try:
            partition = find_partition(
                call.client, Right.READ, topic.topic, wanted.partition, topic.topic_id
            )
            check_leader_epoch(partition, wanted.current_leader_epoch)
            partition.check_offset(wanted.fetch_offset)
            if call.version < ZSTD_FROM and partition.config.compression == "zstd":
                raise Refused(Code.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs a newer Fetch")
        except BrokerError as error:
            self._may_wait = False
            return _refusal(wanted.partition, code_for(error))
        return _Reading(partition, wanted, self._request.isolation_level == 1)

    def _gather(self) -> None:
        self._gathering = True
        run(self._read_all(), self._gathered, self._call.guarded)

    async def _read_all(self) -> None:
        behind = self._behind()
        logs = [reading.partition.log.id for reading in behind]
        first = logs.index(self._fairness.starved) if self._fairness.starved in logs else 0
        for reading in behind[first:] + behind[:first]:
            if not await self._read(reading):
                self._may_wait = False
                if not reading.batches:
                    self._fairness.starved = reading.partition.log.id
                    return

    def _behind(self) -> list[_Reading]:
        return [reading for reading in self._readings if reading.offset < reading.stop]

    async def _read(self, reading: _Reading) -> bool:
        """Gather a partition's batches. False if some have to be left for a later fetch."""
        partition, stop = reading.partition, reading.stop
        log = partition.log
        if not self._call.client.may(Right.READ, partition.topic.name):
            return False  # it has lost the right while it waited
        while reading.offset < stop:
            room = self._room(reading)
            if room <= 0 and self._size:
                return False
            size = max(1, min(room, READ_BYTES))
            entries = log.cached(reading.offset, size)
            if entries is None:
                entries = await page(log, reading.offset, size)
            entries = [entry for entry in entries if entry.base < stop]
            if not entries:
                return self._skip_gap(reading, stop)
            for entry in entries:
                if reading.offset < log.start or not self._take(reading, entry):
                    return False
                if self._pace.due(1 if self._is_ready(entry) else entry.count):
                    await pause(log.journal)
            # A page that used up most of the room would be followed by a read for nothing.
            if reading.offset < stop and room <= READ_BYTES:
                return False
        return True

    def _room(self, reading: _Reading) -> int:
        return min(reading.room, self._limit - self._size)

    def _is_ready(self, entry: Entry) -> bool:
        return self._call.version >= BATCHES_FROM and entry.encoding == codecs.KAFKA_BATCH

    def _take(self, reading: _Reading, entry: Entry) -> bool:
        """The first batch of a response goes whatever its size, so that its consumer advances."""
        partition, version = reading.partition, self._call.version
        batch = wire_batch(entry, partition.epoch, partition.config.log_append_time)
        if version < BATCHES_FROM:
            batch = legacy.downgraded(batch, int(version >= TIMESTAMPS_FROM), reading.offset)
        if self._size and len(batch) > self._room(reading):
            return False
        reading.take(entry, batch)
        self._size += len(batch)
        self._call.client.count_delivery(entry.count, len(batch))
        return True

    def _skip_gap(self, reading: _Reading, stop: int) -> bool:
        partition = reading.partition
        if reading.offset < partition.log.start or partition.log.deleted:
            return False
        if self._call.version >= BATCHES_FROM:
            reading.batches.append(gap_batch(reading.offset, stop, partition.epoch))
            self._size += len(reading.batches[-1])
        reading.offset = stop
        return True

    def _gathered(self, _: None) -> None:
        self._gathering = False
        if not self._may_wait or self._size >= self._request.min_bytes:
            self._finish()
            return
        if self._timer is None:
            self._timer = self._clock.after(self._request.max_wait_ms, self._stop_waiting)
            self._call.on_abandon = self._release
            for reading in self._readings:
                reading.partition.watch(self._changed)
        if any(each.offset < each.stop or each.partition.log.deleted for each in self._readings):
            self._changed()

    def _changed(self) -> None:
        """Goes on after this turn, so that one response has all that the same commit revealed."""
        if not self._gathering:
            self._gathering = True
            self._clock.soon(self._call.guarded(self._resume))

    def _resume(self) -> None:
        if any(reading.partition.log.deleted for reading in self._readings):
            self._may_wait = False
        self._gather()

    def _stop_waiting(self) -> None:
        self._may_wait = False
        self._changed()

    def _release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            for reading in self._readings:
                reading.partition.unwatch(self._changed)

    def _finish(self) -> None:
        self._release()
        answers = [
            _answer(topic, [part.answer() if isinstance(part, _Reading) else part for part in row])
            for topic, row in zip(self._request.topics, self._parts, strict=True)
        ]
        self._call.reply_now(FetchResponse(responses=answers))


def _answer(topic: FetchTopic, partitions: list[FetchedPartition]) -> FetchedTopic:
    return FetchedTopic(topic=topic.topic, topic_id=topic.topic_id, partitions=partitions)


def _refusal(index: int, code: Code) -> FetchedPartition:
    return FetchedPartition(partition_index=index, error_code=code, high_watermark=-1)
