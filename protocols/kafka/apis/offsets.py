"""ListOffsets (0 to 10), DeleteRecords (0 to 2) and OffsetForLeaderEpoch (0 to 4).

ListOffsets 1 brings look-up by time, 2 isolation and 7 the greatest timestamp. 8 and 9 ask about
tiered storage: the first local offset, and the last one in the object store.
"""

from collections.abc import Callable
from typing import Final

from broker.access import Right
from broker.errors import BrokerError
from broker.topics import OffsetAndTimestamp, Partition, first_since, newest
from protocols.kafka.addressing import check_leader_epoch, find_led
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.registry import serves
from protocols.kafka.schemas import offsets as wire

LATEST: Final = -1
EARLIEST: Final = -2
MAX_TIMESTAMP: Final = -3
EARLIEST_LOCAL: Final = -4
LATEST_TIERED: Final = -5


def _refuse_listing(
    request: wire.ListOffsetsRequest, code: Code, text: str
) -> wire.ListOffsetsResponse:
    topics = [
        wire.ListedTopic(
            name=topic.name, partitions=[_unlisted(part, code) for part in topic.partitions]
        )
        for topic in request.topics
    ]
    return wire.ListOffsetsResponse(topics=topics)


def _unlisted(part: wire.ListOffsetsPartition, code: Code) -> wire.ListedPartition:
    return wire.ListedPartition(partition_index=part.partition_index, error_code=code)


@serves(wire.LIST_OFFSETS, refuse=_refuse_listing)
async def list_offsets(
    call: Call[wire.ListOffsetsResponse], request: wire.ListOffsetsRequest
) -> wire.ListOffsetsResponse:
    async def list_one(topic: str, part: wire.ListOffsetsPartition) -> wire.ListedPartition:
        await call.pace()
        try:
            partition = find_led(call, None, topic, part.partition_index)
            check_leader_epoch(partition, part.current_leader_epoch)
            stop = (
                partition.last_stable_offset
                if request.isolation_level == 1
                else partition.log.high_watermark
            )
            found = await _look_up(partition, part.timestamp, stop)
        except BrokerError as error:
            return _unlisted(part, code_for(error))
        if found is None:
            return _unlisted(part, Code.NONE)
        return wire.ListedPartition(
            partition_index=part.partition_index,
            old_style_offsets=[found.offset],
            timestamp=found.timestamp,
            offset=found.offset,
            leader_epoch=partition.epoch,
        )

    topics = []
    for topic in request.topics:
        listed = [await list_one(topic.name, part) for part in topic.partitions]
        topics.append(wire.ListedTopic(name=topic.name, partitions=listed))
    return wire.ListOffsetsResponse(topics=topics)


async def _look_up(partition: Partition, time: int, stop: int) -> OffsetAndTimestamp | None:
    if time == LATEST:
        return OffsetAndTimestamp(stop, -1)
    if time == EARLIEST:
        return OffsetAndTimestamp(partition.log.start, -1)
    if time == EARLIEST_LOCAL:
        return OffsetAndTimestamp(partition.local_start, -1)
    if time == MAX_TIMESTAMP:
        return await newest(partition, stop)
    if time == LATEST_TIERED:
        last = partition.log.placement.remote_end - 1
        return OffsetAndTimestamp(last, -1) if last >= partition.log.start else None
    if time < 0:
        raise Refused(Code.UNSUPPORTED_VERSION, f"the timestamp {time} has no meaning here")
    return await first_since(partition, time, stop)


def _refuse_deletion(
    request: wire.DeleteRecordsRequest, code: Code, text: str
) -> wire.DeleteRecordsResponse:
    return _deletions(request, lambda _, part: _undeleted(part, code))


def _undeleted(part: wire.DeleteRecordsPartition, code: Code) -> wire.DeletedPartition:
    return wire.DeletedPartition(
        partition_index=part.partition_index, low_watermark=-1, error_code=code
    )


def _deletions(
    request: wire.DeleteRecordsRequest,
    answer: Callable[[str, wire.DeleteRecordsPartition], wire.DeletedPartition],
) -> wire.DeleteRecordsResponse:
    topics = [
        wire.DeletedTopic(
            name=topic.name, partitions=[answer(topic.name, part) for part in topic.partitions]
        )
        for topic in request.topics
    ]
    return wire.DeleteRecordsResponse(topics=topics)


@serves(wire.DELETE_RECORDS, refuse=_refuse_deletion)
async def delete_records(
    call: Call[wire.DeleteRecordsResponse], request: wire.DeleteRecordsRequest
) -> wire.DeleteRecordsResponse:
    def delete(topic: str, part: wire.DeleteRecordsPartition) -> wire.DeletedPartition:
        try:
            partition = find_led(call, Right.DELETE, topic, part.partition_index)
            partition.delete_records(
                partition.log.high_watermark if part.offset == LATEST else part.offset
            )
        except BrokerError as error:
            return _undeleted(part, code_for(error))
        return wire.DeletedPartition(
            partition_index=part.partition_index, low_watermark=partition.log.start
        )

    work = (delete(topic.name, part) for topic in request.topics for part in topic.partitions)
    results = iter(await call.each(work))
    return _deletions(request, lambda *_: next(results))


def _refuse_epochs(
    request: wire.OffsetForLeaderEpochRequest, code: Code, text: str
) -> wire.OffsetForLeaderEpochResponse:
    return _epoch_ends(
        request, lambda _, part: wire.EpochEnd(partition=part.partition, error_code=code)
    )


def _epoch_ends(
    request: wire.OffsetForLeaderEpochRequest,
    answer: Callable[[str, wire.EpochPartition], wire.EpochEnd],
) -> wire.OffsetForLeaderEpochResponse:
    topics = [
        wire.EpochEnds(
            topic=topic.topic, partitions=[answer(topic.topic, part) for part in topic.partitions]
        )
        for topic in request.topics
    ]
    return wire.OffsetForLeaderEpochResponse(topics=topics)


@serves(wire.OFFSET_FOR_LEADER_EPOCH, refuse=_refuse_epochs)
async def offset_for_leader_epoch(
    call: Call[wire.OffsetForLeaderEpochResponse], request: wire.OffsetForLeaderEpochRequest
) -> wire.OffsetForLeaderEpochResponse:
    """Consumers ask this to learn whether a new leader cut the log short, which none ever does."""

    def end_of(topic: str, part: wire.EpochPartition) -> wire.EpochEnd:
        try:
            partition = find_led(call, None, topic, part.partition)
            check_leader_epoch(partition, part.current_leader_epoch)
        except BrokerError as error:
            return wire.EpochEnd(partition=part.partition, error_code=code_for(error))
        if not 0 <= part.leader_epoch <= partition.epoch:
            return wire.EpochEnd(partition=part.partition)
        return wire.EpochEnd(
            partition=part.partition,
            leader_epoch=part.leader_epoch,
            end_offset=partition.log.high_watermark,
        )

    work = (end_of(topic.topic, part) for topic in request.topics for part in topic.partitions)
    results = iter(await call.each(work))
    return _epoch_ends(request, lambda *_: next(results))
