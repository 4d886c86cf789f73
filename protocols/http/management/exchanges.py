"""Exchanges. A path calls the default one `amq.default`."""

from typing import Final

from broker.arguments import DELAYED, exchange_arguments
from broker.node import Client
from broker.routing import Exchange
from protocols.http.management.call import Call
from protocols.http.management.listing import Columns, Filter, Listed, in_vhosts, selected
from protocols.http.management.queues import Conditions
from protocols.http.management.routes import Body, ManagementRoutes, Reply, Row, Table, made

route = ManagementRoutes()

DEFAULT: Final = "amq.default"


class ExchangeDeclaration(Body):
    type: str = "direct"
    durable: bool = False
    auto_delete: bool = False
    internal: bool = False
    arguments: Table = None


def exchange_name(in_path: str) -> str:
    return "" if in_path == DEFAULT else in_path


@route("GET /api/exchanges", "GET /api/exchanges/{vhost}")
async def list_exchanges(call: Call, query: Filter, vhost: str | None = None) -> Listed:
    def named(client: Client) -> list[tuple[str, Exchange]]:
        return [(each.name, each) for each in client.namespace.exchanges.visible(client)]

    return await in_vhosts(call, query, vhost, named, _view)


@route("GET /api/exchanges/{vhost}/{exchange}")
async def get_exchange(call: Call, vhost: str, exchange: str, query: Columns) -> Row:
    client = call.vhost(vhost)
    found = client.namespace.exchanges.open(client, exchange_name(exchange))
    return selected(_view(client, found), query)


@route("PUT /api/exchanges/{vhost}/{exchange}", audited=True)
async def put_exchange(call: Call, vhost: str, exchange: str, body: ExchangeDeclaration) -> Reply:
    client, name, arguments = call.vhost(vhost), exchange_name(exchange), dict(body.arguments or ())
    flags = {"durable": body.durable, "auto_delete": body.auto_delete, "internal": body.internal}
    return made(call.amqp.declare_exchange(client, name, body.type, flags, arguments))


@route("DELETE /api/exchanges/{vhost}/{exchange}", audited=True)
async def delete_exchange(call: Call, vhost: str, exchange: str, query: Conditions) -> None:
    client = call.vhost(vhost)
    client.namespace.exchanges.delete(client, exchange_name(exchange), query.if_unused)


def _view(client: Client, exchange: Exchange) -> Row:
    definition, policy = exchange.definition, client.namespace.policies.applied(exchange).policy
    row = {
        "name": exchange.name,
        "vhost": client.namespace.name,
        "type": DELAYED if definition.delayed else definition.type,
        "durable": definition.durable,
        "auto_delete": definition.auto_delete,
        "internal": definition.internal,
        "arguments": exchange_arguments(definition),
    }
    return row if policy is None else {**row, "policy": policy}
