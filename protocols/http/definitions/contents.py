"""Imports what lives in namespaces: policies, exchanges, queues, topics, groups and bindings."""

from collections.abc import Callable, Iterable, Iterator
from typing import Final, Protocol, TypeVar

from msgspec.structs import replace

from broker import arguments as rabbitmq
from broker.access import User, declared
from broker.arguments import CLASSIC
from broker.errors import Conflict, Invalid, missing
from broker.messages import HTTP
from broker.node import Client, Namespace
from broker.policies import POLICY_KEYS, PolicyDefinition
from broker.queues import QueueDefinition
from broker.routing import BUILT_IN, EXCHANGE, QUEUE, RESERVED_PREFIX, Destination
from protocols.http.declarations import put_group, put_topic
from protocols.http.definitions.arguments import ImportedArguments
from protocols.http.definitions.document import (
    AclRecord,
    BindingRecord,
    Definitions,
    ExchangeRecord,
    GroupRecord,
    PolicyRecord,
    QueueRecord,
    TopicRecord,
)
from protocols.http.definitions.report import Ignored, Report

# An export may have these although nobody declared them. A binding from one is reported.
_RABBITMQS_OWN: Final = ("amq.rabbitmq.log", "amq.rabbitmq.trace", "amq.rabbitmq.event")


class Placed(Protocol):
    vhost: str | None


P = TypeVar("P", bound=Placed)


