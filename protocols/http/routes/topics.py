"""Topics: their settings, their offsets, and browsing their messages."""

from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from broker.access import Right
from broker.messages import pattern_slip
from broker.node import Client
from broker.settings import HOUR
from broker.time import date_of
from broker.topics import (
    UNLIMITED,
    Partition,
    Topic,
    browse_before,
    browse_partition,
    offset_at,
    record_count,
)
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import Count, TopicFields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.times import read_time
from protocols.http.translation import Stored, show_record

route = Routes("Topics")


class PartitionView(Struct):
    """A partition, which holds the offsets from `start` up to, but not including, `end`.

    Those below `local_start` are only in the object store. Others may be both local and remote.
    `shard` is its partition shard if its topic is spread. In a cluster, `node` leads it.
    """

    partition: int
    start: int
    end: int
    bytes: int
    records: int
    local_bytes: int
    remote_bytes: int
    upload_backlog_bytes: int
    local_start: int
    shard: int | None
    node: str | None


class OpenTransactionView(Struct):
    """The oldest open Kafka transaction of a partition.

    Until it ends, the `waiting` records from `offset` on reach neither the mesh nor any reader of
    what is committed. `transactional_id` is null for a user who may not use that id.
    """

    partition: int
    transactional_id: str | None
    began_at: int
    times_out_at: int
    offset: int
    waiting: int


class TopicView(Struct):
    """A topic's settings and offsets.

    `config` has only what was set. `messages` counts offsets, so also what compaction has removed;
    `records` leaves that out. A `stream` is also a queue to AMQP clients.
    """

    name: str
    partitions: int
    placement: str
    fifo: str
    retention_hours: float
    subscriptions: list[str]
    config: dict[str, str]
    messages: int
    bytes: int
    offsets: list[PartitionView]
    open_transactions: list[OpenTransactionView]
    records: int
    stream: bool
    warnings: list[str]
    remote_storage: bool
    local_bytes: int
    remote_bytes: int
    upload_backlog_bytes: int


class Position(Struct):
    """Where to look: at a `time`, or at an `offset`, which counts from the end if negative."""

    partition: Count = 0
    offset: Annotated[int, Meta(ge=-(2**62), le=2**62)] = 0
    time: Annotated[str, Meta(description="ISO 8601; it takes the place of `offset`.")] = ""
    before: Annotated[
        Count | None, Meta(description="The last messages below this offset, in place of either.")
    ] = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class TopicListing(Listing, kw_only=True):
    streams: Annotated[bool, Meta(description="Only the topics that are AMQP streams.")] = False


class TopicMessages(Struct):
    """`older` says whether the partition may have messages before these."""

    messages: list[Stored]
    next_offset: int
    older: bool


def _open_transactions(client: Client, topic: Topic) -> list[OpenTransactionView]:
    transactions = client.namespace.transactions
    return [
        OpenTransactionView(
            each.index,
            hold.name,
            date_of(hold.began),
            date_of(hold.deadline),
            hold.offset,
            hold.waiting,
        )
        for each in (topic.partitions if client.namespace.topics.has_transactions() else ())
        if (hold := transactions.hold_on(client, each))
    ]


def _partition_view(client: Client, partition: Partition) -> PartitionView:
    log, placement = partition.log, partition.log.placement
    return PartitionView(
        partition.index,
        log.start,
        log.high_watermark,
        log.size,
        record_count(partition),
        placement.local,
        placement.remote,
        placement.backlog,
        partition.local_start,
        *client.namespace.place_of(partition),
    )


def topic_view(client: Client, topic: Topic) -> TopicView:
    config = topic.config
    offsets = [_partition_view(client, each) for each in topic.partitions]
    return TopicView(
        topic.name,
        len(offsets),
        topic.placement,
        "global" if config.global_fifo else "partition",
        UNLIMITED if config.retention_ms == UNLIMITED else config.retention_ms / HOUR,
        [pattern.text for pattern in topic.patterns()],
        config.overrides,
        sum(each.end - each.start for each in offsets),
        sum(each.bytes for each in offsets),
        offsets,
        _open_transactions(client, topic),
        sum(each.records for each in offsets),
        topic.name in client.namespace.streams,
        [str(slip) for slip in map(pattern_slip, config.subscriptions or ()) if slip],
        config.local_retention is not None,
        sum(each.local_bytes for each in offsets),
        sum(each.remote_bytes for each in offsets),
        sum(each.upload_backlog_bytes for each in offsets),
    )


@route("GET /v1/topics")
async def list_topics(call: Call, query: TopicListing) -> Page[TopicView]:
    """List the topics to which the user has some right."""
    topics = call.client.namespace.topics.visible(call.client)
    if query.streams:
        topics = [each for each in topics if each.name in call.client.namespace.streams]
    return await page(call, topics, query, lambda each: each.name, partial(topic_view, call.client))


@route("PUT /v1/topics/{topic}", audited=True)
async def put_topic(call: Call, topic: str, body: TopicFields) -> TopicView:
    """Make a topic, or change the fields given. It may gain partitions, but not lose any."""
    return topic_view(call.client, declarations.put_topic(call.client, topic, body))


@route("GET /v1/topics/{topic}")
async def get_topic(call: Call, topic: str) -> TopicView:
    """Show a topic."""
    return topic_view(call.client, call.client.namespace.topics.open(call.client, topic, None))


@route("DELETE /v1/topics/{topic}", audited=True)
async def delete_topic(call: Call, topic: str) -> None:
    """Delete a topic, its messages and its groups."""
    call.client.namespace.topics.delete(call.client, topic)


@route("GET /v1/topics/{topic}/messages")
async def browse_topic(call: Call, topic: str, query: Position) -> TopicMessages:
    """Look at the committed messages of one partition, from an offset or a time."""
    async with call.browsers:
        found = call.client.namespace.topics.open(call.client, topic, Right.READ)
        partition = found.partition(query.partition)
        if query.before is None:
            offset = await _start(call, partition, query)
            items, onward = await call.task(browse_partition(partition, offset, query.limit))
            older = await _has_older(call, partition, offset)
        else:
            onward = min(query.before, partition.last_stable_offset)
            items, older = await call.task(browse_before(partition, onward, query.limit))
        await call.browsed(items)
    shown = [show_record(item, partition.index, Stored) for item in items]
    return TopicMessages(shown, onward, older)


async def _start(call: Call, partition: Partition, query: Position) -> int:
    if query.time:
        return await call.task(offset_at(partition, read_time("time", query.time)))
    return query.offset if query.offset >= 0 else partition.last_stable_offset + query.offset


async def _has_older(call: Call, partition: Partition, offset: int) -> bool:
    if offset <= partition.log.start or partition.compacted.clean <= partition.log.start:
        return offset > partition.log.start
    first, _ = await call.task(browse_partition(partition, 0, 1))
    return any(each.offset < offset for each in first)
