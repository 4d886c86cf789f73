"""Works out what an import makes of each user: never more rights than the file gives."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from msgspec.structs import replace

from broker.access import (
    GUEST,
    NO_PASSWORD,
    USER_LIMITS,
    Account,
    Expression,
    Expressions,
    ImportedPassword,
    Password,
    Rights,
    TopicPermission,
    UserDefinition,
    mosquitto_hash,
    rabbitmq_hash,
)
from broker.errors import Invalid
from broker.node import Node
from protocols.http.declarations import shared_fields
from protocols.http.definitions.document import (
    Definitions,
    PermissionRecord,
    TopicPermissionRecord,
    UserRecord,
)
from protocols.http.definitions.report import Report

MOSQUITTO_TAG: Final = "mosquitto"  # marks the users whom `triwire import` made from its files
MATCHES_NOTHING: Final = "(?!)"
_EVERYTHING: Final = Expressions(".*", ".*", ".*")


class UserChange(NamedTuple):
    name: str
    definition: UserDefinition
    password: Password | None
    omissions: list[str]
    grants: list[tuple[str, str, list[str]]]  # the section, vhost and omissions of each permission
    listed: bool  # among the file's users, and not only in its permissions

    @property
    def can_log_in(self) -> bool:
        return self.password is not None and self.password is not NO_PASSWORD


class UserPlanner:
    def __init__(
        self, node: Node, file: Definitions, report: Report, vhost: str, replace_users: bool
    ) -> None:
        """`vhost` is that of a permission which names none."""
        self._node = node
        self._report = report
        self._vhost = vhost
        self._replace_users = replace_users
        self._records = {each.name: each for each in file.users}
        self._permissions: dict[str, list[PermissionRecord]] = defaultdict(list)
        self._topic_permissions: dict[str, list[TopicPermissionRecord]] = defaultdict(list)
        # A user's first namespace is their home, where MQTT and Kafka clients go: / if it can be.
        for each in sorted(file.permissions, key=lambda each: each.vhost != "/"):
            self._permissions[each.user].append(each)
        for topic in file.topic_permissions:
            self._topic_permissions[topic.user].append(topic)

    def changes(self) -> Iterator[UserChange | None]:
        """Yield each user's change, or None for one who is left out."""
        for name in {**self._records, **self._permissions, **self._topic_permissions}:
            record, account = self._records.get(name), self._node.users.accounts.get(name)
            if record is None and account is None:
                self._leave_out(name, f"there is no user {name!r}")
                yield None
            else:
                yield self._change(name, record, account)

    def report(self, change: UserChange, error: object = None) -> None:
        """Note that a change has been made, or why it has not."""
        if error is not None:
            self._report.left_out("users", None, change.name, error)
            for section, vhost, _ in change.grants:
                self._report.left_out(section, vhost, change.name, "its user is not")
            return
        if change.listed:
            self._report.carried("users", None, change.name, change.omissions)
        for section, vhost, omissions in change.grants:
            self._report.carried(section, vhost, change.name, omissions)
        self._report.notes += self._notes(change)

    def _change(
        self, name: str, record: UserRecord | None, account: Account | None
    ) -> UserChange | None:
        omissions: list[str] = []
        definition = UserDefinition(namespace="") if account is None else account.definition
        password = None
        if record is not None:
            definition = _defined(record, definition, omissions)
            password = _password(record, account, omissions)
        grants: list[tuple[str, str, list[str]]] = []
        definition = self._with_permissions(name, definition, grants)
        definition = self._with_topic_permissions(name, definition, grants)
        change = UserChange(name, definition, password, omissions, grants, record is not None)
        stored = account and account.definition.with_tags(account.definition.all_tags())
        same = password is None and definition == stored
        if (
            record
            and account
            and not (same or self._replace_users or _same_source(record, account))
        ):
            self.report(change, "the user exists, and is left as it is without replace_users")
            return None
        return change

    def _with_permissions(
        self, name: str, definition: UserDefinition, grants: list[tuple[str, str, list[str]]]
    ) -> UserDefinition:
        for each in self._permissions.get(name, ()):
            vhost = self._vhost if each.vhost is None else each.vhost
            if not self._has_vhost("permissions", vhost, name):
                continue
            omissions: list[str] = []
            texts = (_usable(text, omissions) for text in (each.configure, each.write, each.read))
            rights = definition.by_namespace().get(vhost, Rights())
            rights = replace(rights, permissions=Expressions(*texts))
            definition = definition.with_rights(vhost, rights)
            grants.append(("permissions", vhost, omissions))
        return definition

    def _with_topic_permissions(
        self, name: str, definition: UserDefinition, grants: list[tuple[str, str, list[str]]]
    ) -> UserDefinition:
        for each in self._topic_permissions.get(name, ()):
            vhost = self._vhost if each.vhost is None else each.vhost
            if not self._has_vhost("topic_permissions", vhost, name):
                continue
            rights = definition.by_namespace().get(vhost, Rights())
            omissions: list[str] = []
            texts = (_usable(text, omissions) for text in (each.write, each.read))
            by_exchange = {topic.exchange: topic for topic in rights.topic_permissions}
            by_exchange[each.exchange] = TopicPermission(each.exchange, *texts)
            rights = replace(rights, topic_permissions=tuple(by_exchange.values()))
            definition = definition.with_rights(vhost, rights)
            grants.append(("topic_permissions", vhost, omissions))
        return definition

    def _has_vhost(self, section: str, vhost: str, user: str) -> bool:
        if vhost not in self._node.known:
            self._report.left_out(section, vhost, user, f"there is no vhost {vhost!r}")
        return vhost in self._node.known

    def _leave_out(self, name: str, why: str) -> None:
        for each in self._permissions.get(name, ()):
            self._report.left_out("permissions", each.vhost, name, why)
        for topic in self._topic_permissions.get(name, ()):
            self._report.left_out("topic_permissions", topic.vhost, name, why)

    def _notes(self, change: UserChange) -> Iterator[str]:
        theirs = change.definition.from_rabbitmq()
        if change.name == GUEST and theirs and not self._node.settings.remote_guest:
            yield "as on RabbitMQ, guest may log in only over loopback, unless remote_guest is on"
        held = change.definition.by_namespace().values()
        limited = any(each.topic_permissions or each.permissions != _EVERYTHING for each in held)
        if change.definition.admin and theirs and (limited or len(held) < len(self._node.known)):
            yield (
                f"no permission limits the administrator {change.name!r} here; "
                "on RabbitMQ, one could grant themself any"
            )
        record = self._records.get(change.name)
        own = change.definition.roles or any(each.read + each.write + each.manage for each in held)
        if own and record is not None and not record.is_whole:
            yield f"the user {change.name!r} also keeps the patterns and roles that they had here"


