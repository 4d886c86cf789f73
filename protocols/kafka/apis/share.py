"""ShareFetch and ShareAcknowledge."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final

from broker.access import Right
from broker.delivery import AckType, Delivery
from broker.errors import BrokerError, Invalid, NotFound
from broker.groups import AckBatch, FetchLimit, TopicIdPartition
from broker.node import Client
from broker.time import Timer, date_of
from broker.topics import Partition
from protocols.kafka.addressing import find_partition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.records.builder import BatchBuilder
from protocols.kafka.registry import serves
from protocols.kafka.schemas import share as wire
from protocols.kafka.share_session import CLOSING, OPENING, ShareSession, ShareSessions

MAX_RECORDS: Final = 10_000  # in one answer, which is built in one turn of the loop

_MAX_DELIVERY_COUNT: Final = 2**15 - 1  # the field is an Int16
# By acknowledge type. 0 reports an offset with no record, which leaves nothing to deliver.
_ACK_TYPES: Final = (AckType.ACK, AckType.ACK, AckType.RETRY, AckType.REJECT, AckType.RENEW)

Request = wire.ShareFetchRequest | wire.ShareAcknowledgeRequest


@serves(wire.SHARE_FETCH)
def share_fetch(call: Call[wire.ShareFetchResponse], request: wire.ShareFetchRequest) -> None:
    epoch = request.share_session_epoch
    if epoch == OPENING and any(batches for _, batches in _parts(request)):
        raise Invalid("the request that opens a share session cannot acknowledge")
    session = call.handler.shared(ShareSessions).resume(call, request)
    session.end_wait()
    fetch = Fetch(call, session)
    for key, error in _acknowledge(call.client, session, request).items():
        part = fetch.part(key)
        part.acknowledge_error_code, part.acknowledge_error_message = _outcome(error)
    forgotten = {(it.topic_id, n) for it in request.forgotten_topics_data for n in it.partitions}
    partitions = dict.fromkeys([*session.partitions, *(key for key, _ in _parts(request))])
    session.partitions = [key for key in partitions if key not in forgotten]
    if epoch == CLOSING or request.is_renew_ack or request.max_records <= 0:
        fetch.finish()
    else:
        fetch.start()


@serves(wire.SHARE_ACKNOWLEDGE)
def share_acknowledge(
    call: Call[wire.ShareAcknowledgeResponse], request: wire.ShareAcknowledgeRequest
) -> wire.ShareAcknowledgeResponse:
    if request.share_session_epoch == OPENING:
        raise Refused(Code.INVALID_SHARE_SESSION_EPOCH, "only ShareFetch opens a share session")
    session = call.handler.shared(ShareSessions).resume(call, request)
    topics: dict[bytes, list[wire.AcknowledgedPartition]] = {}
    for (topic_id, index), error in _acknowledge(call.client, session, request).items():
        part = wire.AcknowledgedPartition(
            partition_index=index, current_leader=wire.LeaderIdAndEpoch()
        )
        part.error_code, part.error_message = _outcome(error)
        topics.setdefault(topic_id, []).append(part)
    return wire.ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=session.share_consumer.lock_ms,
        responses=[wire.AcknowledgedTopic(topic_id=id, partitions=it) for id, it in topics.items()],
    )


class Fetch:
    """A ShareFetch waits until it has records or an error to report, or until its time is up."""

    def __init__(self, call: Call[wire.ShareFetchResponse], session: ShareSession) -> None:
        self._call = call
        self._session = session
        self._parts: dict[TopicIdPartition, wire.FetchedPartition] = {}
        self._unknown: set[TopicIdPartition] = set()
        self._may_wait = call.request.max_wait_ms > 0
        self._clock = call.client.shard.clock
        self._timer = Timer(self._clock, call.guarded(self._timed_out))
        self._again = call.guarded(self._attempt)

    def part(self, key: TopicIdPartition) -> wire.FetchedPartition:
        if key not in self._parts:
            self._parts[key] = wire.FetchedPartition(
                partition_index=key[1], current_leader=wire.LeaderIdAndEpoch()
            )
        return self._parts[key]

    def start(self) -> None:
        self._attempt()
        if self._call.answered:
            return
        self._session.answer_fetch = self.finish
        self._call.on_abandon = self._stop_waiting
        if self._may_wait:
            self._timer.at(self._clock.now() + self._call.request.max_wait_ms)

    def finish(self) -> None:
        self._stop_waiting()
        topics = [
            wire.FetchedTopic(
                topic_id=topic_id, partitions=[self._parts[key] for key in partitions]
            )
            for topic_id, partitions in groupby(sorted(self._parts), lambda key: key[0])
        ]
        lock = self._session.share_consumer.lock_ms
        self._call.reply(
            wire.ShareFetchResponse(acquisition_lock_timeout_ms=lock, responses=topics)
        )

    def _stop_waiting(self) -> None:
        self._timer.cancel()
        self._session.share_consumer.watch(None)
        self._session.answer_fetch = None

    def _timed_out(self) -> None:
        self._may_wait = False
        self._attempt()

    def _attempt(self) -> None:
        request, session = self._call.request, self._session
        share_consumer, partitions = session.share_consumer, session.partitions
        limit = FetchLimit(
            min(request.max_records, MAX_RECORDS),
            min(request.max_bytes, self._call.settings.kafka_max_fetch_bytes),
        )
        if sum(self._serve(key, limit) for key in partitions):
            partitions.append(partitions.pop(0))  # so that a full one does not starve the others
            partitions[:] = [key for key in partitions if key not in self._unknown]
            self.finish()
        elif self._may_wait or share_consumer.stalled():
            share_consumer.watch(self._again)
        else:
            self.finish()

    def _serve(self, key: TopicIdPartition, limit: FetchLimit) -> bool:
        """Add a partition's records or its error to the response. False if it has neither."""
        try:
            partition = _partition(self._call.client, key)
            deliveries = self._session.share_consumer.acquire(partition, limit)
        except BrokerError as error:
            part = self.part(key)
            part.error_code, part.error_message = _outcome(error)
            if isinstance(error, NotFound):  # or made-up ids could swell the session without end
                self._unknown.add(key)
            return True
        if deliveries:
            part = self.part(key)
            part.acquired_records = _acquired(deliveries)
            part.records = [_batch(run, partition.epoch) for run in _runs(deliveries)]
        return bool(deliveries)


