"""Brings a node into line with what the config file declares. It never deletes anything."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec.structs import asdict, replace

from broker.access import Acl, RoleDefinition, User, UserDefinition, declared
from broker.errors import BrokerError
from broker.node import DEFAULT_NAMESPACE, Client, Namespace, Node, StoredNamespace
from broker.policies import PolicyDefinition
from broker.shard import Limits
from protocols.http import declarations as rest
from protocols.http.client_quotas import ClientQuotaFields
from protocols.http.exchange_declarations import BindingFields, declare_binding, declare_exchange
from triwire._server.config import Config
from triwire._server.config_file import Table, read_text
from triwire._server.keys import SetupError

log = logging.getLogger("triwire.config")

ACL_WORDS: Final = ("resource_type", "pattern_type", "operation", "permission")
OPERATOR: Final = User("(config)", admin=True)  # as the audit log names it
# The tables of what lives in a namespace.
CONTENTS: Final = ("queues", "topics", "exchanges", "policies", "operator_policies", "acls")

Done = Callable[[BrokerError | None], None]
# It is given a namespace, and what is to follow the import of its contents.
ImportContents = Callable[[Namespace, Callable[[], None]], None]


class Credentials(msgspec.Struct, frozen=True):
    password: str | None = None
    password_file: str | None = None


class WrittenPolicy(msgspec.Struct, frozen=True):
    pattern: str
    definition: dict[str, Any]
    apply_to: str = "all"
    priority: int = 0


async def declare(config: Config, node: Node) -> None:
    namespaces = config.file.named("namespaces")
    for name, table in namespaces.items():
        with _errors_at(table.place):
            fields = table.struct(rest.NamespaceFields, CONTENTS)
            details = rest.shared_fields(fields, StoredNamespace)
            limits = _keeping_shards(node, name, rest.merged(Limits(), fields))
            node.put_namespace(OPERATOR, name, limits, **details)
    import_contents = await _import_definitions(config, node)
    for namespace in list(node.namespaces.values()):
        _declare_contents(config, namespace)
    if node.cluster is not None:
        node.on_serve = partial(_on_takeover, config, import_contents)
    _declare_roles(config, node)
    _declare_acls(config, node)
    await _declare_users(config, node)
    for table in config.file.listed("quotas"):
        quotas = table.struct(ClientQuotaFields)
        with _errors_at(table.place):
            node.client_quotas.put(quotas.entity(), quotas.changes())
    with _errors_at(config.file.place):
        await _durably(node.after_catalogue)


async def _import_definitions(config: Config, node: Node) -> ImportContents:
    """Returns what imports the contents of a namespace that a cluster later gives to this node."""
    if not config.server.definitions:
        return lambda _, then: then()
    from triwire._server.definitions import DefinitionsFiles

    files = DefinitionsFiles(Path(config.server.definitions), OPERATOR)
    if node.cluster is not None:
        node.on_serve = files.import_contents
    with _errors_at(config.server.definitions):
        await files.import_into(node)
    return files.import_contents


def _keeping_shards(node: Node, name: str, limits: Limits) -> Limits:
    """A node must still start if a namespace has gained partition shards by other means."""
    asked, held = (
        limits.partition_shards,
        node.known[name].shard_count if name in node.known else 0,
    )
    if asked is None or not 0 <= asked < held:
        return limits
    log.warning(
        "namespace %r keeps its %d partition shards, though the file says %d", name, held, asked
    )
    return msgspec.structs.replace(limits, partition_shards=held)


def _declare_contents(config: Config, namespace: Namespace) -> None:
    tables = [config.file] if namespace.name == DEFAULT_NAMESPACE else []
    tables += [t for name, t in config.file.named("namespaces").items() if name == namespace.name]
    # What the anonymous user declares has no owner, so no change of permissions affects it.
    client = namespace.caller("http", namespace.node.users.anonymous)
    for table in tables:
        _declare_policies(client, table)
        for name, queue in table.named("queues").items():
            with _errors_at(queue.place):
                rest.put_queue(client, name, queue.struct(rest.QueueFields))
        for name, topic in table.named("topics").items():
            _declare_topic(client, name, topic)
        _declare_exchanges(client, table.named("exchanges"))


def _declare_policies(client: Client, table: Table) -> None:
    for operator, key in enumerate(("policies", "operator_policies")):
        for name, policy in table.named(key).items():
            with _errors_at(policy.place):
                written = policy.struct(WrittenPolicy)
                definition = PolicyDefinition(name, operator=bool(operator), **asdict(written))
                client.namespace.policies.put(client, definition)


def _declare_topic(client: Client, name: str, topic: Table) -> None:
    with _errors_at(topic.place):
        rest.put_topic(client, name, topic.struct(rest.TopicFields, ["groups"]))
    for group_name, group in topic.named("groups").items():
        with _errors_at(group.place):
            rest.put_group(client, name, group_name, group.struct(rest.GroupFields))


def _declare_exchanges(client: Client, tables: dict[str, Table]) -> None:
    for name, table in tables.items():
        with _errors_at(table.place):
            declare_exchange(client, name, table.struct(rest.ExchangeFields, ["bindings"]))
    for name, table in tables.items():  # a binding may lead to an exchange that comes later
        for binding in table.listed("bindings"):
            with _errors_at(binding.place):
                declare_binding(client, name, binding.struct(BindingFields))


def _on_takeover(config: Config, import_contents: ImportContents, namespace: Namespace) -> None:
    import_contents(namespace, partial(_declare_while_serving, config, namespace))


def _declare_while_serving(config: Config, namespace: Namespace) -> None:
    """A node that is already serving must not stop over a fault in its file."""
    try:
        _declare_contents(config, namespace)
    except SetupError as error:
        log.error("%s", error)


def _declare_roles(config: Config, node: Node) -> None:
    tables, roles = config.file.named("roles"), node.users.roles
    wanted = {name: table.struct(RoleDefinition) for name, table in tables.items()}
    for name, table in tables.items():
        with _errors_at(table.place):
            roles.check(name, wanted[name], roles.by_name | wanted)
    if wanted:
        with _errors_at(config.file.place):
            roles.put_all(OPERATOR, wanted)


def _declare_acls(config: Config, node: Node) -> None:
    places = [(DEFAULT_NAMESPACE, config.file), *config.file.named("namespaces").items()]
    wanted = [(name, [_acl(each) for each in table.listed("acls")]) for name, table in places]
    for namespace, acls in wanted:
        with _errors_at(config.file.place):
            node.users.acls.declare(OPERATOR, namespace, acls)


def _acl(table: Table) -> Acl:
    """Kafka's tools print an ACL's fixed words in capitals, so those are read in any case."""
    words = {k: str(v).lower() for k, v in table.entries.items() if k.lower() in ACL_WORDS}
    with _errors_at(table.place):
        return declared(dataclasses.replace(table, entries={**table.entries, **words}).struct(Acl))


async def _declare_users(config: Config, node: Node) -> None:
    tables = config.file.named("users")
    # An admin with a colon in their name cannot be the first, so those users come last.
    for with_colon in (False, True):
        for name, table in tables.items():
            if (":" in name) == with_colon:
                definition = table.struct(UserDefinition, Credentials.__struct_fields__)
                await _put_user(node, table.place, name, definition, _password(table))
        if not with_colon and config.server.admin_user not in tables:
            await _declare_admin(config, node)
    for name, listener in config.listeners.items():
        if listener.anonymous_user and listener.anonymous_user not in node.users.accounts:
            unknown = listener.anonymous_user
            raise SetupError(f"[listeners.{name}] anonymous_user: there is no user {unknown!r}")
        if (role := listener.certificate_role) and role not in node.users.roles.by_name:
            log.warning("[listeners.%s] certificate_role: there is no role %r yet", name, role)


async def _declare_admin(config: Config, node: Node) -> None:
    """Make the admin of `admin_password`, or restore that user if nobody can administer."""
    name, password = config.server.admin_user, config.server.admin_password
    account = node.users.accounts.get(name)
    if password and (account is None or not node.users.has_admin()):
        before = UserDefinition() if account is None else account.definition
        await _put_user(node, "admin_password", name, replace(before, admin=True), password)


async def _put_user(
    node: Node, place: str, name: str, definition: UserDefinition, password: str | None
) -> None:
    with _errors_at(place):
        await _durably(lambda done: node.users.put(OPERATOR, name, definition, password, done))


def _password(table: Table) -> str | None:
    given = table.struct(Credentials, UserDefinition.__struct_fields__)
    if given.password_file is None:
        return given.password
    if given.password is not None:
        raise SetupError(f"{table.place}: give password or password_file, not both")
    return read_text(table.beside(given.password_file)).rstrip("\n")


async def _durably(change: Callable[[Done], None]) -> None:
    outcome: asyncio.Future[BrokerError | None] = asyncio.Future()
    change(outcome.set_result)
    if error := await asyncio.shield(outcome):  # the change ends even if a stop cancels the wait
        raise error


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        raise SetupError(f"{place}: {error}") from None
