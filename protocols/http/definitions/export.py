"""Writes down the durable definitions of every namespace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.queues.arguments import QUEUE_TYPE
from broker.routing.destination import EXCHANGE, QUEUE
from broker.routing.exchanges import BUILT_IN
from broker.routing.mesh import HTTP
from protocols.http.declarations import (
    GroupFields,
    QuotaFields,
    TopicFields,
    group_fields,
    shared_fields,
)
from protocols.http.definitions.arguments import (
    DELAYED,
    arguments_of,
    binding_arguments,
    exchange_arguments,
)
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

if TYPE_CHECKING:
    from broker.access.users import Account
    from broker.namespace import Namespace
    from protocols.http.call import Call


def export(call: Call, namespaces: list[str]) -> Definitions:
    out = Definitions(users=[_user(each) for _, each in sorted(call.node.users.accounts.items())])
    for name in namespaces:
        space = call.enter(name).space
        quotas = QuotaFields(**shared_fields(space.quotas.limits, QuotaFields))
        out.vhosts.append(VhostRecord(name, quotas))
        _queues(out, space)
        _exchanges(out, space)
        _topics(out, space)
    return out


def _user(account: Account) -> UserRecord:
    tags = ["administrator"] if account.definition.admin else []
    return UserRecord(account.name, tags, **shared_fields(account.definition, UserRecord))


def _queues(out: Definitions, space: Namespace) -> None:
    for name, queue in sorted(space.queues.by_name.items()):
        if queue.durable:
            definition = queue.definition
            record = QueueRecord(name=name, vhost=space.name, type=definition.type)
            record.auto_delete, record.arguments = definition.auto_delete, arguments_of(definition)
            out.queues.append(record)
    out.queues += [
        QueueRecord(name=name, vhost=space.name, type="stream", arguments={QUEUE_TYPE: "stream"})
        for name in sorted(space.streams.arguments)
    ]


def _exchanges(out: Definitions, space: Namespace) -> None:
    for name, exchange in sorted(space.exchanges.by_name.items()):
        definition = exchange.definition
        if exchange.durable and name not in BUILT_IN:
            record = ExchangeRecord(
                name=name,
                vhost=space.name,
                type=DELAYED if definition.delayed else definition.type,
                auto_delete=definition.auto_delete,
                internal=definition.internal,
                arguments=exchange_arguments(definition),
            )
            out.exchanges.append(record)
        out.bindings += [
            BindingRecord(
                source=name,
                vhost=space.name,
                destination=binding.target.name,
                destination_type=EXCHANGE if binding.target.kind == EXCHANGE else QUEUE,
                routing_key=binding.key,
                protocol="http" if binding.protocol == HTTP else "amqp",
                arguments=binding_arguments(binding),
            )
            for binding in exchange.outgoing.values()
            if exchange.durable and binding.target.durable
        ]


def _topics(out: Definitions, space: Namespace) -> None:
    for name, topic in sorted(space.topics.by_name.items()):
        settings = TopicFields(partitions=len(topic.partitions), config={**topic.config.overrides})
        out.topics.append(TopicRecord(name=name, vhost=space.name, settings=settings))
    for group in space.shared_groups:
        fields = GroupFields(**group_fields(group.definition))
        out.groups.append(
            GroupRecord(name=group.name, vhost=space.name, topic=group.topic.name, settings=fields)
        )
