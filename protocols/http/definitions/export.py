"""Exports the durable definitions of every namespace, in a form that RabbitMQ imports too."""

from collections.abc import Container
from typing import Any, Final

from msgspec import convert
from msgspec.structs import asdict, replace

from broker.access import Account
from broker.arguments import CLASSIC, DELAYED, STREAM, exchange_arguments
from broker.messages import HTTP, MESH
from broker.node import Namespace, StoredNamespace
from broker.policies import POLICY_KEYS, PolicyDefinition
from broker.queues import Queue
from broker.routing import BUILT_IN, EXCHANGE, QUEUE, Binding, Exchange
from broker.shared_groups import SharedGroup
from broker.topics import Topic
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import GroupFields, QuotaFields, TopicFields, shared_fields
from protocols.http.definitions.arguments import binding_arguments, has_null, rabbitmq_takes
from protocols.http.definitions.document import (
    AclRecord,
    BindingRecord,
    ClientQuotaRecord,
    Definitions,
    ExchangeRecord,
    GroupRecord,
    ParameterRecord,
    PermissionRecord,
    PolicyRecord,
    QueueRecord,
    RoleRecord,
    TopicPermissionRecord,
    TopicRecord,
    UserRecord,
    VhostRecord,
)
from protocols.http.definitions.importer import LIMIT_FIELDS, VHOST_LIMITS

# The starts of the policy keys that RabbitMQ 4 has dropped, or takes only with a plugin.
_REFUSED_KEYS: Final = ("ha-", "federation-")


async def export(call: Call, namespaces: list[str]) -> Definitions:
    users, out = call.node.users, Definitions()
    exported = set(namespaces)
    for _, account in sorted(users.accounts.items()):
        _add_user(out, account, exported)
        await call.pace()
    out.roles = [RoleRecord(*each) for each in sorted(users.roles.by_name.items())]
    quotas = await call.each(
        convert(entity._asdict() | values, ClientQuotaRecord)
        for entity, values in list(call.node.client_quotas.stored.items())
    )
    out.client_quotas = sorted(quotas, key=lambda each: each.name)
    for name in namespaces:
        namespace = call.enter(name).namespace
        _add_vhost(out, call.node.known[name])
        await export_contents(call, out, namespace)
    return out


async def export_contents(call: Call, out: Definitions, namespace: Namespace) -> None:
    """What exists is noted in one turn, so the ends of every binding and group are listed."""
    exchanges = [each for _, each in sorted(namespace.exchanges.by_name.items()) if each.durable]
    queues = [each for _, each in sorted(namespace.queues.by_name.items()) if each.durable]
    streams = [_stream(namespace, name) for name in sorted(namespace.streams.by_name)]
    declared = {name for name, each in namespace.streams.by_name.items() if not each.attached}
    bindings = [(exchange, list(exchange.outgoing.values())) for exchange in exchanges]
    topics, groups = sorted(namespace.topics.by_name.items()), list(namespace.shared_groups)
    acls = sorted(namespace.node.users.acls.of(namespace.name).items())

    for policy in namespace.policies.defined(False) + namespace.policies.defined(True):
        _add_policy(out, namespace.name, policy)
        await call.pace()
    out.queues += await call.each(map(_queue, queues)) + streams
    out.exchanges += await call.each(
        _exchange(each) for each in exchanges if each.name not in BUILT_IN
    )
    for record in await call.each(
        _binding(exchange, each)
        for exchange, its in bindings
        for each in its
        if each.target.durable
    ):
        only_here = MESH in (record.source, record.destination) or has_null(record.arguments)
        (out.subscriptions if only_here else out.bindings).append(record)
    out.topics += await call.each(_topic(topic, name in declared) for name, topic in topics)
    out.groups += await call.each(map(_group, groups))
    out.acls += await call.each(AclRecord(namespace.name, acl) for _, acl in acls)


def _add_vhost(out: Definitions, stored: StoredNamespace) -> None:
    quotas = QuotaFields(**shared_fields(stored.limits, QuotaFields))
    metadata = {
        "default_queue_type": stored.default_queue_type,
        "description": stored.description,
        "tags": stored.tags,
    }
    out.vhosts.append(VhostRecord(stored.name, quotas, {}, metadata))
    limits = {key: getattr(stored.limits, field) for key, field in LIMIT_FIELDS.items()}
    if given := {key: limit for key, limit in limits.items() if limit is not None}:
        out.parameters.append(
            ParameterRecord(name="limits", vhost=stored.name, component=VHOST_LIMITS, value=given)
        )


