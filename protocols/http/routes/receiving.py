"""Receiving from a queue or a shared group by long polling, and acknowledging by receipt."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Literal

from msgspec import Meta, Struct

from broker.access import CONSUME_QUOTA, Right
from broker.delivery import AckType, Dispatcher
from broker.delivery import Delivery as CoreDelivery
from broker.errors import BrokerError, Conflict, missing
from broker.messages import MAX_DELAY_MS
from broker.routing import QUEUE
from broker.settings import HOUR
from broker.shared_groups import SharedGroup
from protocols.http.call import Call
from protocols.http.declarations import Fields
from protocols.http.operation import Routes
from protocols.http.problems import invalid
from protocols.http.translation import Stored, show, show_record

route = Routes("Receive")

Receipted = list[tuple[str, CoreDelivery]]


class Poll(Fields):
    """`consumer` names the receiver. `auto_ack` acknowledges before answering: at most once."""

    max: Annotated[int, Meta(ge=1, le=10_000)] = 1
    wait_ms: Annotated[int, Meta(ge=0, le=HOUR)] = 0
    consumer: Annotated[str, Meta(max_length=255)] = ""
    auto_ack: bool = False


class Delivery(Stored, kw_only=True):
    """A received message, to be acknowledged by its `receipt`. `deliveries` counts this one."""

    receipt: str
    deliveries: int


class Deliveries(Struct):
    messages: list[Delivery]


class Answers(Fields):
    """`delay_ms` goes with `retry`, in place of the redelivery delay."""

    receipts: list[str]
    outcome: Literal["ack", "retry", "reject"] = "ack"
    delay_ms: Annotated[int, Meta(ge=0, le=MAX_DELAY_MS)] | None = None


class Answered(Struct, omit_defaults=True):
    """`stale` lists the receipts that were no longer valid. Their messages may come again.

    `discarded`, if present, counts the retries that were dropped, as a broadcasting group's are.
    """

    stale: list[str]
    discarded: int = 0


@route("POST /v1/queues/{queue}/receive")
async def receive_from_queue(call: Call, queue: str, body: Poll) -> Deliveries:
    """Receive messages. Acknowledge them within the queue's `ack_timeout_ms`, or else 30 s."""
    return await _receive(
        call, call.client.namespace.queues.get(call.client, queue, Right.READ), body
    )


@route("POST /v1/queues/{queue}/ack")
async def ack_in_queue(call: Call, queue: str, body: Answers) -> Answered:
    """Acknowledge, retry or reject messages of a queue."""
    found = call.client.namespace.queues.get(call.client, queue, Right.READ)
    return _settle(call, lambda dispatcher: dispatcher is found, body)


@route("POST /v1/topics/{topic}/groups/{group}/receive")
async def receive_from_group(call: Call, topic: str, group: str, body: Poll) -> Deliveries:
    """Receive what is ready in one partition. A broadcasting group needs `consumer`."""
    return await _receive(call, _group(call, topic, group).reader(body.consumer), body)


@route("POST /v1/topics/{topic}/groups/{group}/ack")
async def ack_in_group(call: Call, topic: str, group: str, body: Answers) -> Answered:
    """Acknowledge, retry or reject messages of a shared group."""
    found = _group(call, topic, group)
    readers: set[Dispatcher] = set(found.readers.values())
    answered = _settle(call, readers.__contains__, body)
    if found.broadcasting and body.outcome == "retry":
        answered.discarded = len(set(body.receipts).difference(answered.stale))
    return answered


def _group(call: Call, topic: str, name: str) -> SharedGroup:
    client, namespace = call.client, call.client.namespace
    found = namespace.topics.open(client, topic, Right.READ)
    if namespace.groups.holds_offsets(name):
        raise Conflict(f"group {name!r} is a Kafka consumer group, which only Kafka clients join")
    return namespace.shared_groups.find(client, found, name)


async def _receive(call: Call, dispatcher: Dispatcher, poll: Poll) -> Deliveries:
    call.check_quota(CONSUME_QUOTA)
    deliveries = await _acquire(call, dispatcher, poll)
    await call.room_to_show(delivery for _, delivery in deliveries)
    # A delivery that is no longer held has timed out, and has no body.
    deliveries = [each for each in deliveries if each[1].held]
    messages = [_shown(dispatcher, receipt, delivery) for receipt, delivery in deliveries]
    for _, delivery in deliveries:
        delivery.sent()
    if poll.auto_ack:
        _settle(call, lambda _: True, Answers([receipt for receipt, _ in deliveries]))
    return Deliveries(messages)


def _shown(dispatcher: Dispatcher, receipt: str, delivery: CoreDelivery) -> Delivery:
    more = {"receipt": receipt, "deliveries": delivery.delivery_count}
    if dispatcher.kind == QUEUE:
        return show(delivery, Delivery, partition=0, offset=delivery.offset, **more)
    return show_record(delivery, delivery.partition, Delivery, **more)


async def _acquire(call: Call, dispatcher: Dispatcher, poll: Poll) -> Receipted:
    client, receivers = call.client, call.client.namespace.receivers
    with ExitStack() as leaving:

        def ask(done: Callable[[Receipted], None]) -> None:
            stop = receivers.receive(
                client, dispatcher, poll.consumer, poll.max, poll.wait_ms, done
            )
            leaving.callback(stop)

        deliveries = await call.linger(ask, lambda: dispatcher.check_reader(client))
    try:
        call.check_welcome()
        dispatcher.check_reader(client)
    except BrokerError:
        for _, delivery in deliveries:
            delivery.give_back()
        raise
    if dispatcher.closed:
        raise missing(dispatcher.kind, dispatcher.name)
    return deliveries


def _settle(call: Call, owns: Callable[[Dispatcher], bool], answers: Answers) -> Answered:
    outcome = AckType(answers.outcome)
    if answers.delay_ms and outcome is not AckType.RETRY:
        raise invalid("delay_ms", "delay_ms goes only with the outcome retry")
    delay_ms = -1 if answers.delay_ms is None else answers.delay_ms
    receivers = call.client.namespace.receivers
    return Answered(receivers.settle(call.client, owns, answers.receipts, outcome, delay_ms))
