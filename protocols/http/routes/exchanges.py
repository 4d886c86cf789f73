"""Exchanges and their bindings."""

from functools import partial
from hashlib import blake2b
from typing import Annotated, Any

from msgspec import Meta, Struct, msgpack

from broker.errors import missing
from broker.node import Client
from broker.queues import kind_of
from broker.routing import Binding, Exchange
from protocols.http.call import Call
from protocols.http.declarations import ExchangeFields
from protocols.http.definitions.arguments import binding_arguments
from protocols.http.exchange_declarations import BindingFields, declare_binding, declare_exchange
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Exchanges")


class ExchangeView(Struct):
    """`backlog` counts the messages that a `delayed` exchange holds."""

    name: str
    type: str
    durable: bool
    auto_delete: bool
    internal: bool
    delayed: bool
    alternate: str | None
    bindings: int
    policy: str | None
    hash_header: str | None
    hash_property: str | None
    backlog: int


class BindingView(Struct):
    """A route to a destination. `exchange` is null for a topic's or a session's subscription.

    The `kind` of destination is queue, topic, exchange, or session for MQTT's own queues.
    """

    exchange: str | None
    pattern: str
    arguments: dict[str, Any]
    kind: str
    name: str
    protocol: str
    id: str


class BindingListing(Listing, kw_only=True):
    exchange: Annotated[str, Meta(description="Only those from this exchange.")] = ""
    destination: Annotated[str, Meta(description="Only those that lead to this name.")] = ""


def binding_view(binding: Binding) -> BindingView:
    return BindingView(
        None if binding.exchange is None else binding.exchange.name,
        binding.key,
        binding_arguments(binding),
        kind_of(binding.target),
        binding.target.name,
        binding.protocol,
        _id(binding),
    )


def _id(binding: Binding) -> str:
    """Name a binding among its exchange's, by what makes it the same as another."""
    identity = (binding.target.kind, binding.target.name, binding.key, binding.arguments)
    return blake2b(repr(identity).encode(), digest_size=12).hexdigest()


def _view(client: Client, exchange: Exchange) -> ExchangeView:
    definition = exchange.definition
    return ExchangeView(
        exchange.name,
        definition.type,
        definition.durable,
        definition.auto_delete,
        definition.internal,
        definition.delayed,
        exchange.alternate,
        len(client.visible_bindings([exchange])),
        client.namespace.policies.applied(exchange).policy,
        definition.hash_header,
        definition.hash_property,
        0 if exchange.delays is None else exchange.delays.count,
    )


@route("GET /v1/exchanges")
async def list_exchanges(call: Call, query: Listing) -> Page[ExchangeView]:
    """List exchanges. The default one has the empty name."""
    exchanges = call.client.namespace.exchanges.visible(call.client)
    return await page(call, exchanges, query, lambda each: each.name, partial(_view, call.client))


@route("GET /v1/exchanges/{exchange}")
async def get_exchange(call: Call, exchange: str) -> ExchangeView:
    """Show an exchange."""
    return _view(call.client, call.client.namespace.exchanges.open(call.client, exchange))


@route("PUT /v1/exchanges/{exchange}", audited=True)
async def put_exchange(call: Call, exchange: str, body: ExchangeFields) -> ExchangeView:
    """Make an exchange. If it exists, the fields given must be as they are."""
    return _view(call.client, declare_exchange(call.client, exchange, body))


@route("DELETE /v1/exchanges/{exchange}", audited=True)
async def delete_exchange(call: Call, exchange: str) -> None:
    """Delete an exchange, its bindings, and any messages that it is delaying."""
    call.client.namespace.exchanges.delete(call.client, exchange)


@route("GET /v1/bindings")
async def list_bindings(call: Call, query: BindingListing) -> Page[BindingView]:
    """List the bindings of exchanges. `search` looks in the exchange, pattern and destination."""
    exchanges = call.client.namespace.exchanges.visible(call.client)
    asked = [each for each in exchanges if query.exchange in ("", each.name)]
    bindings = call.client.visible_bindings(asked)
    return await page(
        call,
        (each for each in bindings if query.destination in ("", each.target.name)),
        query,
        lambda each: f"{each.exchange and each.exchange.name} {each.key} {each.target.name}",
        binding_view,
    )


@route("POST /v1/exchanges/{exchange}/bindings", audited=True)
async def add_binding(call: Call, exchange: str, body: BindingFields) -> BindingView:
    """Bind a queue, a stream or another exchange to an exchange. Binding twice changes nothing."""
    return binding_view(declare_binding(call.client, exchange, body))


@route("DELETE /v1/exchanges/{exchange}/bindings/{id}", audited=True)
async def delete_binding(call: Call, exchange: str, id: str) -> None:
    """Remove a binding. An `auto_delete` exchange goes with its last one."""
    client, exchanges = call.client, call.client.namespace.exchanges
    for binding in client.visible_bindings([exchanges.open(client, exchange)]):
        if _id(binding) == id:
            arguments = msgpack.decode(binding.arguments) if binding.arguments else None
            return exchanges.unbind(client, exchange, binding.target, binding.key, arguments)
        await call.pace()
    raise missing("binding", id)
