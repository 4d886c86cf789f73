"""A user as its connections know it: its definition merged with its roles, and kept up to date."""

from collections.abc import Mapping
from typing import Final

import msgspec

from broker.access.authorizer import Authorizer
from broker.access.definitions import HOME, NO_RIGHTS, Rights, RoleDefinition, UserDefinition
from broker.access.permissions import Permissions

SEPARATOR: Final = "\0"  # between the parts of a key; no name has one


class User:
    """One object for as long as the user exists, so that a change reaches live connections."""

    def __init__(
        self, name: str, admin: bool = False, authorizer: Authorizer | None = None
    ) -> None:
        self.name = name
        self.authorizer = authorizer or Authorizer()
        self.given_roles: tuple[str, ...] | None = None  # by a token or a certificate
        self.inherits = False  # if external, it also has the stored user's definition
        self.define(UserDefinition(admin=admin), {})

    @property
    def external(self) -> bool:
        """Whether its roles come with its login, so that it need not be stored."""
        return self.given_roles is not None

    @property
    def key(self) -> str:
        """The text from which `Users.by_key` finds it again, on any node and after a restart."""
        if self.given_roles is None:
            return self.name
        return self.name + SEPARATOR + self._login()

    @property
    def entered(self) -> list[str]:
        """The namespaces that its rules name."""
        return sorted(self._rights)

    def key_for(self, client_id: str, host: str) -> str:
        """Its key with a client's id and address, which its rules may depend on."""
        if not self.name or SEPARATOR in self.name:
            return self.name
        return SEPARATOR.join((self.name, self._login(), host, client_id))

    def may_enter(self, namespace: str) -> bool:
        return self.admin or namespace in self._rights

    def would_be_admin(self, own: UserDefinition, roles: Mapping[str, RoleDefinition]) -> bool:
        held = _with_nested((*own.roles, *(self.given_roles or ())), roles)
        return own.admin or any(each.admin for each in held.values())

    def define(self, own: UserDefinition, roles: Mapping[str, RoleDefinition]) -> None:
        """Take on a definition. Call `Authorizer.changed` if the user may be in use."""
        held = _with_nested((*own.roles, *(self.given_roles or ())), roles)
        sources: list[RoleDefinition] = [own, *held.values()]
        self.roles = tuple(held)
        self.admin = any(each.admin for each in sources)
        self.tags = tuple({tag: None for each in sources for tag in each.tags})
        self.max_connections = _quota(sources, "max_connections")
        self.publish_bytes_per_second = _quota(sources, "publish_bytes_per_second")
        self.consume_bytes_per_second = _quota(sources, "consume_bytes_per_second")
        home = _home(own, sources)
        self._rights: dict[str, list[Rights]] = {home: []} if home else {}
        for each in sources:
            place = home if each is own else each.namespace or home
            for name, rights in ((place, each.home_rights()), *each.namespaces.items()):
                if name:
                    self._rights.setdefault(name, []).extend([rights] * (rights != NO_RIGHTS))
        for name, rules in list(self._rights.items()):
            if rules and all(each.only_narrows for each in rules):
                del self._rights[name]
        # Where a client goes that names no namespace.
        self.namespace = home or (HOME if HOME in self._rights else min(self._rights, default=HOME))
        self._shared: dict[str, Permissions] = {}

    def permissions(self, namespace: str, client_id: str = "", host: str = "") -> Permissions:
        """Its current permissions in a namespace, for a client with this id and address."""
        shared = self._shared.get(namespace)
        if shared is not None and shared.revision.current:
            return shared
        authorizer = self.authorizer
        permissions = Permissions(authorizer.revision, self.name, namespace, self.admin)
        if not self.admin and namespace in self._rights:
            permissions.add_rules(self._rights[namespace], self.tags, client_id, host)
            if acls := authorizer.acls.get(namespace):
                principals = [f"User:{self.name}", "User:*", *(f"Role:{r}" for r in self.roles)]
                permissions.add_acls(acls, principals, authorizer.keyed)
        if permissions.personal:
            permissions.key = self.key_for(client_id, host)
        else:
            permissions.key = self.key
            self._shared[namespace] = permissions
        return permissions

    def _login(self) -> str:
        if self.given_roles is None:
            return ""
        return msgspec.json.encode((self.inherits, self.given_roles)).decode()


def _with_nested(
    names: tuple[str, ...], roles: Mapping[str, RoleDefinition]
) -> dict[str, RoleDefinition]:
    """Those of the named roles that exist, and the roles that they have in turn."""
    held: dict[str, RoleDefinition] = {}
    unvisited = list(reversed(names))
    while unvisited:
        name = unvisited.pop()
        if name in roles and name not in held:
            held[name] = roles[name]
            unvisited += reversed(roles[name].roles)
    return held


def _home(own: UserDefinition, sources: list[RoleDefinition]) -> str:
    """A user who has neither a namespace nor rules of their own lives where their roles say."""
    if own.namespace != HOME or own.home_rights() != NO_RIGHTS:
        return own.namespace
    return next((each.namespace for each in sources[1:] if each.namespace), HOME)


def _quota(sources: list[RoleDefinition], field: str) -> int | None:
    """The user's own quota, or else the lowest of their roles'."""
    values: list[int | None] = [getattr(each, field) for each in sources]
    if values[0] is not None:
        return values[0]
    return min((value for value in values if value is not None), default=None)
