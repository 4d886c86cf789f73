"""Producers that write a given number of 1 KB records to a Kafka topic, at a rate or flat out."""

import random
import time
from collections.abc import Iterator

from confluent_kafka import Producer

from bench.depth.objects import random_batches
from bench.depth.topics import BulkTopic
from bench.load import PATIENCE, LoadError

RECORD_BYTES = 1024
REQUEST_RECORDS = 1024  # in all of the batches of one of the generator's requests
MOST_BATCHES = 16
STEP_RECORDS = 64


def generator(topic: BulkTopic, partitions: int, records: int, rate: float = 0) -> None:
    """Requests of 1 MB, in ready-made batches for the partitions in turn."""
    width = min(partitions, MOST_BATCHES)
    (data,) = random_batches(1, REQUEST_RECORDS // width)
    topic.write(
        {(turn * width + each) % partitions: data for each in range(width)}
        for turn in _steps(records // REQUEST_RECORDS, rate / REQUEST_RECORDS)
    )


def librdkafka(
    topic: BulkTopic, partitions: int, records: int, rate: float, keyed: bool = False
) -> None:
    """On its defaults. Keys scatter the records, and without them it stays on a partition."""
    failures = []
    reports = {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
    producer = Producer({"bootstrap.servers": topic.address, **reports})
    value = random.Random(0).randbytes(RECORD_BYTES)
    for step in _steps(records // STEP_RECORDS, rate / STEP_RECORDS):
        for number in range(step * STEP_RECORDS, (step + 1) * STEP_RECORDS):
            while len(producer) >= REQUEST_RECORDS * 64:  # its queue takes 100,000
                producer.poll(0.01)
            producer.produce(topic.name, value, b"%d" % number if keyed else None)
    if producer.flush(PATIENCE) or failures:
        raise LoadError(f"librdkafka did not deliver every record: {failures[:1]}")


def _steps(count: int, rate: float) -> Iterator[int]:
    """Count, so many a second, or at once if the rate is 0."""
    began = time.monotonic()
    for step in range(count):
        if rate:
            time.sleep(max(0, began + step / rate - time.monotonic()))
        yield step
