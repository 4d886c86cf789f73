"""Queues, with streams among them."""

from functools import partial

from msgspec import Struct

from broker.access import Right
from broker.arguments import STREAM
from broker.errors import Invalid
from broker.node import Client
from broker.queues import Queue
from broker.topics import Topic
from protocols.http.management import figures
from protocols.http.management.call import Call
from protocols.http.management.connections import consumer_views
from protocols.http.management.listing import Columns, Filter, Listed, in_vhosts, selected
from protocols.http.management.routes import Body, ManagementRoutes, Reply, Row, Table, made

route = ManagementRoutes()


class QueueDeclaration(Body):
    durable: bool = False
    auto_delete: bool = False
    arguments: Table = None


class Conditions(Struct, rename="kebab"):
    if_unused: bool = False
    if_empty: bool = False


def find_queue(client: Client, name: str, operation: str) -> Queue:
    """A queue to take messages from."""
    found = client.queue_or_stream(name, Right.READ)
    if isinstance(found, Topic):
        about = f"queue '{name}' in vhost '{client.namespace.name}'"
        raise Invalid(f"{operation} not supported by stream queues {about}")
    return found


@route("GET /api/queues")
async def rabbit_queues(call: Call, query: Filter) -> Listed:
    """List the queues and streams of every namespace that the user may enter."""
    return await in_vhosts(call, query, None, figures.visible_queues, partial(_view, call))


@route("GET /api/queues/{vhost}")
async def rabbit_queues_in(call: Call, vhost: str, query: Filter) -> Listed:
    """List the queues and streams of one namespace. The default one is written `%2F`."""
    # RabbitMQ has this other spelling of the whole listing.
    which = None if vhost == "detailed" and vhost not in call.node.known else vhost
    return await in_vhosts(call, query, which, figures.visible_queues, partial(_view, call))


@route("GET /api/queues/{vhost}/{queue}")
async def rabbit_queue(call: Call, vhost: str, queue: str, query: Columns) -> Row:
    """Show one queue or stream."""
    client = call.vhost(vhost)
    await call.catch_up(queue)
    found = client.queue_or_stream(queue, None)
    row = _view(call, client, found)
    return selected({**row, "consumer_details": await consumer_views(call, found)}, query)


@route("PUT /api/queues/{vhost}/{queue}", audited=True)
async def put_queue(call: Call, vhost: str, queue: str, body: QueueDeclaration) -> Reply:
    client, arguments = call.vhost(vhost), dict(body.arguments or ())
    return made(call.amqp.declare_queue(client, queue, body.durable, body.auto_delete, arguments))


@route("DELETE /api/queues/{vhost}/{queue}", audited=True)
async def delete_queue(call: Call, vhost: str, queue: str, query: Conditions) -> None:
    call.amqp.delete_queue(call.vhost(vhost), queue, query.if_unused, query.if_empty)


@route("DELETE /api/queues/{vhost}/{queue}/contents", audited=True)
async def purge_queue(call: Call, vhost: str, queue: str) -> None:
    find_queue(call.vhost(vhost), queue, "queue.purge").purge()


def _view(call: Call, client: Client, queue: Queue | Topic) -> Row:
    namespace = client.namespace
    applied = namespace.policies.applied(queue)
    row = {
        "name": queue.name,
        "vhost": namespace.name,
        "node": figures.node_name(call.node),
        "state": "running",
        "internal": False,
        "policy": applied.policy,
        "operator_policy": applied.operator_policy,
        "effective_policy_definition": applied.definition,
        "consumers": sum(len(each.consumers) for each in figures.dispatchers(queue)),
        **figures.message_counts(queue),
    }
    return row | (_stream(call, client, queue) if isinstance(queue, Topic) else _queue(call, queue))


def _queue(call: Call, queue: Queue) -> Row:
    definition = queue.definition
    traffic = {"publish": queue.published, "deliver_get": queue.delivered}
    return {
        "type": definition.type,
        "durable": definition.durable,
        "auto_delete": definition.auto_delete,
        "exclusive": queue.exclusive_to is not None,
        "arguments": definition.declared_arguments(),
        "message_bytes_ready": queue.ready_bytes,
        "message_stats": figures.with_rates(call, (queue.shard.name, queue.id), traffic),
    }


def _stream(call: Call, client: Client, topic: Topic) -> Row:
    traffic = {
        "publish": sum(each.last_stable_offset for each in topic.partitions),
        "deliver_get": sum(each.delivered for each in figures.dispatchers(topic)),
    }
    return {
        "type": STREAM,
        "durable": True,
        "auto_delete": False,
        "exclusive": False,
        "arguments": client.namespace.streams.declared_arguments(topic.name),
        "message_stats": figures.with_rates(call, (topic.shard.name, topic.id), traffic),
    }