class ContentImporter:
    def __init__(
        self, file: Definitions, report: Report, by: User, enter: Callable[[str | None], Namespace]
    ) -> None:
        """`enter` gives the namespace of a record's vhost, or raises."""
        self._file = file
        self._report = report
        self._by = by
        self._enter = enter

    def steps(self, wanted: Callable[[str | None], bool] = lambda _: True) -> Iterator[None]:
        """Import the records of the vhosts that are wanted, each after those that it needs."""

        def of(records: Iterable[P]) -> list[P]:
            return [each for each in records if wanted(each.vhost)]

        file, carry = self._file, self._report.carry
        policies = {(p.vhost, p.operator, p.name): p for p in file.policies + file.triwire_policies}
        # The highest first, or a queue could lose messages to one that is about to be outranked.
        ranked = sorted(of(policies.values()), key=lambda each: (-each.priority, each.name))
        yield from carry("policies", ranked, self._policy)
        exchanges = of(each for each in file.exchanges if each.name not in _RABBITMQS_OWN)
        yield from carry("exchanges", exchanges, self._exchange)
        yield from carry("topics", of(t for t in file.topics if not t.stream), self._topic)
        yield from carry("queues", of(file.queues), self._queue)
        yield from carry("topics", of(t for t in file.topics if t.stream), self._topic)
        yield from carry("groups", of(file.groups), self._group)
        yield from carry("bindings", of(file.bindings + file.subscriptions), self._binding)
        yield from carry("acls", of(file.acls), self._acl)

    def _client(self, vhost: str | None, protocol: str = HTTP) -> Client:
        """What it declares has no owner, and so outlasts the admin who imports it."""
        namespace = self._enter(vhost)
        return namespace.caller(protocol, namespace.node.users.anonymous)

    def _policy(self, record: PolicyRecord) -> list[str]:
        namespace = self._enter(record.vhost)
        known = {key: value for key, value in record.definition.items() if key in POLICY_KEYS}
        unknown = [key for key in record.definition if key not in known]
        if unknown and not known:
            raise Invalid(f"no key of it has a counterpart: {', '.join(unknown)}")
        details = (record.apply_to, record.priority, record.operator)
        policy = PolicyDefinition(record.name, record.pattern, known, *details)
        namespace.policies.put(namespace.caller(HTTP, self._by), policy)
        return [f"the key {key} has no counterpart" for key in unknown + policy.inert_keys()]

    def _exchange(self, record: ExchangeRecord) -> list[str]:
        client, arguments = self._client(record.vhost), ImportedArguments(dict(record.arguments))
        flags = (record.durable, record.auto_delete, record.internal)
        definition = rabbitmq.read_exchange(arguments, record.type, *flags)
        existing = client.namespace.exchanges.by_name.get(record.name)
        if existing is None:
            if record.name.startswith(RESERVED_PREFIX):
                raise Ignored(f"names that start with {RESERVED_PREFIX} are reserved")
            client.namespace.exchanges.create(client, record.name, definition)
        elif record.name not in BUILT_IN and existing.definition != replace(
            definition,
            arguments=existing.definition.arguments,
            other_arguments=existing.definition.other_arguments,
        ):
            raise Conflict("it exists with other settings, and an exchange cannot be changed")
        return arguments.omissions()

    def _queue(self, record: QueueRecord) -> list[str]:
        client, name = self._client(record.vhost), record.name
        queues = client.namespace.queues
        if not name:
            raise Invalid("a queue needs a name")
        arguments = ImportedArguments(record.arguments | record.triwire_arguments)
        # RabbitMQ reads only the argument, but exports none for a queue older than the default.
        usual = queues.type_for(name, record.durable, False, record.auto_delete)
        kind = rabbitmq.read_queue_type(arguments, CLASSIC if record.type == CLASSIC else usual)
        exact = record.exact is not False
        remarks = _rabbitmqs_reading(record, kind) if record.exact is None else []
        if kind == rabbitmq.STREAM:
            config = rabbitmq.read_stream(arguments)
            records = (arguments.record() if exact else b"", arguments.record_others())
            queues.streams.declare(client, name, config, *records)
            same = rabbitmq.recorded(queues.streams.by_name[name].arguments) in (
                {},
                arguments.accepted,
            )
            return remarks + (
                arguments.omissions() if same else ["it exists, and keeps its arguments"]
            )
        definition = QueueDefinition.read(arguments, record.durable, record.auto_delete)
        definition = definition if exact else replace(definition, arguments=b"")
        existing = queues.by_name.get(name)
        if existing is None or existing.placeholder:
            queues.create(client, name, definition)
        else:
            definition = replace(definition, default_type=existing.definition.default_type)
            if definition != existing.definition:
                queues.update(client, existing, definition)
        return remarks + arguments.omissions()

    def _topic(self, record: TopicRecord) -> list[str]:
        put_topic(self._client(record.vhost), record.name, record.settings)
        return []

    def _group(self, record: GroupRecord) -> list[str]:
        put_group(self._client(record.vhost), record.topic, record.name, record.settings)
        return []

    def _binding(self, record: BindingRecord) -> list[str]:
        client, name = self._client(record.vhost, record.protocol), record.destination
        namespace = client.namespace
        target: Destination | None
        if record.destination_type == EXCHANGE:
            target = namespace.exchanges.get(name)
        else:
            target = namespace.queues.by_name.get(name) or namespace.streams.topic(name)
        if target is None and name.startswith(RESERVED_PREFIX):
            raise Ignored("its queue was named by the old broker")
        if target is None:
            raise missing(QUEUE, name)
        if not record.source and record.routing_key == name:  # every queue has this one
            return []
        if not record.source:
            raise Ignored("the default exchange takes no bindings")
        try:
            namespace.exchanges.bind(
                client, record.source, target, record.routing_key, record.arguments
            )
        except OverflowError:
            raise Invalid("a number in its arguments is too large") from None
        return []

    def _acl(self, record: AclRecord) -> list[str]:
        namespace = self._enter(record.vhost)
        namespace.node.users.acls.declare(self._by, namespace.name, [declared(record.acl)])
        return []


def _rabbitmqs_reading(record: QueueRecord, kind: str) -> list[str]:
    """Raise `Ignored` if RabbitMQ would not make the queue, or else say what may surprise."""
    if record.name.startswith(RESERVED_PREFIX):  # its client has gone, so it would only fill
        raise Ignored("it was named by the old broker, for one client")
    if kind != CLASSIC and (record.auto_delete or not record.durable):
        raise Ignored(f"a {kind} queue must be durable, and not auto-delete")
    remarks = []
    if record.type not in (None, kind):
        remarks.append(f"it is {kind}, as on RabbitMQ; only the argument x-queue-type sets a type")
    if kind == CLASSIC and "x-delivery-limit" in record.arguments:
        remarks.append("x-delivery-limit, which RabbitMQ 3 ignores on a classic queue, holds here")
    return remarks
