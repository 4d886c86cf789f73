"""Queues: their settings and consumers, and browsing, purging and redriving their messages."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from broker.access import Right
from broker.delivery import Consumer, Dispatcher
from broker.node import Namespace
from broker.queues import Browse, PeekedMessage, Queue, Redriven
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import Count, Fields, Positive, QueueFields, Text, shared_fields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.translation import Stored, show

route = Routes("Queues")


class QueueView(QueueFields, kw_only=True):
    """A queue's settings and state.

    `delayed` messages wait for their `x-delay` or their retry. `published` counts since the broker
    started. An `owned` queue belongs to one AMQP connection. The settings are the queue's own;
    `effective` has those in force under its `policy` and `operator_policy`.
    """

    name: str
    type: str
    policy: str | None
    operator_policy: str | None
    effective: QueueFields
    durable: bool
    auto_delete: bool
    owned: bool
    ready: int
    ready_bytes: int
    unacked: int
    delayed: int
    consumers: int
    published: int


class ConsumerView(Struct):
    """A consumer. One that is not `active` stands by. A REST receiver has no `connection`."""

    name: str
    protocol: str
    user: str
    connection: int | None
    active: bool
    prefetch: int
    delivered: int
    unacked: int


class Look(Struct):
    """For the next page, give the last message's `priority` and one more than its `offset`."""

    offset: Count = 0
    priority: Annotated[int, Meta(ge=0, le=255)] = 255
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Queued(Stored, kw_only=True):
    """A message in a queue: `held` by a consumer, `waiting` for a retry, or `ready`."""

    state: Literal["ready", "held", "waiting"]
    priority: int
    deliveries: int


class QueueMessages(Struct):
    messages: list[Queued]


class Purged(Struct):
    purged: int


class RedriveOrder(Fields):
    """`to` is a queue for all of them; by default each goes back to where it died."""

    to: Text | None = None
    max: Positive | None = None


class RedriveReport(Struct):
    """`skipped` messages stay: their origin is unknown, gone, full, or closed to the user."""

    moved: int
    skipped: int
    remaining: int


def queue_view(namespace: Namespace, queue: Queue) -> QueueView:
    applied = namespace.policies.applied(queue)
    return QueueView(
        **shared_fields(queue.definition.policy, QueueFields),
        type=queue.definition.type,
        policy=applied.policy,
        operator_policy=applied.operator_policy,
        effective=QueueFields(**shared_fields(queue.policy, QueueFields)),
        subscriptions=namespace.exchanges.subscriptions(queue),
        name=queue.name,
        durable=queue.durable,
        auto_delete=queue.definition.auto_delete,
        owned=queue.exclusive_to is not None,
        ready=queue.ready,
        ready_bytes=queue.ready_bytes,
        unacked=queue.unacked,
        delayed=queue.delayed + queue.waiting,
        consumers=len(queue.consumers),
        published=queue.published,
    )


async def consumer_page(
    call: Call, dispatchers: list[Dispatcher], query: Listing
) -> Page[ConsumerView]:
    """List consumers in order of arrival, which is the order in which standbys take over."""

    def view(dispatcher: Dispatcher, consumer: Consumer) -> ConsumerView:
        client = consumer.client
        return ConsumerView(
            consumer.name,
            client.protocol,
            client.user.name,
            client.id or None,
            dispatcher.is_active(consumer),
            consumer.prefetch,
            consumer.delivered,
            len(consumer.deliveries),
        )

    views = [
        view(dispatcher, consumer)
        for dispatcher in dispatchers
        for consumer in dispatcher.consumers
    ]
    return await page(call, views, query, lambda each: each.name, lambda each: each, by_name=False)


def _find(call: Call, name: str, right: Right | None) -> Queue:
    return call.client.namespace.queues.get(call.client, name, right)


@route("GET /v1/queues")
async def list_queues(call: Call, query: Listing) -> Page[QueueView]:
    """List the queues to which the user has some right."""
    queues = call.client.namespace.queues.visible(call.client)
    return await page(
        call, queues, query, lambda each: each.name, partial(queue_view, call.client.namespace)
    )


@route("PUT /v1/queues/{queue}", audited=True)
async def put_queue(call: Call, queue: str, body: QueueFields) -> QueueView:
    """Make a durable queue, or change the fields given."""
    return queue_view(call.client.namespace, declarations.put_queue(call.client, queue, body))


@route("GET /v1/queues/{queue}")
async def get_queue(call: Call, queue: str) -> QueueView:
    """Show a queue."""
    return queue_view(call.client.namespace, _find(call, queue, None))


@route("DELETE /v1/queues/{queue}", audited=True)
async def delete_queue(call: Call, queue: str) -> None:
    """Delete a queue and its messages."""
    call.client.namespace.queues.delete(call.client, queue)


@route("GET /v1/queues/{queue}/consumers")
async def list_queue_consumers(call: Call, queue: str, query: Listing) -> Page[ConsumerView]:
    """List a queue's consumers, in order of arrival."""
    return await consumer_page(call, [_find(call, queue, None)], query)


@route("GET /v1/queues/{queue}/messages")
async def browse_queue(call: Call, queue: str, query: Look) -> QueueMessages:
    """Look at a queue's messages without delivering them. A dead one's `deaths` says why."""
    async with call.browsers:
        found = _find(call, queue, Right.READ)
        seen: list[PeekedMessage] = await call.wait(
            lambda done: Browse(call.client, found, query.limit, done).start(
                query.priority, query.offset
            )
        )
        await call.room_to_show(each.item for each in seen)
    return QueueMessages([_queued(each) for each in seen])


@route("POST /v1/queues/{queue}/purge", audited=True)
async def purge_queue(call: Call, queue: str) -> Purged:
    """Drop all of a queue's messages but the unacknowledged."""
    return Purged(_find(call, queue, Right.READ).purge())


@route("POST /v1/queues/{queue}/redrive", audited=True)
async def redrive_queue(call: Call, queue: str, body: RedriveOrder) -> RedriveReport:
    """Move dead messages back to the queue or shared group that they died in."""
    dead = _find(call, queue, Right.READ)
    to = None if body.to is None else _find(call, body.to, Right.SEND)
    outcome: Redriven = await call.wait(
        lambda done: call.client.namespace.redrive(call.client, dead, to, body.max, done)
    )
    return RedriveReport(outcome.moved, outcome.left, dead.ready)


def _queued(seen: PeekedMessage) -> Queued:
    return show(
        seen.item,
        Queued,
        partition=0,
        offset=seen.item.offset,
        state=seen.stage.value,
        priority=seen.priority,
        deliveries=seen.delivery_count,
    )
