"""A Kafka topic that is written in ready-made batches, and read with every record counted."""

import struct
from collections.abc import Iterable

from bench.load import LoadError
from compat.kafka.logs.topic import Topic, data_of
from protocols.kafka.schemas.fetch import FETCH
from protocols.kafka.schemas.produce import PRODUCE, PartitionData

# A batch's base offset, its length from byte 12 on, its last offset delta and its record count.
BATCH_HEAD = struct.Struct(">qi11xi30xi")
IN_FLIGHT = 5  # as the Java producer has it
PARTITIONS_A_FETCH = 500
FETCH_BYTES = 4 * 1024 * 1024


class BulkTopic(Topic):
    def write(self, requests: Iterable[dict[int, bytes]]) -> None:
        """Each request has a batch for each of some partitions."""
        waiting = 0
        for batches in requests:
            request = self.produce_request(b"")
            request.topic_data[0].partition_data = [
                PartitionData(index=index, records=data) for index, data in batches.items()
            ]
            self.wire.send(PRODUCE, request)
            waiting += 1
            if waiting == IN_FLIGHT:
                waiting -= 1
                self._acknowledged()
        for _ in range(waiting):
            self._acknowledged()

    def count(self, partitions: int) -> int:
        """Read from the start to the end, and give the number of records."""
        records = 0
        for first in range(0, partitions, PARTITIONS_A_FETCH):
            places = dict.fromkeys(range(first, min(partitions, first + PARTITIONS_A_FETCH)), 0)
            while places:
                records += self._read(places)
        return records

    def saw(self, partition: int, data: bytes, at: int) -> None:
        """A batch has been read, which starts at this place in the data."""

    def _read(self, places: dict[int, int]) -> int:
        """Move each partition's place on, and take out those that reach their end."""
        request, records = self.fetch_request(0, places, max_bytes=FETCH_BYTES, max_wait_ms=500), 0
        for wanted in request.topics[0].partitions:
            wanted.fetch_offset = places[wanted.partition]
        for part in self.wire.call(FETCH, request).responses[0].partitions:
            data, at = data_of(_accepted(part)), 0
            while at < len(data):
                base, length, last_delta, count = BATCH_HEAD.unpack_from(data, at)
                places[part.partition_index] = base + last_delta + 1
                self.saw(part.partition_index, data, at)
                records += count
                at += 12 + length
            if places[part.partition_index] >= part.high_watermark:
                del places[part.partition_index]
        return records

    def _acknowledged(self) -> None:
        for part in self.wire.receive().responses[0].partition_responses:
            _accepted(part)


def _accepted(part):
    if part.error_code:
        raise LoadError(f"a partition was refused: {part}")
    return part
