"""Lists and closes Kafka, AMQP and MQTT connections."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from broker.access import Caller
from broker.errors import ClosedByOperator, missing
from broker.messages import MQTT
from broker.node import Client, close_matching, connections_seen_by
from broker.time import date_of
from protocols.http.call import Call
from protocols.http.declarations import Text
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Connections")


class ConnectionView(Struct):
    """`name` is what the client calls itself. `published` and `delivered` count messages.

    An `id` is never used again. An MQTT client's will is published if its connection is closed.
    """

    id: int
    protocol: str
    name: str
    user: str
    host: str
    port: int
    connected_at: int
    published: int
    delivered: int
    consumers: int
    will_subject: str | None


class ConnectionListing(Listing, kw_only=True):
    user: Annotated[str, Meta(description="Only this user's.")] = ""
    id: Annotated[str, Meta(description="Only the connection with this id.")] = ""


class OfUser(Struct):
    user: Text


class Closed(Struct):
    closed: int


def _view(client: Client) -> ConnectionView:
    sessions = client.namespace.sessions.by_name
    session = sessions.get(client.name) if client.protocol == MQTT else None
    return ConnectionView(
        client.id,
        client.protocol,
        client.name,
        client.user.name,
        *client.peer,
        date_of(client.connected_at),
        client.published,
        client.delivered,
        len(client.consumers),
        session.will.subject if session and session.will else None,
    )


def address_of(client: Caller) -> str:
    host, port = client.peer
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _close(call: Call, wanted: Callable[[Client], bool], unique: bool = False) -> int:
    why = ClosedByOperator("an operator closed this connection")
    return await call.task(close_matching(call.client, wanted, why, unique))


@route("GET /v1/connections")
async def list_connections(call: Call, query: ConnectionListing) -> Page[ConnectionView]:
    """List connections. `search` looks in the protocol, name, user and address."""
    visible = await call.task(connections_seen_by(call.client))
    theirs = (each for each in visible if query.user in ("", each.user.name))
    return await page(
        call,
        (each for each in theirs if query.id in ("", str(each.id))),
        query,
        lambda each: f"{each.protocol} {each.name} {each.user.name} {each.peer[0]}",
        _view,
        also=address_of,
    )


@route("DELETE /v1/connections", audited=True)
async def close_connections(call: Call, query: OfUser) -> Closed:
    """Close all of one user's connections in the namespace, as after a new password."""
    if query.user != call.user.name:
        call.node.require_admin(call.user)
    return Closed(await _close(call, lambda each: each.user.name == query.user))


@route("DELETE /v1/connections/{id}", audited=True)
async def close_connection(call: Call, id: str) -> None:
    """Close a connection. Its unacknowledged messages are delivered again."""
    if not await _close(call, lambda each: str(each.id) == id, unique=True):
        raise missing("connection", id)
