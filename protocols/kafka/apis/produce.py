"""Produce, versions 0 to 13.

3 brings record batches and transactions, 7 zstd, 12 transactions that add their own partitions,
and 13 topic ids.
"""

from functools import partial
from typing import Final

from broker.access import Right
from broker.errors import BrokerError, missing
from broker.messages import MESH, Address, codecs, dots_to_slashes
from broker.routing import TOPIC
from broker.shard import in_slices, pause, run
from broker.time import TurnBudget
from broker.topics import Origin, Partition, TopicConfig
from protocols.kafka.addressing import find_led
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.records import compression, intake, legacy
from protocols.kafka.records.batch import NO_PRODUCER, TRANSACTIONAL, Batch
from protocols.kafka.registry import serves
from protocols.kafka.schemas import produce as wire
from protocols.kafka.schemas.produce import PartitionData, PartitionResult, TopicData

BATCHES_FROM: Final = 3
ZSTD_FROM: Final = 7
IMPLICIT_ADD_FROM: Final = 12
# Checking this many records costs about as much as decoding one, the unit of a `TurnBudget`.
CHECKS_A_RECORD: Final = 4
BATCH_WEIGHT: Final = 4


def _refuse(request: wire.ProduceRequest, code: Code, text: str) -> wire.ProduceResponse:
    return wire.ProduceResponse(
        responses=[
            _results(topic, [_refusal(part, code, text) for part in topic.partition_data])
            for topic in request.topic_data
        ]
    )


@serves(wire.PRODUCE, refuse=_refuse)
def produce(call: Call[wire.ProduceResponse], request: wire.ProduceRequest) -> None:
    if request.acks not in (-1, 0, 1):
        raise Refused(Code.INVALID_REQUIRED_ACKS, f"acks is {request.acks}, not -1, 0 or 1")
    call.handler.connection.unanswered = request.acks == 0
    # Not guarded by the call: with acks=0 a producer may well leave before its batches are in.
    run(_Produce(call, request).serve(), lambda _: None)


class _Produce:
    """One request. A small one can expand to a great deal, so others are served in between."""

    def __init__(self, call: Call[wire.ProduceResponse], request: wire.ProduceRequest) -> None:
        self._call = call
        self._request = request
        self._client = call.client
        self._version: int = call.version
        self._expanded_limit: int = call.settings.kafka_max_decompressed_bytes
        self._expansions = call.handler.shared(intake.Expansions)
        self._budget = call.handler.kept(TurnBudget)

    async def serve(self) -> None:
        try:
            results = [await self._topic(topic) for topic in self._request.topic_data]
            spread = self._call.handler.spread
            if spread is not None:
                await spread.room()
            self._answer(results)
        except Exception as error:
            self._call.fail(error)

    def _answer(self, results: list[wire.TopicResult]) -> None:
        if self._request.acks:
            self._call.reply(wire.ProduceResponse(responses=results))
            return
        for topic in results:
            for result in topic.partition_responses:
                if result.error_code:
                    # The only way to make such a producer notice, and ask for metadata again.
                    self._call.hang_up(f"a Produce with acks=0 failed: {result.error_message}")
        self._call.no_reply()

    async def _topic(self, topic: TopicData) -> wire.TopicResult:
        results, journal = [], self._client.journal
        for part in topic.partition_data:
            try:
                partition = self._find(topic, part)
                data, check = part.records or b"", partial(self._check, topic, part, partition)
                config, limit = partition.config, self._expanded_limit
                if self._version < BATCHES_FROM:
                    data = await in_slices(journal, legacy.upgraded(data, limit), check)
                checking = intake.accept(data, config, journal.clock.now, limit, self._expansions)
                batch = await in_slices(journal, checking, check)
                self._check_codec(batch, config)
                origin = _origin(batch)
                if origin is not None and not self._admit(origin, partition):
                    await self._verify(origin, partition)
                    check()
                results.append(self._append(partition, batch, origin))
                work = BATCH_WEIGHT + batch.count // CHECKS_A_RECORD
                due = self._budget.spend(work, batch.expanded) or self._version < BATCHES_FROM
            except BrokerError as error:
                results.append(_refusal(part, code_for(error), reason(error)))
                spread = self._call.handler.spread
                if spread is not None:
                    spread.refused(topic.name or topic.topic_id, part, error)
                self._trace_refusal(topic, error)
                due = True
            if due:
                await pause(journal)
        return _results(topic, results)

    def _trace_refusal(self, topic: TopicData, error: BrokerError) -> None:
        namespace = self._client.namespace
        known = namespace.topics.by_uuid.get(topic.topic_id)
        address = Address(MESH, dots_to_slashes(topic.name if known is None else known.name))
        namespace.router.refused(self._client, address, error)

    def _find(self, topic: TopicData, part: PartitionData) -> Partition:
        return find_led(self._call, Right.WRITE, topic.name, part.index, topic.topic_id)

    def _check(self, topic: TopicData, part: PartitionData, partition: Partition) -> None:
        """Others have been served, and may have changed topics and rights."""
        if self._find(topic, part) is not partition:
            raise missing(TOPIC, partition.topic.name)

    def _check_codec(self, batch: Batch, config: TopicConfig) -> None:
        too_old = self._version < ZSTD_FROM
        if too_old and batch.codec == compression.ZSTD and config.compression != "zstd":
            raise Refused(Code.UNSUPPORTED_COMPRESSION_TYPE, f"zstd needs Produce {ZSTD_FROM}")

    def _admit(self, origin: Origin, partition: Partition) -> bool:
        """Check a producer's batch. False if a coordinator on another shard has to verify it."""
        client, name, spread = (
            self._client,
            self._request.transactional_id,
            self._call.handler.spread,
        )
        if spread is not None and partition.topic.shards:
            return spread.admit(name, origin, partition)
        implicit = self._version >= IMPLICIT_ADD_FROM
        client.namespace.transactions.check_write(client, name, origin, partition, implicit)
        return True

    async def _verify(self, origin: Origin, partition: Partition) -> None:
        spread, implicit = self._call.handler.spread, self._version >= IMPLICIT_ADD_FROM
        if spread is not None:
            await spread.verify(self._request.transactional_id, origin, partition, implicit)

    def _append(self, partition: Partition, batch: Batch, origin: Origin | None) -> PartitionResult:
        client, encoding, time = self._client, codecs.KAFKA_BATCH, batch.max_timestamp
        written = client.ingress.produce(
            client, partition, encoding, batch.data, batch.count, time, origin
        )
        return PartitionResult(
            index=partition.index,
            base_offset=written.offset,
            log_append_time_ms=written.timestamp if partition.config.log_append_time else -1,
            log_start_offset=partition.log.start,
        )


def _origin(batch: Batch) -> Origin | None:
    if batch.producer <= NO_PRODUCER:
        return None
    return Origin(
        batch.producer, batch.epoch, batch.sequence, bool(batch.attributes & TRANSACTIONAL)
    )


def _results(topic: TopicData, results: list[PartitionResult]) -> wire.TopicResult:
    return wire.TopicResult(name=topic.name, topic_id=topic.topic_id, partition_responses=results)


def _refusal(part: PartitionData, code: Code, text: str) -> PartitionResult:
    return PartitionResult(index=part.index, error_code=code, base_offset=-1, error_message=text)
