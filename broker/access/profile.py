"""A user's definition merged with those of their roles."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from broker.access.definitions import (
    HOME,
    NO_RIGHTS,
    QUOTAS,
    Rights,
    RoleDefinition,
    UserDefinition,
)


class Profile(NamedTuple):
    admin: bool
    namespace: str  # where a client goes that names none
    rights: dict[str, list[Rights]]  # for each namespace that the user may enter
    roles: tuple[str, ...]
    tags: tuple[str, ...]
    quotas: tuple[int | None, ...]  # in the order of `QUOTAS`


def merge(
    own: UserDefinition, roles: Mapping[str, RoleDefinition], given_roles: Iterable[str] = ()
) -> Profile:
    """`roles` are all that exist, and `given_roles` those that a login brings."""
    held = _with_nested([*own.roles, *given_roles], roles)
    sources: list[RoleDefinition] = [own, *held.values()]
    home = _home(own, held.values())
    by_namespace: dict[str, list[Rights]] = {}
    for each in sources:
        place = home if each is own else each.namespace or home
        for name, rights in ((place, each.home_rights()), *each.namespaces.items()):
            if name:
                by_namespace.setdefault(name, []).extend([rights] * (rights != NO_RIGHTS))
    for name, rules in list(by_namespace.items()):
        if rules and all(each.only_narrows for each in rules):
            del by_namespace[name]
    return Profile(
        any(each.admin for each in sources),
        home or (HOME if HOME in by_namespace else min(by_namespace, default=HOME)),
        by_namespace,
        tuple(held),
        tuple({tag: None for each in sources for tag in each.tags}),
        tuple(_quota(sources, field) for field in QUOTAS),
    )


def _with_nested(
    names: list[str], roles: Mapping[str, RoleDefinition]
) -> dict[str, RoleDefinition]:
    """Those of the named roles that exist, and the roles that they have in turn."""
    held: dict[str, RoleDefinition] = {}
    unvisited = names[::-1]
    while unvisited:
        name = unvisited.pop()
        if name in roles and name not in held:
            held[name] = roles[name]
            unvisited += reversed(roles[name].roles)
    return held


def _home(own: UserDefinition, roles: Iterable[RoleDefinition]) -> str:
    """A user who has neither a namespace nor rules of their own lives where their roles say."""
    if own.namespace != HOME or own.home_rights() != NO_RIGHTS:
        return own.namespace
    return next((each.namespace for each in roles if each.namespace), HOME)


def _quota(sources: list[RoleDefinition], field: str) -> int | None:
    """The user's own quota, or else the lowest of their roles'."""
    values: list[int | None] = [getattr(each, field) for each in sources]
    if values[0] is not None:
        return values[0]
    return min((value for value in values if value is not None), default=None)
