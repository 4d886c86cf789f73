"""Produce, versions 0 to 13.

3 brings record batches and transactions, 7 zstd, 12 transactions that add their own partitions,
and 13 topic ids.
"""

from __future__ import annotations

from typing import Final

from broker import codecs
from broker.access.user import Right
from broker.errors import BrokerError
from broker.topics.partition import Partition
from broker.topics.producers import Origin
from protocols.kafka.addressing import find_partition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.records import compression, intake, legacy
from protocols.kafka.records.batch import NO_PRODUCER, TRANSACTIONAL, Batch
from protocols.kafka.registry import serves
from protocols.kafka.schemas.produce import (
    PRODUCE,
    PartitionData,
    PartitionResult,
    ProduceRequest,
    ProduceResponse,
    TopicData,
    TopicResult,
)

BATCHES_FROM: Final = 3
ZSTD_FROM: Final = 7
IMPLICIT_ADD_FROM: Final = 12


def _refuse(request: ProduceRequest, code: Code, text: str) -> ProduceResponse:
    return ProduceResponse(
        responses=[
            _results(topic, [_refusal(part, code, text) for part in topic.partition_data])
            for topic in request.topic_data
        ]
    )


@serves(PRODUCE, refuse=_refuse)
def produce(call: Call[ProduceResponse], request: ProduceRequest) -> ProduceResponse | None:
    if request.acks not in (-1, 0, 1):
        raise Refused(Code.INVALID_REQUIRED_ACKS, f"acks is {request.acks}, not -1, 0 or 1")
    results = [
        _results(topic, [_append(call, request, topic, part) for part in topic.partition_data])
        for topic in request.topic_data
    ]
    if request.acks:
        return ProduceResponse(responses=results)
    refusals = [each for topic in results for each in topic.partition_responses if each.error_code]
    if refusals:
        # The only way to make such a producer notice, and ask for metadata again.
        call.hang_up(f"a Produce with acks=0 was refused: {refusals[0].error_message}")
    else:
        call.no_reply()
    return None


def _append(
    call: Call[ProduceResponse], request: ProduceRequest, topic: TopicData, part: PartitionData
) -> PartitionResult:
    client = call.client
    try:
        partition = find_partition(client, Right.WRITE, topic.name, part.index, topic.topic_id)
        batch = _accepted(call, partition, part.records or b"")
        origin = None
        if batch.producer > NO_PRODUCER:
            transactional = bool(batch.attributes & TRANSACTIONAL)
            origin = Origin(batch.producer, batch.epoch, batch.sequence, transactional)
            implicit = call.version >= IMPLICIT_ADD_FROM
            client.space.topics.transactions.check_write(
                client, request.transactional_id, origin, partition, implicit
            )
        written = partition.produce(
            client, codecs.KAFKA_BATCH, batch.data, batch.count, batch.max_timestamp, origin
        )
    except BrokerError as error:
        return _refusal(part, code_for(error), reason(error))
    return PartitionResult(
        index=part.index,
        base_offset=written.offset,
        log_append_time_ms=written.timestamp if partition.config.log_append_time else -1,
        log_start_offset=partition.log.start,
    )


def _accepted(call: Call[ProduceResponse], partition: Partition, data: bytes) -> Batch:
    limit = call.settings.kafka_max_decompressed_bytes
    config = partition.config
    if call.version < BATCHES_FROM:
        data = legacy.upgraded(data, limit)
    batch = intake.accept(data, config, call.client.space.clock.now(), limit)
    if (
        batch.codec == compression.ZSTD
        and call.version < ZSTD_FROM
        and config.compression != "zstd"
    ):
        raise Refused(Code.UNSUPPORTED_COMPRESSION_TYPE, f"zstd needs Produce version {ZSTD_FROM}")
    return batch


def _results(topic: TopicData, results: list[PartitionResult]) -> TopicResult:
    return TopicResult(name=topic.name, topic_id=topic.topic_id, partition_responses=results)


def _refusal(part: PartitionData, code: Code, text: str) -> PartitionResult:
    return PartitionResult(index=part.index, error_code=code, base_offset=-1, error_message=text)
