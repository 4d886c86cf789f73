"""Sending: to the mesh, a queue or a topic. Every message is checked before any is sent."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from itertools import islice
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from broker.access import PUBLISH_QUOTA, Right
from broker.errors import BrokerError, Throttled, TooLarge, missing
from broker.messages import (
    DURABLE,
    MESH,
    RETAINED,
    Address,
    Envelope,
    Message,
    dots_to_slashes,
    wrap,
)
from broker.node import Client
from broker.publishing import NO_MEMORY
from broker.routing import REFUSED, ROUTED, TOPIC, Route
from broker.settings import SECOND
from broker.time import date_of
from broker.topics import Topic
from protocols.http.call import Call
from protocols.http.declarations import Fields, Text
from protocols.http.operation import SEND, Routes
from protocols.http.problems import Refusal, about
from protocols.http.receptions import Receptions, summary
from protocols.http.trace_context import pass_on
from protocols.http.translation import Outgoing, neutral, size_of

route = Routes(SEND)

# Empty messages count for nothing against the size limit, so their number has its own.
_BATCH: Final = Meta(min_length=1, max_length=65_536)
UNPACED_COPIES: Final = 10_000
TRACED_REFUSALS: Final = 1000  # of one request
# While publishers wait for memory, a request waits this long before it is told to try again.
MEMORY_WAIT_MS: Final = 5 * SECOND


class Publication(Outgoing, kw_only=True):
    """A message for the mesh. `retain` keeps it for later MQTT subscribers too."""

    subject: Text
    retain: bool = False


class Publications(Fields):
    messages: Annotated[list[Publication], _BATCH]


class Batch(Fields):
    messages: Annotated[list[Outgoing], _BATCH]


class Published(Struct):
    """`routed` counts the messages that reached at least one destination."""

    published: int
    routed: int


class Place(Struct):
    partition: int
    offset: int


class Produced(Struct):
    """Where each message is, in the order of the request."""

    published: int
    messages: list[Place]


@route("POST /v1/publish")
async def publish(call: Call, body: Publications) -> Published:
    """Publish on the mesh.

    429 with `refused` means that some destination refused; the others keep their copies.
    """
    addresses = (Address(MESH, each.subject) for each in body.messages)
    client, messages = call.client, _checked(call, body.messages, addresses)
    routes = []
    for index, sent in enumerate(body.messages):
        with about(f"messages[{index}].subject"):
            way = client.namespace.router.route(client, MESH, sent.subject)
        routes.append((way, DURABLE | RETAINED if sent.retain else DURABLE))
    return await _send(call, routes, messages)


@route("POST /v1/queues/{queue}/messages")
async def send_to_queue(call: Call, queue: str, body: Batch) -> Published:
    """Put messages straight into a queue."""
    addresses = [Address("", queue)]
    client, messages = call.client, _checked(call, body.messages, addresses)
    with _tracing_refusal(client, addresses):
        client.namespace.queues.get(client, queue, Right.SEND)
    way = client.namespace.router.route(client, "", queue)
    return await _send(call, [(way, DURABLE)] * len(messages), messages)


@route("POST /v1/topics/{topic}/messages")
async def send_to_topic(call: Call, topic: str, body: Batch) -> Produced:
    """Append messages to a topic.

    A key picks the partition as it does for a Kafka producer; without one, partitions take turns.
    """
    addresses = [Address(MESH, dots_to_slashes(topic))]
    client, messages = call.client, _checked(call, body.messages, addresses)
    with _tracing_refusal(client, addresses):
        target = client.namespace.topics.open(client, topic, Right.WRITE)
    now = call.node.clock.now()
    stamped = (replace(each, timestamp=date_of(now)) for each in messages)  # as its record will be
    envelopes = [wrap(each, target.address, now) for each in stamped]
    for index, envelope in enumerate(envelopes):
        with about(f"messages[{index}]"), _tracing_refusal(client, [target.address]):
            target.check_writer(client, messages[index].key)
            target.check_message(envelope)
    await _admit_to(call, [target.address] * len(messages))
    if client.namespace.topics.open(client, topic, Right.WRITE) is not target:
        raise missing(TOPIC, topic)
    if target.shards:
        return await _forward(call, target, envelopes)
    places = []
    for envelope in envelopes:
        partition = target.partition_for(envelope)
        places.append(Place(partition.index, client.ingress.append(client, partition, envelope)))
    return Produced(len(places), places)


async def _forward(call: Call, topic: Topic, envelopes: list[Envelope]) -> Produced:
    """The partitions of a spread topic commit by themselves, so a failure may leave some stored."""
    home, sent = call.client.namespace.home, [(topic.partition_for(it), it) for it in envelopes]
    assert home is not None
    call.client.count_publish(len(sent), sum(each.size for each in envelopes))
    offsets: list[int] | BrokerError = await call.wait(partial(home.append, sent))
    if isinstance(offsets, BrokerError):
        raise offsets
    for (partition, envelope), offset in zip(sent, offsets, strict=True):
        call.client.ingress.forwarded(call.client, partition, envelope, offset)
    return Produced(
        len(sent), [Place(to.index, at) for (to, _), at in zip(sent, offsets, strict=True)]
    )


def _checked(call: Call, sent: Sequence[Outgoing], addresses: Iterable[Address]) -> list[Message]:
    now = date_of(call.node.clock.now())
    messages = [neutral(each, f"messages[{index}]", now) for index, each in enumerate(sent)]
    size, limit = sum(map(size_of, messages)), call.settings.http_max_message_bytes
    if size > limit:
        with _tracing_refusal(call.client, addresses):
            raise TooLarge(f"The message size is {size}, larger than the size limit {limit}")
    pass_on(call.trace_context, messages)
    return messages


async def admit(call: Call, client: Client, count: int) -> None:
    """There is no socket to slow down, so a request that would have to wait long is refused."""
    ingress, shard = client.ingress, client.shard
    if ingress.check(False) & NO_MEMORY and not await call.memory_unblocked(MEMORY_WAIT_MS):
        text = ingress.reason(NO_MEMORY)
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, text, {"Retry-After": "1"})
    if verdict := ingress.check(False):
        low = call.node.disk_low
        status = HTTPStatus.INSUFFICIENT_STORAGE if low else HTTPStatus.TOO_MANY_REQUESTS
        raise Refusal(status, ingress.reason(verdict))
    call.check_quota(PUBLISH_QUOTA)
    if wait_ms := ingress.charge(0):
        rate = shard.quotas.limits.max_publish_rate
        text = f"namespace {shard.name!r} is over its quota max_publish_rate of {rate} a second"
        raise Throttled(text, wait_ms)
    ingress.charge(count)


async def _admit_to(call: Call, addresses: list[Address]) -> None:
    """Refuse the whole request, unless a message may be sent to each of these addresses."""
    client = call.client
    with _tracing_refusal(client, addresses):
        await admit(call, client, len(addresses))
        client.ingress.vet(client, addresses)


@contextmanager
def _tracing_refusal(client: Client, addresses: Iterable[Address]) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        for address in islice(addresses, TRACED_REFUSALS):
            client.namespace.router.refused(client, address, error)
        raise


async def _send(call: Call, routes: list[tuple[Route, int]], messages: list[Message]) -> Published:
    """Each message has its route and its envelope's flags."""
    await _admit_to(call, [way.address for way, _ in routes])
    ingress, journal = call.client.ingress, call.client.journal
    outcomes, copies, receptions = [], journal.copies, Receptions(call.client)
    for (way, flags), message in zip(routes, messages, strict=True):
        # Only a wide fan-out is spread over turns and commits.
        if journal.copies > copies + UNPACED_COPIES:
            await (call.durable() if ingress.congested else call.pace())
        envelope = wrap(message, way.address, journal.clock.now(), flags)
        outcomes.append(receptions.publish(way, envelope))
    refused = [index for index, outcome in enumerate(outcomes) if outcome & REFUSED]
    if refused:
        await call.durable()
        report = receptions.report()
        text = summary(report, len(outcomes))
        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, text, refused=refused, destinations=report)
    return Published(len(outcomes), sum(1 for outcome in outcomes if outcome & ROUTED))
