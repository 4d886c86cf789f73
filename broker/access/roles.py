"""The roles of a broker, kept in the catalogue."""

from collections.abc import Mapping
from typing import Final, Protocol

import msgspec
from msgspec.structs import asdict, replace

from broker.access.audit_log import audit
from broker.access.catalogue import Catalogue
from broker.access.definitions import NO_RIGHTS, RoleDefinition
from broker.access.user import User
from broker.access.validation import check_definition, check_principal_name, log_warnings
from broker.errors import missing
from broker.shard import keys

KIND: Final = "role"


class StoredRole(msgspec.Struct, frozen=True):
    name: str
    definition: RoleDefinition


class Holders(Protocol):
    """What roles need of the users who have them."""

    def forget_role(self, role: str) -> None: ...

    def check_roles(self, by: User, roles: Mapping[str, RoleDefinition]) -> None: ...

    def roles_changed(self) -> None: ...


class Roles:
    def __init__(self, catalogue: Catalogue, holders: Holders) -> None:
        self.by_name: dict[str, RoleDefinition] = {}
        self._node = catalogue
        self._holders = holders

    def load(self) -> None:
        records = self._node.catalogue.load(keys.under(KIND))
        stored = [keys.unpack(value, StoredRole) for _, value in records]
        self.by_name = {each.name: each.definition for each in stored}

    def visible(self, user: User) -> list[str]:
        """An admin sees every role, and any other user their own."""
        return [name for name in self.by_name if user.admin or name in user.roles]

    def find(self, name: str) -> RoleDefinition:
        if name not in self.by_name:
            raise missing(KIND, name)
        return self.by_name[name]

    def put(self, by: User, name: str, definition: RoleDefinition) -> None:
        self.put_all(by, {name: definition})

    def put_all(self, by: User, definitions: Mapping[str, RoleDefinition]) -> None:
        """Make or change roles, which may name each other. Follow it with `after_catalogue`."""
        self._node.require_admin(by)
        roles = self.by_name | dict(definitions)
        for name, definition in definitions.items():
            self.check(name, definition, roles)
        self._holders.check_roles(by, roles)
        for name, definition in definitions.items():
            self._save(name, definition)
            log_warnings(KIND, name, definition)
            audit("role set", name=name, by=by.name)
        self._holders.roles_changed()

    def check(
        self, name: str, definition: RoleDefinition, roles: Mapping[str, RoleDefinition]
    ) -> None:
        check_principal_name(KIND, name)
        levels = self._node.settings.max_subject_levels
        check_definition(definition, self._node.known, roles, levels)

    def delete(self, by: User, name: str) -> None:
        """Delete a role, and take it from the stored users and roles that have it."""
        self._node.require_admin(by)
        self.find(name)
        others = {each: role for each, role in self.by_name.items() if each != name}
        self._holders.check_roles(by, others)
        self.by_name = dict(others)
        self._node.catalogue.delete(keys.key(KIND, name))
        for each, role in others.items():
            if name in role.roles:
                self._save(each, role.without_role(name))
        audit("role deleted", name=name, by=by.name)
        self._holders.forget_role(name)

    def forget_namespace(self, namespace: str) -> None:
        for name, role in list(self.by_name.items()):
            others = {each: rights for each, rights in role.namespaces.items() if each != namespace}
            kept = replace(role, namespaces=others)
            if role.namespace == namespace:
                kept = replace(kept, namespace=None, **asdict(NO_RIGHTS))
            if kept != role:
                self._save(name, kept)

    def _save(self, name: str, definition: RoleDefinition) -> None:
        self.by_name[name] = definition
        self._node.catalogue.put(keys.key(KIND, name), keys.pack(StoredRole(name, definition)))
