"""Checks a user's or a role's definition: what is refused, and what only draws a warning."""

import logging
from collections.abc import Callable, Container, Iterator, Sized
from functools import partial
from typing import Final

from broker.access.definitions import NO_RIGHTS, PATTERN_LISTS, QUOTAS, Rights, RoleDefinition
from broker.access.expressions import expression
from broker.access.pattern_rules import VARIABLES
from broker.errors import Invalid
from broker.messages import Slip, check_depth, check_name, pattern_slip

log = logging.getLogger("triwire.users")

MAX_RULES: Final = 1000  # in any one list
MAX_WARNINGS: Final = 20
MAX_WARNING_CHARS: Final = 500

# What RabbitMQ's expressions, pasted into a pattern, were meant to say.
_FROM_EXPRESSIONS: Final = {r"\..*": "/>", r"\.": "/", "{username}": "%u", "{client_id}": "%c"}


def check_principal_name(kind: str, name: str) -> None:
    if "\0" in check_name(kind, name):
        raise Invalid(f"the {kind} name {name[:60]!r} has a NUL character", kind)


def check_definition(
    definition: RoleDefinition, namespaces: Container[str], roles: Container[str], levels: int
) -> None:
    """Raise `Invalid` with the place of the first fault. `levels` limits a pattern's depth."""
    home = definition.namespace
    if home and home not in namespaces:
        raise Invalid(f"there is no namespace {home!r}", "setting", "namespace")
    if home == "" and definition.home_rights() != NO_RIGHTS:
        raise _invalid("namespace", "it is empty, so rules can be given only under namespaces")
    for field in ("namespaces", "roles", "tags"):
        _check_count(field, getattr(definition, field))
    for name in definition.namespaces:
        if name not in namespaces:
            raise _invalid(f"namespaces.{name}", f"there is no namespace {name!r}")
    for index, role in enumerate(definition.roles):
        if role not in roles:
            raise _invalid(f"roles[{index}]", f"there is no role {role!r}")
    for field in QUOTAS:
        least, value = int(not field.startswith("max_")), getattr(definition, field)
        if value is not None and not least <= value <= 2**63 - 1:
            raise _invalid(field, f"it is {value}, and must be from {least} to {2**63 - 1}")
    for prefix, rights in _places(definition):
        _check_rights(prefix, rights, levels)


def warnings(definition: RoleDefinition) -> list[str]:
    """A sentence for each pattern that can only be a mistake, with the right spelling."""
    found = [
        f"{prefix}{field}[{index}]: {advice[:MAX_WARNING_CHARS]}"
        for prefix, rights in _places(definition)
        for field in PATTERN_LISTS
        for index, pattern in enumerate(getattr(rights, field))
        if (advice := _advice(pattern))
    ]
    return found[:MAX_WARNINGS]


def log_warnings(kind: str, name: str, definition: RoleDefinition) -> None:
    for warning in warnings(definition):
        log.warning("%s %r: %s", kind, name, warning)


def _places(definition: RoleDefinition) -> Iterator[tuple[str, Rights]]:
    yield "", definition
    for name, rights in definition.namespaces.items():
        yield f"namespaces.{name}.", rights


def _check_rights(prefix: str, rights: Rights, levels: int) -> None:
    for field in PATTERN_LISTS:
        _check_count(prefix + field, getattr(rights, field))
        for index, pattern in enumerate(getattr(rights, field)):
            _check_at(f"{prefix}{field}[{index}]", partial(check_depth, pattern, levels))
    for field in ("configure", "write", "read") if rights.permissions else ():
        text = getattr(rights.permissions, field)
        _check_at(f"{prefix}permissions.{field}", partial(expression, text))
    _check_count(f"{prefix}topic_permissions", rights.topic_permissions)
    for index, each in enumerate(rights.topic_permissions):
        for field in ("write", "read"):
            place = f"{prefix}topic_permissions[{index}].{field}"
            _check_at(place, partial(expression, getattr(each, field)))


def _check_at(place: str, check: Callable[[], object]) -> None:
    try:
        check()
    except Invalid as error:
        raise _invalid(place, str(error)) from None


def _check_count(place: str, entries: Sized) -> None:
    if len(entries) > MAX_RULES:
        noun = "patterns" if place.endswith(PATTERN_LISTS) else "entries"
        text = f"{place} has {len(entries)} {noun}; the limit is {MAX_RULES}"
        raise Invalid(text, "setting", place)


def _invalid(place: str, why: str) -> Invalid:
    return Invalid(f"{place}: {why}", "setting", place)


def _advice(pattern: str) -> str:
    if pattern == "!":
        return "'!' excludes only the empty name; '!>' excludes everything"
    meant = ">" if pattern in (".*", "^.*", "^.*$") else pattern
    for foreign, ours in _FROM_EXPRESSIONS.items():
        meant = meant.replace(foreign, ours)
    if meant != pattern:
        return str(Slip(pattern, "a pattern is no regular expression", meant.strip("^$")))
    if slip := pattern_slip(pattern):
        return str(slip)
    for level in pattern.removeprefix("!").split("/"):
        if level not in VARIABLES and any(each in level for each in VARIABLES):
            return f"{level!r} is taken as plain text; %u and %c must each fill a level"
        if "*" in level[:-1]:
            return f"{level!r} is taken as plain text; * must end a level, as in 'ord*'"
    return ""
