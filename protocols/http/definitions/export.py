"""Exports the durable definitions of every namespace."""

from broker.access import Account
from broker.arguments import DELAYED, QUEUE_TYPE, STREAM, exchange_arguments, queue_arguments
from broker.messages import HTTP
from broker.node import Namespace
from broker.queues import Queue
from broker.routing import BUILT_IN, EXCHANGE, QUEUE, Binding, Exchange
from broker.shared_groups import SharedGroup
from broker.topics import Topic
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import GroupFields, QuotaFields, TopicFields, shared_fields
from protocols.http.definitions.arguments import binding_arguments
from protocols.http.definitions.document import (
    BindingRecord,
    Definitions,
    ExchangeRecord,
    GroupRecord,
    QueueRecord,
    TopicRecord,
    UserRecord,
    VhostRecord,
)


async def export(call: Call, namespaces: list[str]) -> Definitions:
    out = Definitions(users=[_user(each) for _, each in sorted(call.node.users.accounts.items())])
    for name in namespaces:
        namespace = call.enter(name).namespace
        quotas = QuotaFields(**shared_fields(namespace.shard.quotas.limits, QuotaFields))
        out.vhosts.append(VhostRecord(name, quotas))
        await _contents(call, out, namespace)
    return out


async def _contents(call: Call, out: Definitions, namespace: Namespace) -> None:
    """What exists is noted in one turn, so the ends of every binding and group are listed."""
    exchanges = [each for _, each in sorted(namespace.exchanges.by_name.items()) if each.durable]
    queues = [each for _, each in sorted(namespace.queues.by_name.items()) if each.durable]
    streams = sorted(namespace.streams.by_name)
    bindings = [(exchange, list(exchange.outgoing.values())) for exchange in exchanges]
    topics, groups = sorted(namespace.topics.by_name.items()), list(namespace.shared_groups)

    out.queues += await call.each(map(_queue, queues))
    out.queues += await call.each(_stream(namespace, name) for name in streams)
    out.exchanges += await call.each(
        _exchange(each) for each in exchanges if each.name not in BUILT_IN
    )
    out.bindings += await call.each(
        _binding(exchange, each)
        for exchange, its in bindings
        for each in its
        if each.target.durable
    )
    out.topics += await call.each(_topic(topic) for _, topic in topics)
    out.groups += await call.each(map(_group, groups))


def _user(account: Account) -> UserRecord:
    tags = ["administrator"] if account.definition.admin else []
    return UserRecord(
        account.name, **shared_fields(account.definition, UserRecord) | {"tags": tags}
    )


def _queue(queue: Queue) -> QueueRecord:
    definition = queue.definition
    record = QueueRecord(name=queue.name, vhost=queue.shard.name, type=definition.type)
    record.auto_delete = definition.auto_delete
    record.arguments = queue_arguments(definition.type, definition.policy)
    return record


def _stream(namespace: Namespace, name: str) -> QueueRecord:
    return QueueRecord(name=name, vhost=namespace.name, type=STREAM, arguments={QUEUE_TYPE: STREAM})


def _exchange(exchange: Exchange) -> ExchangeRecord:
    definition = exchange.definition
    return ExchangeRecord(
        name=exchange.name,
        vhost=exchange.shard.name,
        type=DELAYED if definition.delayed else definition.type,
        auto_delete=definition.auto_delete,
        internal=definition.internal,
        arguments=exchange_arguments(definition),
    )


def _binding(exchange: Exchange, binding: Binding) -> BindingRecord:
    return BindingRecord(
        source=exchange.name,
        vhost=exchange.shard.name,
        destination=binding.target.name,
        destination_type=EXCHANGE if binding.target.kind == EXCHANGE else QUEUE,
        routing_key=binding.key,
        protocol="http" if binding.protocol == HTTP else "amqp",
        arguments=binding_arguments(binding),
    )


def _topic(topic: Topic) -> TopicRecord:
    settings = TopicFields(partitions=len(topic.partitions), config={**topic.config.overrides})
    return TopicRecord(name=topic.name, vhost=topic.shard.name, settings=settings)


def _group(group: SharedGroup) -> GroupRecord:
    topic, fields = group.topic, GroupFields(**declarations.group_fields(group.definition))
    return GroupRecord(name=group.name, vhost=topic.shard.name, topic=topic.name, settings=fields)
