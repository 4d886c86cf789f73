"""The exchanges and bindings that REST and the config file declare."""

from typing import Annotated, Final, Literal

from msgspec import Meta, field, msgpack

from broker.access import Right
from broker.errors import Conflict
from broker.messages import MESH
from broker.node import Client
from broker.routing import EXCHANGE, Binding, Destination, Exchange, ExchangeDefinition
from protocols.http.declarations import ExchangeFields, Fields, Text, merged
from protocols.http.problems import about, invalid

MOST_KEY_BYTES: Final = 255  # what AMQP can carry
Argument = str | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | bool | None


class BindingFields(Fields, kw_only=True):
    """A binding to the queue, stream or exchange `name`. `pattern` is its binding key."""

    name: Text
    kind: Literal["queue", "exchange"] = "queue"
    pattern: str = ""
    arguments: dict[str, Argument] = field(default_factory=dict)


def declare_exchange(client: Client, name: str, fields: ExchangeFields) -> Exchange:
    exchanges = client.namespace.exchanges
    if name not in exchanges.by_name:
        definition = _checked(merged(ExchangeDefinition("direct"), fields))
        return exchanges.create(client, name, definition)
    client.require(Right.MANAGE, EXCHANGE, name)
    found = exchanges.get(name)
    if merged(found.definition, fields) != found.definition:
        text = f"exchange {name!r} exists with other settings, and cannot be changed"
        raise Conflict(text, EXCHANGE, name)
    return found


def declare_binding(client: Client, exchange: str, fields: BindingFields) -> Binding:
    exchanges, key = client.namespace.exchanges, fields.pattern
    source, target = exchanges.open(client, exchange), _destination(client, fields)
    size = len(key.encode())
    if size > MOST_KEY_BYTES and exchange != MESH:
        raise invalid("pattern", f"pattern has {size} bytes; the most is {MOST_KEY_BYTES}")
    with about("pattern"):
        source.pattern(key)
    with about("arguments" if source.definition.type == "headers" else "pattern"):
        exchanges.bind(client, exchange, target, key, fields.arguments)
    packed = msgpack.encode(fields.arguments, order="sorted") if fields.arguments else b""
    return source.outgoing[target, key, packed]


def _checked(definition: ExchangeDefinition) -> ExchangeDefinition:
    given = [name for name in ("hash_header", "hash_property") if getattr(definition, name)]
    if given and definition.type != "x-consistent-hash":
        raise invalid(given[0], f"{given[0]} goes only with the type x-consistent-hash")
    if len(given) > 1:
        raise invalid(given[1], "give hash_header or hash_property, not both")
    return definition


def _destination(client: Client, binding: BindingFields) -> Destination:
    namespace = client.namespace
    if binding.kind == EXCHANGE:
        return namespace.exchanges.open(client, binding.name)
    if binding.name in namespace.streams:
        return namespace.topics.open(client, binding.name, None)
    return namespace.queues.get(client, binding.name, None)
