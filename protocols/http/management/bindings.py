"""Bindings, with the one that every queue has from the default exchange."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, Final, NamedTuple
from urllib.parse import quote, unquote_plus

from msgspec import msgpack

from broker.errors import NotFound, missing
from broker.node import Client
from broker.routing import BUILT_IN, EXCHANGE, QUEUE, Binding, Destination
from protocols.http.definitions.arguments import binding_arguments
from protocols.http.management import figures
from protocols.http.management.call import Call
from protocols.http.management.errors import not_served
from protocols.http.management.exchanges import exchange_name
from protocols.http.management.listing import Filter, Listed, in_vhosts
from protocols.http.management.properties_key import properties_key, respelled
from protocols.http.management.routes import Body, ManagementRoutes, Reply, Row, Table

route = ManagementRoutes()

_BETWEEN: Final = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}"
_KINDS: Final = {"q": QUEUE, "e": EXCHANGE}


class BindingDeclaration(Body):
    routing_key: str | None = None
    arguments: Table = None


class DefaultBinding(NamedTuple):
    queue: str


AnyBinding = Binding | DefaultBinding


@route("GET /api/bindings", "GET /api/bindings/{vhost}")
async def list_bindings(call: Call, query: Filter, vhost: str | None = None) -> Listed:
    def every(client: Client) -> list[tuple[str, AnyBinding]]:
        queues = [DefaultBinding(name) for name, _ in figures.visible_queues(client)]
        declared = client.visible_bindings(client.namespace.exchanges.visible(client))
        return _ordered([*queues, *declared])

    return await in_vhosts(call, query, vhost, every, _view)


@route("GET /api/queues/{vhost}/{queue}/bindings")
async def list_queue_bindings(call: Call, vhost: str, queue: str, query: Filter) -> Listed:
    return await in_vhosts(call, query, vhost, lambda c: _ordered(_into(c, QUEUE, queue)), _view)


@route("GET /api/exchanges/{vhost}/{exchange}/bindings/destination")
async def list_bindings_into(call: Call, vhost: str, exchange: str, query: Filter) -> Listed:
    name = exchange_name(exchange)
    return await in_vhosts(call, query, vhost, lambda c: _ordered(_into(c, EXCHANGE, name)), _view)


@route("GET /api/exchanges/{vhost}/{exchange}/bindings/source")
async def list_bindings_from(call: Call, vhost: str, exchange: str, query: Filter) -> Listed:
    def outgoing(client: Client) -> list[tuple[str, AnyBinding]]:
        try:
            source = client.namespace.exchanges.open(client, exchange_name(exchange))
        except NotFound:
            return []
        if source.name:
            return _ordered(client.visible_bindings([source]))
        return _ordered(DefaultBinding(name) for name, _ in figures.visible_queues(client))

    return await in_vhosts(call, query, vhost, outgoing, _view)


@route(f"GET {_BETWEEN}")
async def list_bindings_between(call: Call, vhost: str, query: Filter, **ends: str) -> Listed:
    return await in_vhosts(call, query, vhost, lambda c: _ordered(_between(c, **ends)), _view)


@route(f"POST {_BETWEEN}", audited=True)
async def bind(
    call: Call, vhost: str, source: str, kind: str, destination: str, body: BindingDeclaration
) -> Reply:
    client = call.over_amqp(vhost)
    key, arguments = body.routing_key or "", dict(body.arguments or ())
    call.amqp.check_binding(key, arguments)
    exchanges, source = client.namespace.exchanges, exchange_name(source)
    exchanges.get(source)  # of two that are missing, RabbitMQ names the exchange
    exchanges.bind(client, source, _target(client, _kind(kind), destination), key, arguments)
    place = (quote(each, safe="") for each in (destination, properties_key(key, arguments)))
    return Reply(HTTPStatus.CREATED, headers={"Location": "/".join(place)})


@route(f"GET {_BETWEEN}/{{key}}")
async def get_binding(call: Call, vhost: str, key: str, **ends: str) -> Row:
    client = call.vhost(vhost)
    return _view(client, await _one(call, client, key, ends))


@route(f"DELETE {_BETWEEN}/{{key}}", audited=True)
async def unbind(call: Call, vhost: str, key: str, **ends: str) -> None:
    client = call.vhost(vhost)
    binding = await _one(call, client, key, ends)
    if isinstance(binding, DefaultBinding):
        raise client.denied("the default exchange's bindings cannot be deleted", EXCHANGE, "")
    arguments = msgpack.decode(binding.arguments) if binding.arguments else None
    source = exchange_name(ends["source"])
    client.namespace.exchanges.unbind(client, source, binding.target, binding.key, arguments)


async def _one(call: Call, client: Client, key: str, ends: dict[str, str]) -> AnyBinding:
    wanted = respelled(key)
    routing_key = unquote_plus(wanted.partition("~")[0])
    for binding in _between(client, **ends):
        if _ends(binding)[2] == routing_key and _view(client, binding)["properties_key"] == wanted:
            return binding
        await call.pace()
    raise missing("binding", key)


def _kind(in_path: str) -> str:
    if in_path not in _KINDS:
        raise not_served(f"bindings to {in_path!r:.40}; a destination is q or e")
    return _KINDS[in_path]


def _target(client: Client, kind: str, name: str) -> Destination:
    if kind == EXCHANGE:
        return client.namespace.exchanges.open(client, exchange_name(name))
    return client.queue_or_stream(name, None)


def _into(client: Client, kind: str, name: str) -> list[AnyBinding]:
    """As on RabbitMQ, what does not exist has no bindings, and is no error."""
    try:
        target = _target(client, kind, name)
    except NotFound:
        return []
    sources = {each.exchange.name for each in target.bindings if each.exchange is not None}
    seen = {each for each in sources if each in BUILT_IN or client.sees(EXCHANGE, each)}
    declared = [each for each in target.bindings if each.exchange and each.exchange.name in seen]
    return [DefaultBinding(name), *declared] if kind == QUEUE else [*declared]


def _between(client: Client, source: str, kind: str, destination: str) -> list[AnyBinding]:
    name = exchange_name(source)
    return [each for each in _into(client, _kind(kind), destination) if _ends(each)[0] == name]


def _ends(binding: AnyBinding) -> tuple[str, str, str]:
    """The source, the destination and the routing key."""
    if isinstance(binding, DefaultBinding):
        return "", binding.queue, binding.queue
    return binding.exchange.name if binding.exchange else "", binding.target.name, binding.key


def _ordered(bindings: Iterable[AnyBinding]) -> list[tuple[str, AnyBinding]]:
    return [("", each) for each in sorted(bindings, key=_ends)]


def _view(client: Client, binding: AnyBinding) -> Row:
    source, destination, key = _ends(binding)
    arguments: dict[str, Any] = binding_arguments(binding) if isinstance(binding, Binding) else {}
    to_exchange = isinstance(binding, Binding) and binding.target.kind == EXCHANGE
    return {
        "source": source,
        "vhost": client.namespace.name,
        "destination": destination,
        "destination_type": EXCHANGE if to_exchange else QUEUE,
        "routing_key": key,
        "arguments": arguments,
        "properties_key": properties_key(key, arguments),
    }
