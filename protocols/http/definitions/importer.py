"""Imports a definitions file one record at a time, and reports whatever it leaves out."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final, TypeVar

from msgspec.structs import replace

from broker import arguments as rabbitmq
from broker.access import UserDefinition
from broker.errors import BrokerError, Conflict, Invalid, missing
from broker.messages import HTTP
from broker.node import BarrierTimeout, Client
from broker.queues import QueueDefinition
from broker.routing import BUILT_IN, EXCHANGE, QUEUE, Destination
from protocols.http.call import Call
from protocols.http.declarations import QuotaFields, put_group, put_namespace, put_topic
from protocols.http.definitions.arguments import ImportedArguments
from protocols.http.definitions.document import (
    BindingRecord,
    Definitions,
    ExchangeRecord,
    GroupRecord,
    Omission,
    PolicyRecord,
    QueueRecord,
    Report,
    TopicRecord,
    UserRecord,
    VhostRecord,
)
from protocols.http.definitions.rights import patterns_for

R = TypeVar("R")

_UNSUPPORTED: Final = {
    "parameters": "there are no shovels, federation links or other runtime parameters",
    "global_parameters": "there are no global parameters",
    "topic_permissions": "give the user read and write patterns instead, which cover subjects",
}
_VHOST_LIMITS: Final = {"max-queues": "max_queues", "max-connections": "max_connections"}
# Parameters that only name the old cluster, or repeat what a vhost's record says.
_REDUNDANT: Final = ("limits", "internal_cluster_id", "cluster_name", "cluster_tags")


class Importer:
    """Each step returns its reasons for leaving parts out, or raises if it left out the whole."""

    def __init__(self, call: Call, definitions: Definitions) -> None:
        self._call = call
        self._file = definitions
        self._imported: Counter[str] = Counter()
        self._skipped: list[Omission] = []
        self._policies: list[tuple[re.Pattern[str], PolicyRecord]] = []

    async def run(self) -> Report:
        file = self._file
        await self._each("vhosts", file.vhosts, self._vhost)
        with suppress(BarrierTimeout):  # what is in a namespace not yet served will be reported
            await self._call.catalogue_durable()
        await self._each("policies", sorted(file.policies, key=lambda p: -p.priority), self._policy)
        await self._each("exchanges", file.exchanges, self._exchange)
        await self._each("topics", file.topics, self._topic)
        await self._each("queues", file.queues, self._queue)
        await self._each("groups", file.groups, self._group)
        await self._each("bindings", file.bindings, self._binding)
        # Admins first, since the first user ends open access.
        for user in sorted(file.users, key=lambda each: not _is_admin(each)):
            try:
                self._note("users", user, await self._user(user), done=True)
            except BrokerError as error:
                self._note("users", user, [str(error)], done=False)
        self._note_unsupported()
        return Report(dict(self._imported), self._skipped)

    async def _each(
        self, section: str, records: Sequence[R], carry: Callable[[R], list[str]]
    ) -> None:
        for record in records:
            try:
                self._note(section, record, carry(record), done=True)
            except BrokerError as error:
                self._note(section, record, [str(error)], done=False)
            await self._call.pace()

    def _note(self, section: str, record: Any, reasons: list[str], done: bool) -> None:
        self._imported[section] += done
        is_binding = isinstance(record, BindingRecord)
        name = f"{record.source} -> {record.destination}" if is_binding else record.name
        vhost = getattr(record, "vhost", None)
        prefix = "imported, but " if done else "not imported: "
        self._skipped += [Omission(section, vhost, name, prefix + reason) for reason in reasons]

    def _note_unsupported(self) -> None:
        for section, reason in _UNSUPPORTED.items():
            for record in getattr(self._file, section):
                name, vhost = str(record.get("name", record.get("user", ""))), record.get("vhost")
                if name not in _REDUNDANT:
                    vhost = vhost if isinstance(vhost, str) else None
                    self._skipped.append(Omission(section, vhost, name, f"not imported: {reason}"))

    def _client(self, vhost: str | None, protocol: str = HTTP) -> Client:
        namespace = self._call.enter(self._call.namespace if vhost is None else vhost).namespace
        return namespace.caller(protocol, self._call.user)

    def _vhost(self, record: VhostRecord) -> list[str]:
        quotas, omissions = record.quotas or QuotaFields(), []
        for name, limit in dict(record.limits).items():
            if name in _VHOST_LIMITS:
                quotas = replace(quotas, **{_VHOST_LIMITS[name]: limit if limit >= 0 else None})
            else:
                omissions.append(f"the limit {name} has no counterpart")
        put_namespace(self._call.node, self._call.user, record.name, quotas)
        if (record.metadata or {}).get("default_queue_type") in ("quorum", "stream"):
            omissions.append("queues declared later are classic unless they say otherwise")
        return omissions

    def _policy(self, record: PolicyRecord) -> list[str]:
        try:
            self._policies.append((re.compile(record.pattern), record))
        except (re.error, OverflowError, RecursionError) as error:
            raise Invalid(f"its pattern cannot be read: {error}") from None
        return ["only as settings of what it matches in this file, not of what is declared later"]

    def _policy_for(self, record: QueueRecord | ExchangeRecord, *kinds: str) -> dict[str, Any]:
        for pattern, policy in self._policies:
            applies = policy.vhost == record.vhost and policy.apply_to in ("all", *kinds)
            if applies and pattern.search(record.name):
                return policy.definition
        return {}

    def _exchange(self, record: ExchangeRecord) -> list[str]:
        client, policy = self._client(record.vhost), self._policy_for(record, "exchanges")
        inherited = {key: value for key, value in policy.items() if key == "alternate-exchange"}
        arguments = ImportedArguments(inherited | record.arguments)
        flags = (record.durable, record.auto_delete, record.internal)
        definition = rabbitmq.read_exchange(arguments, record.type, *flags)
        existing = client.namespace.exchanges.by_name.get(record.name)
        if existing is None:
            client.namespace.exchanges.create(client, record.name, definition)
        elif record.name not in BUILT_IN and (
            replace(existing.definition, arguments=b"") != definition
        ):
            raise Conflict("it exists with other settings, and an exchange cannot be changed")
        return arguments.omissions()

    def _queue(self, record: QueueRecord) -> list[str]:
        client = self._client(record.vhost)
        kind = record.arguments.get(rabbitmq.QUEUE_TYPE) or record.type
        kind = kind if kind and kind != rabbitmq.UNDEFINED else rabbitmq.CLASSIC
        if kind not in (rabbitmq.CLASSIC, rabbitmq.QUORUM, rabbitmq.STREAM) or not record.name:
            raise Invalid("a queue needs a name, and the type classic, quorum or stream")
        policy = self._policy_for(record, "queues", f"{kind}_queues", f"{kind}s")
        inherited = {f"x-{key}": each for key, each in policy.items() if "alternate" not in key}
        arguments = ImportedArguments(inherited | record.arguments | {rabbitmq.QUEUE_TYPE: kind})
        if rabbitmq.read_queue_type(arguments) == rabbitmq.STREAM:
            config = {"retention.ms": "-1"} | rabbitmq.read_stream(arguments)  # as on RabbitMQ
            client.namespace.streams.declare(client, record.name, config, b"")
            return arguments.omissions()
        settings = rabbitmq.read_policy(arguments)
        definition = QueueDefinition(settings, record.durable, record.auto_delete, kind)
        existing = client.namespace.queues.by_name.get(record.name)
        if existing is None:
            client.namespace.queues.create(client, record.name, definition)
        elif replace(existing.definition, arguments=b"") != definition:
            client.namespace.queues.update(client, existing, definition)
        return arguments.omissions()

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
        if target is None:
            raise missing(QUEUE, name)
        try:
            namespace.exchanges.bind(
                client, record.source, target, record.routing_key, record.arguments
            )
        except OverflowError:
            raise Invalid("a number in its arguments is too large") from None
        return []

    async def _user(self, record: UserRecord) -> list[str]:
        call, users = self._call, self._call.node.users
        if record.name in users.accounts:
            raise Conflict("the user exists, and is left as it is")
        if users.open and not (record.password and _is_admin(record)):
            raise Conflict("it would end open access with no admin; make one, then import again")
        definition, omissions = self._rights(record)
        with suppress(BarrierTimeout):  # the user is stored, so it was imported
            await call.succeed(
                lambda done: users.put(call.user, record.name, definition, record.password, done)
            )
        if record.password is None:
            omissions.append("it needs a new password, as a hash cannot be carried over")
        return omissions

    def _rights(self, record: UserRecord) -> tuple[UserDefinition, list[str]]:
        admin, rights = _is_admin(record), (record.read, record.write, record.manage)
        definition = UserDefinition(*rights, admin=admin, namespace=record.namespace or "/")
        permissions = [each for each in self._file.permissions if each.user == record.name]
        if admin or not permissions:
            return definition, []
        home, *others = permissions
        omissions = [f"it has one namespace, so no rights in {each.vhost!r}" for each in others]
        granted = []
        for expression in home.read, home.write, home.configure:
            patterns = patterns_for(expression)
            granted.append(patterns or ())
            if patterns is None:
                omissions.append(f"the permission {expression!r} has no exact patterns")
        definition = UserDefinition(granted[0], granted[1], granted[2], namespace=home.vhost)
        return definition, list(dict.fromkeys(omissions))


def _is_admin(user: UserRecord) -> bool:
    tags = user.tags.split(",") if isinstance(user.tags, str) else user.tags
    return "administrator" in map(str.strip, tags)
