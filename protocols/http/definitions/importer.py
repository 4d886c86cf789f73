"""Imports a definitions file one record at a time, and reports whatever it leaves out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Final, Protocol

from msgspec import ValidationError, convert
from msgspec.structs import replace

from broker.access import User
from broker.arguments import UNDEFINED
from broker.errors import BrokerError, Invalid, missing
from broker.node import NAMESPACE_KIND, BarrierTimeout, Client, Namespace, Node
from protocols.http.declarations import NamespaceFields, put_namespace, shared_fields
from protocols.http.definitions.contents import ContentImporter
from protocols.http.definitions.document import (
    ClientQuotaRecord,
    Definitions,
    ParameterRecord,
    VhostRecord,
)
from protocols.http.definitions.report import Report
from protocols.http.definitions.spellings import VHOST_DETAILS
from protocols.http.definitions.users import UserChange, UserPlanner
from protocols.http.waiting import Ask

# So many users are stored at once, and so share their commits.
USER_BATCH: Final = 64
VHOST_LIMITS: Final = "vhost-limits"
LIMIT_FIELDS: Final = {"max-queues": "max_queues", "max-connections": "max_connections"}
# Global parameters that only describe the old cluster.
_REDUNDANT: Final = (
    "internal_cluster_id",
    "cluster_name",
    "cluster_tags",
    "imported_definition_hash_value",
)


class Target(Protocol):
    """The broker that is imported into, as one admin sees it. A REST request's `Call` is one."""

    node: Node
    user: User
    namespace: str  # of the records that name no vhost

    def enter(self, namespace: str) -> Client: ...

    async def pace(self) -> None: ...

    async def succeed(self, ask: Ask[BrokerError | None]) -> None: ...


