"""queue.declare, queue.purge and queue.delete, and finding the queue or stream of a name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.access import Right
from broker.arguments import CLASSIC, QUEUE_TYPE, STREAM, STREAM_ONLY, read_queue_type
from broker.errors import Locked, NotFound, missing
from broker.node import Client
from broker.queues import Queue, QueueDefinition
from broker.routing import QUEUE, RESERVED_PREFIX
from broker.topics import Topic
from protocols.amqp import streams
from protocols.amqp.arguments import Arguments
from protocols.amqp.codec import methods as m
from protocols.amqp.direct_replies import REPLY_QUEUE, is_reply_address
from protocols.amqp.errors import Code, Refusal, access_refused, precondition, resource

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

MOST_COUNTED: Final = 2**32 - 1


def cleaned(name: str) -> str:
    """RabbitMQ takes line breaks out of the names of queues and exchanges."""
    return name.replace("\n", "").replace("\r", "")


def check_unreserved(client: Client, kind: str, name: str) -> None:
    if name.startswith(RESERVED_PREFIX):
        text = f"{kind} name '{name}' contains reserved prefix 'amq.*'"
        raise access_refused(client, text, kind, name)


def name_of(channel: Channel, name: str) -> str:
    if not name and not channel.last_queue:
        raise Refusal(Code.NOT_FOUND, "no previously declared queue")
    return cleaned(name) if name else channel.last_queue


def find(channel: Channel, name: str, right: Right | None) -> Queue | Topic:
    return channel.client.queue_or_stream(name, right)


def find_queue(channel: Channel, method: m.BasicGet | m.QueuePurge, right: Right) -> Queue:
    found = find(channel, name_of(channel, method.queue), right)
    if isinstance(found, Topic):
        raise streams.unsupported(channel.client, found, method.spelled())
    return found


def declare(channel: Channel, method: m.QueueDeclare) -> None:
    name = cleaned(method.queue)
    if name == REPLY_QUEUE or is_reply_address(name):
        if name != REPLY_QUEUE and not channel.handler.direct_replies.find(channel.client, name):
            raise missing(QUEUE, name)
        channel.answer(m.QueueDeclareOk(name, 0, 1))
        return
    client = channel.client
    passive = method.passive
    found = find(channel, name, Right.FIND) if passive else declare_queue(client, name, method)
    channel.last_queue = found.name
    if isinstance(found, Queue):
        found.used()
    channel.answer_when_durable(lambda: m.QueueDeclareOk(found.name, *_counts(found)))


def purge(channel: Channel, method: m.QueuePurge) -> None:
    count = find_queue(channel, method, Right.READ).purge()
    channel.answer_when_durable(lambda: m.QueuePurgeOk(min(count, MOST_COUNTED)))


def delete(channel: Channel, method: m.QueueDelete) -> None:
    name = name_of(channel, method.queue)
    try:
        count = delete_queue(channel.client, name, method.if_unused, method.if_empty)
    except NotFound:
        count = 0
    channel.answer_when_durable(lambda: m.QueueDeleteOk(min(count, MOST_COUNTED)))


def delete_queue(client: Client, name: str, if_unused: bool, if_empty: bool) -> int:
    found = client.queue_or_stream(name, Right.MANAGE)
    if isinstance(found, Topic):
        return streams.delete(client, found, if_unused, if_empty)
    return client.namespace.queues.delete(client, name, if_unused, if_empty)


def declare_queue(client: Client, name: str, method: m.QueueDeclare) -> Queue | Topic:
    namespace = client.namespace
    arguments = Arguments(method.arguments, resource(client, QUEUE, name))
    flags = (method.durable, method.exclusive, method.auto_delete)
    kind = read_queue_type(arguments, namespace.queues.type_for(name, *flags))
    existing: Queue | Topic | None = None
    if namespace.queues.taken(name):
        existing = client.queue_or_stream(name, Right.DECLARE)
        _check_kind(existing, method, kind, arguments)
    else:
        check_unreserved(client, QUEUE, name)
    if kind != CLASSIC:
        _check_permanent(method, kind, arguments)
    if kind == STREAM:
        return streams.declare(client, name, arguments)
    if existing is None:  # RabbitMQ looks for another type's arguments only in a new queue
        arguments.forbid(STREAM_ONLY, "it is for streams")
    durable = method.durable and not method.exclusive
    definition = QueueDefinition.read(arguments, durable, method.auto_delete)
    if not isinstance(existing, Queue):
        return namespace.queues.create(client, name, definition, method.exclusive)
    if existing.definition.arguments:
        arguments.require_recorded(existing.definition.arguments)
    else:
        arguments.require_policy(definition.policy, existing.definition.policy)
    return existing


def _check_kind(
    existing: Queue | Topic, method: m.QueueDeclare, kind: str, arguments: Arguments
) -> None:
    """Refuse a declaration that differs from what exists in its flags or its type."""
    current = QueueDefinition(type=STREAM) if isinstance(existing, Topic) else existing.definition
    if method.exclusive != (isinstance(existing, Queue) and existing.exclusive_to is not None):
        raise Locked("its exclusiveness differs", QUEUE, existing.name)
    durable = method.durable and not method.exclusive
    arguments.require_same(
        {"durable": durable, "auto_delete": method.auto_delete, QUEUE_TYPE: kind},
        {"durable": current.durable, "auto_delete": current.auto_delete, QUEUE_TYPE: current.type},
    )


def _check_permanent(method: m.QueueDeclare, kind: str, arguments: Arguments) -> None:
    if not method.queue:
        raise precondition(f"Cannot declare a server-named queue for type {kind}")
    faults = {
        "auto-delete": method.auto_delete,
        "exclusive-owner": method.exclusive,
        "non-durable": not method.durable,
    }
    for fault, present in faults.items():
        if present:
            raise precondition(f"invalid property '{fault}' for {arguments.about} of type {kind}")


def _counts(found: Queue | Topic) -> tuple[int, int]:
    """Ready messages, and consumers."""
    if isinstance(found, Topic):
        messages, consumers = streams.counts(found)
    else:
        found.dispatch()  # what is about to be delivered or to expire is not counted
        messages, consumers = found.available, len(found.consumers)
    return min(messages, MOST_COUNTED), consumers
