"""Declaring and deleting exchanges, and binding queues and exchanges to them."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from broker.access import Right
from broker.arguments import DELAYED, DELAYED_TYPE, read_exchange
from broker.errors import NotFound
from broker.node import Client
from broker.routing import BUILT_IN, EXCHANGE, RESERVED_PREFIX, TYPES, ExchangeDefinition
from protocols.amqp import queues
from protocols.amqp.arguments import Arguments
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.tables import Table
from protocols.amqp.errors import access_refused, precondition, resource
from protocols.amqp.translation import plain_table

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel


def declare(channel: Channel, method: m.ExchangeDeclare) -> None:
    declare_exchange(channel.client, method)
    channel.answer_when_durable(m.ExchangeDeclareOk)


def declare_exchange(client: Client, method: m.ExchangeDeclare) -> None:
    exchanges, name = client.namespace.exchanges, _named(client, method.exchange)
    if name not in BUILT_IN or client.permissions.only_expressions:
        client.require(Right.FIND if method.passive else Right.DECLARE, EXCHANGE, name)
    if method.passive:
        exchanges.get(name)
    else:
        arguments = Arguments(method.arguments, resource(client, EXCHANGE, name))
        definition = _definition(method, arguments)
        if name in exchanges.by_name:
            current = exchanges.get(name).definition
            arguments.require_same(_as_declared(definition), _as_declared(current))
        else:
            queues.check_unreserved(client, EXCHANGE, name)
            exchanges.create(client, name, definition)


def delete(channel: Channel, method: m.ExchangeDelete) -> None:
    name = _named(channel.client, method.exchange)
    if name.startswith(RESERVED_PREFIX):
        text = f"deletion of system {resource(channel.client, EXCHANGE, name)} not allowed"
        raise access_refused(channel.client, text, EXCHANGE, name)
    with suppress(NotFound):
        channel.namespace.exchanges.delete(channel.client, name, method.if_unused)
    channel.answer_when_durable(m.ExchangeDeleteOk)


def bind_queue(channel: Channel, method: m.QueueBind) -> None:
    source, name, key = _queue_binding(channel, method)
    channel.namespace.exchanges.get(source)  # of two that are missing, RabbitMQ names the exchange
    target = queues.find(channel, name, None)
    channel.namespace.exchanges.bind(
        channel.client, source, target, key, plain_table(method.arguments)
    )
    channel.answer_when_durable(m.QueueBindOk)


def unbind_queue(channel: Channel, method: m.QueueUnbind) -> None:
    source, name, key = _queue_binding(channel, method)
    with suppress(NotFound):
        target, arguments = queues.find(channel, name, None), plain_table(method.arguments)
        channel.namespace.exchanges.unbind(channel.client, source, target, key, arguments)
    channel.answer_when_durable(m.QueueUnbindOk)


def bind_exchange(channel: Channel, method: m.ExchangeBind) -> None:
    exchanges = channel.namespace.exchanges
    source, destination = _ends(channel.client, method)
    exchanges.get(source)
    target, arguments = exchanges.get(destination), plain_table(method.arguments)
    exchanges.bind(channel.client, source, target, method.routing_key, arguments)
    channel.answer_when_durable(m.ExchangeBindOk)


def unbind_exchange(channel: Channel, method: m.ExchangeUnbind) -> None:
    exchanges = channel.namespace.exchanges
    source, destination = _ends(channel.client, method)
    with suppress(NotFound):
        target, arguments = exchanges.get(destination), plain_table(method.arguments)
        exchanges.unbind(channel.client, source, target, method.routing_key, arguments)
    channel.answer_when_durable(m.ExchangeUnbindOk)


def _named(client: Client, name: str) -> str:
    name = queues.cleaned(name)
    if not name:
        raise access_refused(
            client, "operation not permitted on the default exchange", EXCHANGE, ""
        )
    return name


def _ends(client: Client, method: m.ExchangeBind | m.ExchangeUnbind) -> tuple[str, str]:
    return _named(client, method.source), _named(client, method.destination)


def _queue_binding(channel: Channel, method: m.QueueBind | m.QueueUnbind) -> tuple[str, str, str]:
    """The exchange, the queue and the key. With no queue and no key, both are the last queue."""
    name = queues.name_of(channel, method.queue)
    key = method.routing_key if method.queue or method.routing_key else name
    return _named(channel.client, method.exchange), name, key


def _definition(method: m.ExchangeDeclare, arguments: Arguments) -> ExchangeDefinition:
    if method.type == DELAYED:
        if arguments.text(DELAYED_TYPE) not in TYPES:
            text = f"Invalid argument, '{DELAYED_TYPE}' must be an existing exchange type"
            raise precondition(f"{text}: {', '.join(TYPES)}")
    elif method.type not in TYPES:
        text = f"unknown exchange type '{method.type}'; there are {', '.join([*TYPES, DELAYED])}"
        raise precondition(text)
    flags = (method.durable, method.auto_delete, method.internal)
    return read_exchange(arguments, method.type, *flags)


def _as_declared(definition: ExchangeDefinition) -> Table:
    """What a second declaration must repeat. RabbitMQ does not compare what is hashed."""
    return {
        "type": DELAYED if definition.delayed else definition.type,
        "durable": definition.durable,
        "auto_delete": definition.auto_delete,
        "internal": definition.internal,
        "alternate-exchange": definition.alternate,
        DELAYED_TYPE: definition.type,
    }