def _parts(request: Request) -> Iterator[tuple[TopicIdPartition, list[wire.AcknowledgementBatch]]]:
    for topic in request.topics:
        for part in topic.partitions:
            yield (topic.topic_id, part.partition_index), part.acknowledgement_batches


def _partition(client: Client, key: TopicIdPartition) -> Partition:
    return find_partition(client, Right.READ, "", key[1], key[0])


def _outcome(error: BrokerError | None) -> tuple[Code, str | None]:
    return (Code.NONE, None) if error is None else (code_for(error), reason(error))


def _acknowledge(
    client: Client, session: ShareSession, request: Request
) -> dict[TopicIdPartition, BrokerError | None]:
    """Carry out a request's acknowledgements, and then end its session if it asks for that."""
    errors: dict[TopicIdPartition, BrokerError | None] = {}
    for key, batches in _parts(request):
        errors.setdefault(key, None)
        try:
            if batches:
                acks = _acks(batches, request.is_renew_ack)
                session.share_consumer.acknowledge(_partition(client, key), acks)
        except BrokerError as error:
            errors[key] = error
    if request.share_session_epoch == CLOSING:
        session.share_consumer.close()
    return errors


def _acks(batches: list[wire.AcknowledgementBatch], renewing: bool) -> list[AckBatch]:
    known = range(len(_ACK_TYPES) if renewing else _ACK_TYPES.index(AckType.RENEW))
    acks: list[AckBatch] = []
    for batch in batches:
        first, last, types = batch.first_offset, batch.last_offset, batch.acknowledge_types
        if last < first or (acks and first <= acks[-1].last):
            raise Invalid(f"the acknowledged offsets {first} to {last} are out of order")
        if len(types) not in (1, last + 1 - first) or not all(each in known for each in types):
            raise Invalid(f"offsets {first} to {last} need one known type, or one for each")
        if len(types) == 1:
            acks.append(AckBatch(first, last, _ACK_TYPES[types[0]]))
        else:
            acks += (AckBatch(n, n, _ACK_TYPES[each]) for n, each in enumerate(types, first))
    return acks


def _runs(deliveries: list[Delivery]) -> Iterator[list[Delivery]]:
    """Split deliveries wherever an offset is skipped or the delivery count changes."""
    ranked = enumerate(deliveries)
    for _, run in groupby(ranked, lambda it: (it[1].offset - it[0], it[1].delivery_count)):
        yield [delivery for _, delivery in run]


def _acquired(deliveries: list[Delivery]) -> list[wire.AcquiredRecords]:
    return [
        wire.AcquiredRecords(
            first_offset=run[0].offset,
            last_offset=run[-1].offset,
            delivery_count=min(run[0].delivery_count, _MAX_DELIVERY_COUNT),
        )
        for run in _runs(deliveries)
    ]


def _batch(deliveries: list[Delivery], leader_epoch: int) -> bytes:
    builder = BatchBuilder(deliveries[0].offset)
    for delivery in deliveries:
        message = delivery.message()
        # As in Fetch, only what a Kafka producer wrote has a time of its own.
        own_time = message.timestamp >= 0 and not delivery.options.routed
        time = message.timestamp if own_time else date_of(delivery.envelope.arrival)
        builder.add(delivery.offset, time, message.key, message.body, message.headers)
        delivery.sent()
    return builder.finish(leader_epoch)
