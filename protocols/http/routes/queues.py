"""Queues: their settings and consumers, and browsing, purging and redriving their messages."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from broker.access import Right
from broker.delivery import Consumer, Dispatcher, Stage
from broker.messages import MESH, pattern_slip
from broker.node import Namespace, Topology
from broker.queues import Browse, PeekedMessage, Queue, Redriven
from broker.shard import in_slices, peek_delayed
from broker.shared_groups import SharedGroup
from broker.time import date_of
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import Count, Fields, Positive, QueueFields, Text, shared_fields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.problems import invalid
from protocols.http.routes.connections import address_of
from protocols.http.translation import Shown, Stored, show

route = Routes("Queues")


class QueueView(QueueFields, kw_only=True):
    """A queue's settings and state.

    `delayed` messages wait for their `x-delay` or their retry. `published` counts since the broker
    started. An `owned` queue belongs to one AMQP connection. The settings are the queue's own;
    `effective` has those in force under its `policy` and `operator_policy`. `backlog` is all that
    it holds, and `retrying` is part of `delayed`. `bindings` leaves out the subscriptions.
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
    backlog: int
    retrying: int
    bindings: int
    warnings: list[str]


class DeadLetterSource(Struct):
    """A queue, or a shared group and its topic."""

    name: str
    topic: str | None


class DeadQueueView(Struct):
    """A queue that takes dead letters, directly or from an exchange, and whose they are."""

    name: str
    backlog: int
    sources: list[DeadLetterSource]


class ConsumerView(Struct):
    """A consumer. One that is not `active` stands by. A REST receiver has no `connection`.

    `address` is its connection's, for a user who may see that.
    """

    name: str
    protocol: str
    user: str
    connection: int | None
    active: bool
    prefetch: int
    delivered: int
    unacked: int
    address: str | None


class Look(Struct):
    """For the next page, give the last message's `priority` and one more than its `offset`."""

    offset: Count = 0
    priority: Annotated[int, Meta(ge=0, le=255)] = 255
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Queued(Stored, kw_only=True):
    """A message in a queue: `held` by a consumer, `waiting` for a retry at `due_at`, or `ready`.

    One that is `dying` is about to be dead-lettered. One that has `deaths` is `dead` unless it has
    been redriven, or is back in the queue that it died in.
    """

    state: Literal["ready", "held", "waiting", "dying"]
    priority: int
    deliveries: int
    dead: bool
    due_at: int | None


class QueueMessages(Struct):
    messages: list[Queued]
    more: bool


class DelayedLook(Struct):
    after: Annotated[str, Meta(description="The `next` of the page before.")] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Delayed(Shown, kw_only=True):
    due_at: int


class DelayedMessages(Struct):
    """In order of `due_at`. `next` is null on the last page."""

    messages: list[Delayed]
    next: str | None


class Purged(Struct):
    purged: int


class RedriveOrder(Fields):
    """`to` is a queue for all of them; by default each goes back to where it died."""

    to: Text | None = None
    max: Positive | None = None


class RedriveReport(Struct, omit_defaults=True):
    """`skipped` messages stay. If there are any, `reasons` counts them by why.

    A message is `not_dead`, or its destination is `full`, `gone`, or `forbidden` to the user.
    """

    moved: int
    skipped: int
    remaining: int
    reasons: dict[str, int] = {}


def queue_view(namespace: Namespace, queue: Queue) -> QueueView:
    patterns, mesh = namespace.exchanges.subscriptions(queue), namespace.exchanges.get(MESH)
    applied = namespace.policies.applied(queue)
    return QueueView(
        **shared_fields(queue.definition.policy, QueueFields),
        type=queue.definition.type,
        policy=applied.policy,
        operator_policy=applied.operator_policy,
        effective=QueueFields(**shared_fields(queue.policy, QueueFields)),
        subscriptions=patterns,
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
        backlog=queue.held,
        retrying=queue.waiting,
        bindings=sum(binding.exchange is not mesh for binding in queue.bindings),
        warnings=[str(slip) for slip in map(pattern_slip, patterns) if slip],
    )


