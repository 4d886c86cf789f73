"""Lists and closes Kafka, AMQP and MQTT connections."""

from msgspec import Struct

from broker.errors import Unavailable, missing
from broker.node import Client
from broker.time import date_of
from protocols.http.call import Call
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Connections")


class ConnectionView(Struct):
    """`name` is what the client calls itself. `published` and `delivered` count messages."""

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


def _view(client: Client) -> ConnectionView:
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
    )


@route("GET /v1/connections")
async def list_connections(call: Call, query: Listing) -> Page[ConnectionView]:
    """List connections. `search` looks in the protocol, name, user and address."""
    return await page(
        call,
        call.client.visible_connections(),
        query,
        lambda each: f"{each.protocol} {each.name} {each.user.name} {each.peer[0]}",
        _view,
    )


@route("DELETE /v1/connections/{id}", audited=True)
async def close_connection(call: Call, id: str) -> None:
    """Close a connection. Its unacknowledged messages are delivered again."""
    found = next((each for each in call.client.visible_connections() if str(each.id) == id), None)
    if found is None or found.drop is None:
        raise missing("connection", id)
    found.drop(Unavailable("an operator closed this connection"))
