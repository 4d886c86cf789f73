"""Publishing one message to an exchange, and getting messages from a queue."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Annotated, Final, Literal

from msgspec import Meta

from broker.access import CONSUME_QUOTA
from broker.delivery import AckType, Consumer, Delivery, Receive
from broker.errors import Denied, Invalid
from broker.queues import Queue
from broker.routing import REFUSED, ROUTED
from protocols.http.management.call import Call
from protocols.http.management.exchanges import exchange_name
from protocols.http.management.queues import find_queue
from protocols.http.management.routes import Body, ManagementRoutes, Row, Table
from protocols.http.problems import invalid
from protocols.http.routes.sending import admit

route = ManagementRoutes()

# One answer has at most this many messages, and ends early at `http_max_request_bytes` of them.
MOST_MESSAGES: Final = 10_000
_ACK_TYPES: Final = {
    "ack_requeue_true": AckType.RETRY,
    "reject_requeue_true": AckType.RETRY,
    "ack_requeue_false": AckType.ACK,
    "reject_requeue_false": AckType.REJECT,
}


class Publication(Body):
    routing_key: str
    payload: str
    payload_encoding: Literal["string", "base64"]
    properties: Table


class Getting(Body):
    count: Annotated[int, Meta(ge=0)]
    ackmode: Literal[
        "ack_requeue_true", "reject_requeue_true", "ack_requeue_false", "reject_requeue_false"
    ]
    encoding: Literal["auto", "base64"]
    truncate: Annotated[int, Meta(ge=0)] | None = None


@route("POST /api/exchanges/{vhost}/{exchange}/publish", "POST /api/exchanges/{vhost}//publish")
async def publish(call: Call, vhost: str, body: Publication, exchange: str = "") -> Row:
    client, payload = call.over_amqp(vhost), _payload(body)
    try:
        way = client.namespace.router.route(client, exchange_name(exchange), body.routing_key)
    except Denied as error:  # which RabbitMQ reports here as the closing of a channel
        raise Invalid(f"403 ACCESS_REFUSED - {error}") from None
    await admit(call, client, 1)
    envelope = call.amqp.envelope(client, way.address, dict(body.properties or ()), payload)
    outcome = client.ingress.publish(way, envelope)
    if outcome & REFUSED:
        await call.durable()  # for the destinations that had room
        raise Invalid("rejected Unable to publish message. Check queue limits.")
    return {"routed": bool(outcome & ROUTED)}


@route("POST /api/queues/{vhost}/{queue}/get")
async def get_messages(call: Call, vhost: str, queue: str, body: Getting) -> list[Row]:
    client = call.vhost(vhost)
    found, consumer = find_queue(client, queue, "basic.get"), Consumer(client, "basic.get")
    call.check_quota(CONSUME_QUOTA)
    try:
        async with call.browsers:
            taken = await _take(call, found, consumer, min(body.count, MOST_MESSAGES))
            await call.room_to_show(delivery for delivery, _ in taken)
        found.check_reader(client)
        taken = [each for each in taken if each[0].held]  # the others have timed out
        rows = [_view(call, delivery, left, body) for delivery, left in taken]
        for delivery, _ in taken:
            delivery.acknowledge(_ACK_TYPES[body.ackmode], 0)
        return rows
    finally:
        consumer.close()


def _payload(sent: Publication) -> bytes:
    if sent.payload_encoding == "string":
        return sent.payload.encode()
    try:
        return b64decode("".join(sent.payload.split()), validate=True)
    except ValueError:
        raise invalid("payload", "payload is not base64") from None


async def _take(
    call: Call, queue: Queue, consumer: Consumer, count: int
) -> list[tuple[Delivery, int]]:
    """Deliveries, each with the number of messages that were ready behind it."""
    taken: list[tuple[Delivery, int]] = []
    room = call.settings.http_max_request_bytes
    while len(taken) < count and room > 0 and (batch := await _next(call, queue, consumer)):
        taken.append((batch[0], queue.ready))
        room -= batch[0].size
        await call.pace()
    return taken


async def _next(call: Call, queue: Queue, consumer: Consumer) -> list[Delivery]:
    with ExitStack() as leaving:

        def ask(done: Callable[[list[Delivery]], None]) -> None:
            receive = Receive(queue, consumer, 1, done)
            leaving.callback(receive.cancel)
            receive.start()

        return await call.wait(ask)


def _view(call: Call, delivery: Delivery, left: int, asked: Getting) -> Row:
    (properties, body), address = call.amqp.content(delivery), delivery.address()
    shown = body[: asked.truncate]
    payload, encoding = None, "string"
    if asked.encoding == "auto":
        with suppress(UnicodeDecodeError):
            payload = shown.decode()
    if payload is None:
        payload, encoding = b64encode(shown).decode(), "base64"
    return {
        "payload_bytes": len(body),
        "redelivered": delivery.redelivered,
        "exchange": address.exchange,
        "routing_key": address.key,
        "message_count": left,
        "properties": properties or [],  # as Erlang writes an empty table
        "payload": payload,
        "payload_encoding": encoding,
    }
