"""Users and roles as they are written, stored and read back."""

from collections.abc import Iterable
from typing import Final, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

HOME: Final = "/"
ADMINISTRATOR: Final = "administrator"
PATTERN_LISTS: Final = ("read", "write", "manage", "describe")
# RabbitMQ's limits of a user, and the quota that each is.
USER_LIMITS: Final = {"max-connections": "max_connections", "max-channels": "max_channels"}
QUOTAS: Final = (*USER_LIMITS.values(), "publish_bytes_per_second", "consume_bytes_per_second")


class Expressions(Struct, frozen=True, forbid_unknown_fields=True):
    """RabbitMQ's regular expressions over the names of queues and exchanges."""

    configure: str = ""
    write: str = ""
    read: str = ""


class TopicPermission(Struct, frozen=True, forbid_unknown_fields=True):
    """RabbitMQ's regular expressions over the routing keys of one topic exchange."""

    exchange: str
    write: str = ""
    read: str = ""


class Rights(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The rules for one namespace: four lists of patterns, and RabbitMQ's expressions."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    manage: tuple[str, ...] = ()
    describe: tuple[str, ...] = ()
    permissions: Expressions | None = None
    topic_permissions: tuple[TopicPermission, ...] = ()

    @property
    def only_narrows(self) -> bool:
        """Whether it has topic permissions alone, which as on RabbitMQ let nobody in."""
        patterns = self.read or self.write or self.manage or self.describe
        return bool(self.topic_permissions) and not patterns and self.permissions is None


NO_RIGHTS: Final = Rights()


class RoleDefinition(Rights, frozen=True):
    """Its own rules apply in `namespace`, or without one in the home of whoever has the role."""

    admin: bool = False
    namespace: str | None = None
    namespaces: dict[str, Rights] = {}
    roles: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    max_connections: int | None = None
    max_channels: int | None = None
    publish_bytes_per_second: int | None = None
    consume_bytes_per_second: int | None = None

    def without_role(self, name: str) -> Self:
        return replace(self, roles=tuple(role for role in self.roles if role != name))

    def home_rights(self) -> Rights:
        return Rights(*(getattr(self, field) for field in Rights.__struct_fields__))


class UserDefinition(RoleDefinition, frozen=True):
    """With an empty `namespace` the user has no home, and may enter only its `namespaces`."""

    namespace: str = HOME

    def by_namespace(self) -> dict[str, Rights]:
        home = {self.namespace: self.home_rights()} if self.namespace else {}
        for name, rights in self.namespaces.items():
            home[name] = _joined(home[name], rights) if name in home else rights
        return home

    def from_rabbitmq(self) -> bool:
        """Whether it is as RabbitMQ defines a user: with expressions, or with no namespace."""
        rights = [each for each in self.by_namespace().values() if not each.only_narrows]
        return not rights or any(each.permissions is not None for each in rights)

    def with_rights(self, namespace: str, rights: Rights | None) -> Self:
        """A copy with these rules in one namespace. None takes the namespace away."""
        changed = {**self.by_namespace(), namespace: rights}
        kept = {name: each for name, each in changed.items() if each is not None}
        home = self.namespace if self.namespace in kept else next(iter(kept), "")
        return replace(self, namespace=home, **asdict(kept.pop(home, NO_RIGHTS)), namespaces=kept)

    def with_tags(self, tags: Iterable[str]) -> Self:
        """A copy with RabbitMQ's tags, of which `administrator` makes an admin."""
        given = tuple(tags)
        return replace(self, tags=given, admin=ADMINISTRATOR in given)

    def with_limit(self, limit: str, value: int) -> Self:
        """A copy with one of `USER_LIMITS`. As on RabbitMQ, a value below zero is no limit."""
        return replace(self, **{USER_LIMITS[limit]: value if value >= 0 else None})

    def limits(self) -> dict[str, int]:
        """Those of `USER_LIMITS` that it has."""
        values = {limit: getattr(self, field) for limit, field in USER_LIMITS.items()}
        return {limit: value for limit, value in values.items() if value is not None}

    def all_tags(self) -> tuple[str, ...]:
        """Its tags as RabbitMQ shows them: with `administrator` exactly if it is an admin."""
        if not self.admin:
            return tuple(tag for tag in self.tags if tag != ADMINISTRATOR)
        return self.tags if ADMINISTRATOR in self.tags else (ADMINISTRATOR, *self.tags)


def _joined(first: Rights, second: Rights) -> Rights:
    lists = (*PATTERN_LISTS, "topic_permissions")
    joined = {field: getattr(first, field) + getattr(second, field) for field in lists}
    return Rights(**joined, permissions=first.permissions or second.permissions)