class Importer:
    def __init__(
        self,
        target: Target,
        definitions: Definitions,
        vhost: str | None = None,
        *,
        replace_users: bool = False,
        without_admin: bool = False,
    ) -> None:
        """With `vhost` everything goes there, and as on RabbitMQ no user or vhost is imported.

        `replace_users` also changes users whom no import made. `without_admin` lets users end
        open access although none of them is an admin.
        """
        self.report = Report({}, [])
        self._target = target
        self._file = definitions
        self._vhost = vhost
        self._replace_users = replace_users
        self._without_admin = without_admin
        self._entered: dict[str, Namespace] = {}

    async def run(self, wanted: Callable[[str | None], bool] = lambda _: True) -> Report:
        """Import the file, but the contents of only the vhosts that are `wanted`."""
        target, file, report = self._target, self._file, self.report
        if self._vhost is None:
            await self._paced(report.carry("vhosts", file.vhosts, self._put_vhost))
        await self._paced(report.carry("parameters", file.parameters, self._put_parameter))
        for each in file.global_parameters:
            if each.name not in _REDUNDANT:
                report.left_out("global_parameters", None, each.name, "it has no counterpart")
        await self._catalogue_durable()  # what is in a namespace not yet served will be reported
        await self._paced(ContentImporter(file, report, target.user, self._enter).steps(wanted))
        for namespace in self._entered.values():
            await target.succeed(partial(_when_applied, namespace))
        if self._vhost is None:
            self._put_roles()
            await self._put_users()
            await self._paced(report.carry("client_quotas", file.client_quotas, self._put_quota))
        if file.acls or file.roles or file.client_quotas:
            await self._catalogue_durable()
        return report

    async def _paced(self, steps: Iterator[None]) -> None:
        for _ in steps:
            await self._target.pace()

    async def _catalogue_durable(self) -> None:
        with suppress(BarrierTimeout):  # the change is stored, though some node has yet to see it
            await self._target.succeed(self._target.node.after_catalogue)

    def _name(self, vhost: str | None) -> str:
        return self._vhost or (self._target.namespace if vhost is None else vhost)

    def _enter(self, vhost: str | None) -> Namespace:
        name = self._name(vhost)
        namespace = self._entered[name] = self._target.enter(name).namespace
        return namespace

    def _put_vhost(self, record: VhostRecord) -> list[str]:
        details = {name: value for name, value in record.metadata.items() if name in VHOST_DETAILS}
        if details.get("default_queue_type") in (UNDEFINED, ""):
            del details["default_queue_type"]
        quotas = {} if record.quotas is None else shared_fields(record.quotas, NamespaceFields)
        omissions = self._put_namespace(record.name, quotas | details, record.limits)
        others = [
            name for name, value in record.metadata.items() if value and name not in VHOST_DETAILS
        ]
        return omissions + [f"{name} has no counterpart" for name in others]

    def _put_parameter(self, record: ParameterRecord) -> list[str]:
        if record.component != VHOST_LIMITS or not isinstance(record.value, dict):
            raise Invalid("there are no shovels, federation links or other runtime parameters")
        if (name := self._name(record.vhost)) not in self._target.node.known:
            raise missing(NAMESPACE_KIND, name)
        return self._put_namespace(name, {}, record.value)

    def _put_namespace(self, name: str, given: dict[str, Any], limits: dict[str, Any]) -> list[str]:
        try:
            fields = convert(given, NamespaceFields)
        except ValidationError as error:
            raise Invalid(str(error).replace("$.", "")) from None
        omissions = []
        for key, limit in limits.items():
            if key in LIMIT_FIELDS and type(limit) is int:
                fields = replace(fields, **{LIMIT_FIELDS[key]: limit if limit >= 0 else None})
            else:
                omissions.append(f"the limit {key} of {limit} has no counterpart")
        put_namespace(self._target.node, self._target.user, name, fields)
        return omissions

    def _put_quota(self, record: ClientQuotaRecord) -> list[str]:
        self._target.node.client_quotas.put(record.entity(), record.changes())
        return []

    def _put_roles(self) -> None:
        """Roles may name each other, so all of them are imported or none."""
        roles = {each.name: each.settings for each in self._file.roles}
        try:
            if roles:
                self._target.node.users.roles.put_all(self._target.user, roles)
        except BrokerError as error:
            for name in roles:
                self.report.left_out("roles", None, name, error)
        else:
            for name in roles:
                self.report.carried("roles", None, name)

    async def _put_users(self) -> None:
        target, users = self._target, self._target.node.users
        planner = UserPlanner(
            target.node, self._file, self.report, target.namespace, self._replace_users
        )
        admins: list[UserChange] = []
        others: list[UserChange] = []
        for change in planner.changes():
            if change is not None:
                (admins if change.definition.admin and change.can_log_in else others).append(change)
            await target.pace()
        was_open = users.open
        for change in admins:  # first, since the first user ends open access
            await self._put_batch(planner, [change])
        if users.open and not self._without_admin:
            for change in others:
                why = "it would end open access with no admin; make one, then import again"
                planner.report(change, why)
            return
        for start in range(0, len(others), USER_BATCH):
            await self._put_batch(planner, others[start : start + USER_BATCH])
        if was_open and not users.open and not users.has_admin():
            self.report.notes.append("no user is an admin; admin_password makes one at a start")

    async def _put_batch(self, planner: UserPlanner, changes: list[UserChange]) -> None:
        users, outcomes = self._target.node.users, dict[str, BrokerError | None]()

        def put_all(done: Callable[[BrokerError | None], None]) -> None:
            def ended(name: str, error: BrokerError | None) -> None:
                outcomes[name] = None if isinstance(error, BarrierTimeout) else error
                if len(outcomes) == len(changes):
                    done(None)

            for name, definition, password, *_ in changes:
                try:
                    users.put(self._target.user, name, definition, password, partial(ended, name))
                except BrokerError as error:
                    ended(name, error)

        await self._target.succeed(put_all)
        for change in changes:
            planner.report(change, outcomes[change.name])


def _when_applied(namespace: Namespace, done: Callable[[None], None]) -> None:
    namespace.policies.when_applied(partial(done, None))
