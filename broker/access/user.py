"""A user as its connections know it: one live object, with its current permissions."""

from typing import Final

import msgspec

from broker.access.authorizer import Authorizer
from broker.access.definitions import UserDefinition
from broker.access.permissions import Permissions
from broker.access.profile import Profile, merge
from broker.errors import Denied

SEPARATOR: Final = "\0"  # between the parts of a key; no name has one
_ADMIN: Final = merge(UserDefinition(admin=True), {})
_PLAIN: Final = merge(UserDefinition(), {})


class User:
    """One object for as long as the user exists, so that a change reaches live connections."""

    def __init__(
        self, name: str, admin: bool = False, authorizer: Authorizer | None = None
    ) -> None:
        self.name = name
        self.authorizer = authorizer or Authorizer()
        self.given_roles: tuple[str, ...] | None = None  # by a token or a certificate
        self.define(_ADMIN if admin else _PLAIN)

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

    def denied(self, text: str, action: str, kind: str, name: str = "", **origin: str) -> Denied:
        """Audit a refusal that no `Caller` is at hand for, and return the error to raise."""
        self.authorizer.denials.record(self.name, action, kind, name, **origin)
        return Denied(text, kind, name)

    def define(self, profile: Profile) -> None:
        """Take on a profile. Call `Authorizer.changed` if the user may be in use."""
        self.admin, self.namespace, self._rights, self.roles, self.tags, quotas = profile
        self.max_connections, self.max_channels = quotas[:2]
        self.publish_bytes_per_second, self.consume_bytes_per_second = quotas[2:]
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
        return msgspec.json.encode(self.given_roles).decode()
