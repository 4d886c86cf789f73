"""The read routes of RabbitMQ's management API that Flower and KEDA use, in its own words."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta, Struct

from broker.arguments import queue_arguments
from broker.groups import TopicRegex
from broker.node import Client
from broker.queues import Queue
from protocols.http.call import Call
from protocols.http.operation import Routes
from protocols.http.problems import about

route = Routes("RabbitMQ's management API")


class Rate(Struct):
    rate: float


class MessageStats(Struct):
    publish: int
    publish_details: Rate
    deliver_get: int
    deliver_get_details: Rate


class QueueTotals(Struct):
    messages: int
    messages_ready: int
    messages_unacknowledged: int


class RabbitQueue(QueueTotals):
    name: str
    vhost: str
    type: str
    state: str
    durable: bool
    auto_delete: bool
    exclusive: bool
    arguments: dict[str, Any]
    consumers: int
    message_stats: MessageStats


class RabbitPage(Struct):
    items: list[RabbitQueue]
    page: int
    page_size: int
    page_count: int
    item_count: int
    filtered_count: int
    total_count: int


class RabbitOverview(Struct):
    product_name: str
    cluster_name: str
    object_totals: dict[str, int]
    queue_totals: QueueTotals
    message_stats: MessageStats


class Filter(Struct):
    """With a `page`, the answer is a page of the queues that `name` matches."""

    page: Annotated[int, Meta(ge=0, le=2**31)] = 0
    page_size: Annotated[int, Meta(ge=1, le=500)] = 100
    name: Annotated[str, Meta(max_length=1000)] = ""
    use_regex: bool = False


@route("GET /api/overview")
async def rabbit_overview(call: Call) -> RabbitOverview:
    """Totals over the namespaces that the user may enter."""
    clients = _clients(call)
    queues = _queues(clients)
    traffic = [each for client in clients for each in client.shard.traffic.values()]
    objects = {
        "connections": sum(len(client.visible_connections()) for client in clients),
        "consumers": sum(len(queue.consumers) for queue in queues),
        "exchanges": sum(len(client.namespace.exchanges.visible(client)) for client in clients),
        "queues": len(queues),
    }
    published, delivered = sum(t.published for t in traffic), sum(t.delivered for t in traffic)
    stats = _stats(call, ("user", call.user.name), published, delivered)
    return RabbitOverview("Triwire", call.node.cluster_id, objects, _totals(queues), stats)


@route("GET /api/queues")
async def rabbit_queues(call: Call, query: Filter) -> list[RabbitQueue] | RabbitPage:
    """List the queues of every namespace that the user may enter."""
    return await _listing(call, _queues(_clients(call)), query)


@route("GET /api/queues/{vhost}")
async def rabbit_queues_in(call: Call, vhost: str, query: Filter) -> list[RabbitQueue] | RabbitPage:
    """List the queues of one namespace. The default one is written `%2F`."""
    return await _listing(call, _queues([call.enter(vhost)]), query)


@route("GET /api/queues/{vhost}/{queue}")
async def rabbit_queue(call: Call, vhost: str, queue: str) -> RabbitQueue:
    """Show one queue."""
    client = call.enter(vhost)
    return _view(call, client.namespace.queues.get(client, queue, None))


def _clients(call: Call) -> list[Client]:
    """In a cluster, the node that serves the caller's own namespace answers for what it has."""
    call.enter(call.namespace)
    return call.everywhere()


def _queues(clients: list[Client]) -> list[Queue]:
    return [queue for client in clients for queue in client.namespace.queues.visible(client)]


async def _listing(
    call: Call, queues: list[Queue], query: Filter
) -> list[RabbitQueue] | RabbitPage:
    if not query.page:
        return await call.each(_view(call, queue) for queue in queues)
    names = await _matching(call, {queue.name for queue in queues}, query)
    found, size = [queue for queue in queues if queue.name in names], query.page_size
    items = [_view(call, queue) for queue in found[(query.page - 1) * size : query.page * size]]
    pages = -(-len(found) // size)
    return RabbitPage(items, query.page, size, pages, len(items), len(found), len(queues))


async def _matching(call: Call, names: set[str], query: Filter) -> set[str]:
    if not query.use_regex:
        return {name for name in names if query.name.lower() in name.lower()}
    with about("name"):  # Python's own matcher could stall the broker on a user's expression
        regex = TopicRegex(f".*(?:{query.name}).*", call.node.clock)
    try:
        regex.consider(names)
        while not regex.settled:
            await asyncio.sleep(0.01)
    finally:
        regex.close()
    return regex.matched


def _view(call: Call, queue: Queue) -> RabbitQueue:
    totals = _totals([queue])
    return RabbitQueue(
        totals.messages,
        totals.messages_ready,
        totals.messages_unacknowledged,
        queue.name,
        queue.shard.name,
        queue.definition.type,
        "running",
        queue.definition.durable,
        queue.definition.auto_delete,
        queue.exclusive_to is not None,
        queue_arguments(queue.definition.type, queue.definition.policy),
        len(queue.consumers),
        _stats(call, (queue.shard.name, queue.id), queue.published, queue.delivered),
    )


def _totals(queues: list[Queue]) -> QueueTotals:
    held, unacked = sum(each.held for each in queues), sum(queue.unacked for queue in queues)
    return QueueTotals(held, held - unacked, unacked)


def _stats(call: Call, key: tuple[object, ...], published: int, delivered: int) -> MessageStats:
    publishing = Rate(call.meter.rate((key, "published"), published))
    delivering = Rate(call.meter.rate((key, "delivered"), delivered))
    return MessageStats(published, publishing, delivered, delivering)