def _add_user(out: Definitions, account: Account, exported: Container[str]) -> None:
    """RabbitMQ's expressions go in their own sections, and the rest in the user's record."""
    name, definition = account.name, account.definition
    for vhost, rights in definition.by_namespace().items():
        if vhost in exported:
            if rights.permissions is not None:
                out.permissions.append(PermissionRecord(name, vhost, **asdict(rights.permissions)))
            out.topic_permissions += [
                TopicPermissionRecord(name, vhost, **asdict(each))
                for each in rights.topic_permissions
            ]
    record = UserRecord(name=name, **shared_fields(definition, UserRecord))
    record.tags = list(definition.all_tags())
    record.namespaces = {
        vhost: replace(rights, permissions=None, topic_permissions=())
        for vhost, rights in definition.namespaces.items()
    }
    record.limits = definition.limits()
    if account.imported is not None and (hashed := account.imported.for_rabbitmq()):
        record.password_hash, record.hashing_algorithm = hashed
    out.users.append(record)


def _add_policy(out: Definitions, vhost: str, policy: PolicyDefinition) -> None:
    """RabbitMQ gets the keys that it takes. If there are others, the whole policy is given too."""
    record = PolicyRecord(vhost=vhost, **shared_fields(policy, PolicyRecord))
    taken = {
        key: value
        for key, value in policy.definition.items()
        if not POLICY_KEYS[key].own and not key.startswith(_REFUSED_KEYS)
    }
    if taken != policy.definition:
        out.triwire_policies.append(record)
        record = replace(record, definition=taken)
        if policy.reach() - {EXCHANGE} == {CLASSIC} and "alternate-exchange" not in taken:
            record.apply_to = "classic_queues"  # as a key that is now gone had it
    if taken and policy.operator:
        value = {"pattern": record.pattern, "priority": record.priority, "definition": taken}
        value["apply-to"] = record.apply_to
        out.parameters.append(
            ParameterRecord(name=policy.name, vhost=vhost, component="operator_policy", value=value)
        )
    elif taken:
        out.policies.append(record)


def _queue(queue: Queue) -> QueueRecord:
    definition = queue.definition
    record = QueueRecord(name=queue.name, vhost=queue.shard.name, type=definition.type)
    record.auto_delete, record.exact = definition.auto_delete, bool(definition.arguments)
    return _with_arguments(record, definition.type, definition.declared_arguments())


def _stream(namespace: Namespace, name: str) -> QueueRecord:
    record = QueueRecord(name=name, vhost=namespace.name, type=STREAM)
    record.exact = bool(namespace.streams.by_name[name].arguments)
    return _with_arguments(record, STREAM, namespace.streams.declared_arguments(name))


def _with_arguments(record: QueueRecord, kind: str, arguments: dict[str, Any]) -> QueueRecord:
    for name, value in arguments.items():
        taken = rabbitmq_takes(kind, name, value)
        (record.arguments if taken else record.triwire_arguments)[name] = value
    return record


def _exchange(exchange: Exchange) -> ExchangeRecord:
    definition = exchange.definition
    arguments = exchange_arguments(definition)  # one with a null has no effect
    return ExchangeRecord(
        name=exchange.name,
        vhost=exchange.shard.name,
        type=DELAYED if definition.delayed else definition.type,
        auto_delete=definition.auto_delete,
        internal=definition.internal,
        arguments={name: value for name, value in arguments.items() if not has_null(value)},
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


def _topic(topic: Topic, stream: bool) -> TopicRecord:
    settings = TopicFields(partitions=len(topic.partitions), config={**topic.config.overrides})
    return TopicRecord(name=topic.name, vhost=topic.shard.name, settings=settings, stream=stream)


def _group(group: SharedGroup) -> GroupRecord:
    topic, fields = group.topic, GroupFields(**declarations.group_fields(group.definition))
    return GroupRecord(name=group.name, vhost=topic.shard.name, topic=topic.name, settings=fields)