async def consumer_page(
    call: Call, dispatchers: list[Dispatcher], query: Listing
) -> Page[ConsumerView]:
    """List consumers in order of arrival, which is the order in which standbys take over."""
    seen = {each.id for each in call.client.visible_connections()}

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
            address_of(client) if client.id in seen else None,
        )

    views = [
        view(dispatcher, consumer)
        for dispatcher in dispatchers
        for consumer in dispatcher.consumers
    ]
    return await page(
        call,
        views,
        query,
        lambda each: each.name,
        lambda each: each,
        by_name=False,
        also=lambda each: f"{each.protocol} {each.user} {each.address or ''}",
    )


def _find(call: Call, name: str, right: Right | None) -> Queue:
    return call.client.namespace.queues.get(call.client, name, right)


@route("GET /v1/queues")
async def list_queues(call: Call, query: Listing) -> Page[QueueView]:
    """List the queues to which the user has some right."""
    queues = call.client.namespace.queues.visible(call.client)
    return await page(
        call, queues, query, lambda each: each.name, partial(queue_view, call.client.namespace)
    )


@route("GET /v1/dead-queues")
async def list_dead_queues(call: Call, query: Listing) -> Page[DeadQueueView]:
    """List the queues that take other queues' and groups' dead letters."""
    client = call.client
    topology = Topology(client, client.namespace.exchanges.get(MESH))
    found = await call.task(in_slices(client.journal, topology.dead_queues()))

    def view(queue: Queue) -> DeadQueueView:
        sources = [
            DeadLetterSource(each.name, each.topic.name if isinstance(each, SharedGroup) else None)
            for each in found[queue]
            if isinstance(each, Queue | SharedGroup)
        ]
        return DeadQueueView(queue.name, queue.held, sources)

    return await page(call, found, query, lambda each: each.name, view)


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
        seen = await _browse(call, found, query.limit, query.priority, query.offset)
        more = seen and await _browse(call, found, 1, seen[-1].priority, seen[-1].item.offset + 1)
        await call.browsed([each.item for each in seen])
    return QueueMessages([_queued(found, each) for each in seen], bool(more))


@route("GET /v1/queues/{queue}/delayed")
async def browse_delayed(call: Call, queue: str, query: DelayedLook) -> DelayedMessages:
    """Look at the messages that wait for their `x-delay`."""
    try:
        after = bytes.fromhex(query.after)
    except ValueError:
        raise invalid("after", "after must be the `next` of an earlier page") from None
    async with call.browsers:
        delays = _find(call, queue, Right.READ).delays
        if delays is None:
            return DelayedMessages([], None)
        seen, onward = await call.task(
            peek_delayed(call.client.journal, delays, after, query.limit)
        )
        await call.browsed([each.item for each in seen])
    messages = [show(each.item, Delayed, due_at=date_of(each.due)) for each in seen]
    return DelayedMessages(messages, None if onward is None else onward.hex())


@route("POST /v1/queues/{queue}/purge", audited=True)
async def purge_queue(call: Call, queue: str) -> Purged:
    """Drop all of a queue's messages but the unacknowledged."""
    return Purged(_find(call, queue, Right.READ).purge())


@route("POST /v1/queues/{queue}/redrive", audited=True)
async def redrive_queue(call: Call, queue: str, body: RedriveOrder) -> RedriveReport:
    """Move dead messages back to the queue or shared group that they died in.

    Other messages stay, and so does one that would push another out of a full queue.
    """
    dead = _find(call, queue, Right.READ)
    to = None if body.to is None else _find(call, body.to, Right.SEND)
    outcome: Redriven = await call.wait(
        lambda done: call.client.namespace.redrive(call.client, dead, to, body.max, done)
    )
    return RedriveReport(outcome.moved, outcome.left.total(), dead.ready, dict(outcome.left))


async def _browse(
    call: Call, queue: Queue, limit: int, priority: int, offset: int
) -> list[PeekedMessage]:
    return await call.wait(
        lambda done: Browse(call.client, queue, limit, done).start(priority, offset)
    )


def _queued(queue: Queue, seen: PeekedMessage) -> Queued:
    return show(
        seen.item,
        Queued,
        partition=0,
        offset=seen.item.offset,
        state=seen.stage.value,
        priority=seen.priority,
        deliveries=seen.delivery_count,
        dead=seen.item.envelope.props.dead_in(queue.name),
        due_at=date_of(seen.due) if seen.stage is Stage.WAITING else None,
    )
