"""Streams: topics, as AMQP declares them and as its consumers say where to start."""

from collections.abc import Callable
from functools import partial
from typing import Final

from broker.arguments import INTERVAL_RULE, MAX_BYTES, POLICY_FIELDS, interval_ms, read_stream
from broker.node import Client
from broker.routing import QUEUE
from broker.settings import SECOND
from broker.store import Seek
from broker.time import CALENDAR
from broker.topics import Partition, Topic
from protocols.amqp.arguments import Arguments
from protocols.amqp.codec.tables import Timestamp
from protocols.amqp.errors import Code, Refusal, precondition, resource
from protocols.amqp.rendering import X_STREAM_OFFSET

LATEST_MS: Final = 2**63 - 1
_NAMED_OFFSETS: Final[dict[str, Callable[[Partition], int]]] = {
    "first": lambda partition: partition.log.start,
    "last": lambda partition: partition.last_stable_offset - 1,
    "next": lambda partition: partition.last_stable_offset,
}


def declare(client: Client, name: str, arguments: Arguments) -> Topic:
    streams = client.namespace.streams
    if name not in streams:  # RabbitMQ looks for another type's arguments only in a new stream
        for_queues = [argument for argument in POLICY_FIELDS if argument != MAX_BYTES]
        arguments.forbid(for_queues, "a stream does not take it")
    config = read_stream(arguments)
    if name in streams and streams.by_name[name].arguments:
        arguments.require_recorded(streams.by_name[name].arguments)
    return streams.declare(client, name, config, arguments.record(), arguments.record_others())


def delete(client: Client, topic: Topic, if_unused: bool, if_empty: bool) -> int:
    messages, consumers = counts(topic)
    if if_unused and consumers:
        raise precondition(f"{resource(client, QUEUE, topic.name)} in use")
    if if_empty and messages:
        raise precondition(f"{resource(client, QUEUE, topic.name)} not empty")
    client.namespace.topics.delete(client, topic.name)
    return messages


def counts(topic: Topic) -> tuple[int, int]:
    """Messages kept, and consumers."""
    messages = sum(max(0, each.last_stable_offset - each.log.start) for each in topic.partitions)
    return messages, sum(len(reader.consumers) for reader in topic.readers)


def unsupported(client: Client, topic: Topic, what: str) -> Refusal:
    about = resource(client, QUEUE, topic.name)
    return Refusal(Code.NOT_IMPLEMENTED, f"{what} not supported by stream {about}")


def locate_fresh(
    client: Client, topic: Topic, arguments: Arguments, done: Callable[[dict[int, int]], None]
) -> None:
    """As `locate`, once the home shard knows where a spread topic's partitions end."""
    home = client.namespace.home
    if home is None or not topic.shards:
        locate(topic, arguments, done)
    else:
        locate(topic, arguments, lambda _: None)  # so that a bad argument is refused now
        home.refresh(topic, lambda _: locate(topic, arguments, done))


def locate(topic: Topic, arguments: Arguments, done: Callable[[dict[int, int]], None]) -> None:
    """Give `done`, now or later, the offset in each partition that `x-stream-offset` asks for."""
    asked = arguments.table.get(X_STREAM_OFFSET, "next")
    if isinstance(asked, bytes):
        asked = asked.decode(errors="replace")
    if isinstance(asked, Timestamp):
        _locate_time(topic, min(CALENDAR.first_time(asked.seconds * SECOND), LATEST_MS), done)
    elif isinstance(asked, str) and asked in _NAMED_OFFSETS:
        done({each.index: _NAMED_OFFSETS[asked](each) for each in topic.partitions})
    elif isinstance(asked, str):
        if (age_ms := interval_ms(asked)) is None:
            why = f"{asked!r} is not first, last, next, or {INTERVAL_RULE}"
            raise arguments.invalid(X_STREAM_OFFSET, why)
        _locate_time(topic, max(0, topic.shard.clock.now() - age_ms), done)
    elif len(topic.partitions) == 1:
        done({0: max(0, arguments.integer(X_STREAM_OFFSET, least=-(2**63)) or 0)})
    else:
        why = f"a number needs a stream of one partition, and this has {len(topic.partitions)}"
        raise arguments.invalid(X_STREAM_OFFSET, why)


def _locate_time(topic: Topic, time_ms: int, done: Callable[[dict[int, int]], None]) -> None:
    ends = {each.index: each.last_stable_offset for each in topic.partitions}
    offsets: dict[int, int] = {}

    def found(index: int, base: int) -> None:
        offsets[index] = ends[index] if base < 0 else base
        if len(offsets) == len(ends):
            done(offsets)

    for each in topic.partitions:
        each.log.find(Seek.ARRIVAL, time_ms, each.log.start, partial(found, each.index))