def _defined(record: UserRecord, before: UserDefinition, omissions: list[str]) -> UserDefinition:
    """The definition that a user's own record gives."""
    if record.is_whole:
        home = "/" if record.namespace is None else record.namespace
        whole = replace(UserDefinition(**shared_fields(record, UserDefinition)), namespace=home)
        before = _keeping_expressions(whole, before)
    definition = before.with_tags(record.tags)
    for name, limit in record.limits.items():
        if name in USER_LIMITS and type(limit) is int:
            definition = definition.with_limit(name, limit)
        else:
            omissions.append(f"the limit {name} of {limit!r} has no counterpart")
    return definition


def _keeping_expressions(definition: UserDefinition, before: UserDefinition) -> UserDefinition:
    """Expressions are records of their own, and a file need not have those of every vhost."""
    for vhost, old in before.by_namespace().items():
        if old.permissions is not None or old.topic_permissions:
            new = definition.by_namespace().get(vhost, Rights())
            kept = replace(
                new, permissions=old.permissions, topic_permissions=old.topic_permissions
            )
            definition = definition.with_rights(vhost, kept)
    return definition


def _password(record: UserRecord, account: Account | None, omissions: list[str]) -> Password | None:
    try:
        if record.password_hash:
            return rabbitmq_hash(record.password_hash, record.hashing_algorithm)
        if record.mosquitto_hash:
            return mosquitto_hash(record.mosquitto_hash)
    except Invalid as error:
        omissions.append(f"it needs a new password: {error}")
        return None
    if record.password:
        return ImportedPassword(record.password)
    if "" in (record.password, record.password_hash, record.mosquitto_hash):
        return NO_PASSWORD
    if account is None or not account.has_password:
        omissions.append("it needs a new password, as the file has none")
    return None


def _same_source(record: UserRecord, account: Account) -> bool:
    """Whether a stored user came from the same kind of broker, so that the file may change them."""
    stored = account.definition
    if MOSQUITTO_TAG in record.tags or MOSQUITTO_TAG in stored.tags:
        return MOSQUITTO_TAG in record.tags and MOSQUITTO_TAG in stored.tags
    return stored.from_rabbitmq()


def _usable(text: str, omissions: list[str]) -> str:
    """The expression, or one that matches nothing if it cannot be read."""
    try:
        Expression(text)
    except Invalid as error:
        omissions.append(f"one of its expressions matches nothing here: {error}")
        return MATCHES_NOTHING
    return text
