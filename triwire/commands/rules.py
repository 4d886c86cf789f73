"""`triwire role` and `triwire acl`, and the options that a role shares with a user."""

from collections.abc import Callable
from typing import Any, Final, get_args

import click

from broker.access import Acl, Rights
from protocols.http.declarations import GrantFields
from triwire.commands.display import Display, printable
from triwire.commands.field_options import NONE, body_from, options_of
from triwire.commands.remote import Command, Refused, Remote, listing_options, over_rest

_REPEATED: Final = f"May be repeated; {NONE} removes them all."
_OWN_OPTIONS: Final[list[Callable[[Command], Command]]] = [
    click.option("--role", "--roles", "roles", multiple=True, metavar="ROLE", help=_REPEATED),
    click.option("--tag", "--tags", "tags", multiple=True, metavar="TAG", help=_REPEATED),
    click.option(
        "--permissions",
        nargs=3,
        metavar="CONFIGURE WRITE READ",
        help="RabbitMQ's three regular expressions.",
    ),
    click.option(
        "--topic-permission",
        "topic_permissions",
        nargs=3,
        multiple=True,
        metavar="EXCHANGE WRITE READ",
        help="RabbitMQ's expressions over an exchange's routing keys. May be repeated.",
    ),
    click.option("--no-permissions", is_flag=True, help="Remove both kinds of expression."),
    click.option("--in", "within", metavar="NAMESPACE", help="Set the rules there, not at home."),
    click.option("--leave", multiple=True, metavar="NAMESPACE", help="Remove the rules there."),
]
_NOT_DERIVED: Final = ("roles", "tags", "permissions", "topic_permissions", "namespaces")


def grant_options(command: Command) -> Command:
    for option in reversed(_OWN_OPTIONS):
        option(command)
    return options_of(GrantFields, *_NOT_DERIVED)(command)


def grant_body(remote: Remote, path: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """The request that changes what the options give. It may read the user or role at `path`."""
    own = {name: options.pop(name) for name in (*_NOT_DERIVED[:-1], "no_permissions")}
    within, leave = options.pop("within"), options.pop("leave")
    body = body_from(options)
    body |= {
        name: [] if own[name] == (NONE,) else own[name] for name in ("roles", "tags") if own[name]
    }
    if own["no_permissions"]:
        body |= {"permissions": None, "topic_permissions": []}
    if own["permissions"]:
        body["permissions"] = dict(
            zip(("configure", "write", "read"), own["permissions"], strict=True)
        )
    if topics := own["topic_permissions"]:
        body["topic_permissions"] = [{"exchange": e, "write": w, "read": r} for e, w, r in topics]
    if within or leave:
        held = {name: each for name, each in _namespaces(remote, path).items() if name not in leave}
        if within:
            rules = {name: body.pop(name) for name in Rights.__struct_fields__ if name in body}
            held[within] = held.get(within, {}) | rules
        body["namespaces"] = held
    return body


def show_grants(display: Display, view: dict[str, Any]) -> None:
    display.record(view, "warnings")
    for warning in view["warnings"]:
        click.echo(f"warning: {printable(warning)}", err=True)


def _namespaces(remote: Remote, path: list[str]) -> dict[str, Any]:
    try:
        return dict(remote.call("GET", path)["namespaces"])
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return {}


@click.group()
def role() -> None:
    """Manage roles: named sets of rules, for users, tokens and certificates."""


@role.command("list")
@over_rest
@listing_options
def list_roles(remote: Remote, display: Display, **query: str | None) -> None:
    """List roles and their rights."""
    columns = "name admin namespace read write manage describe roles"
    display.listing(remote.listing(["roles"], **query), columns, "no roles")


@role.command("show")
@over_rest
@click.argument("name")
def show_role(remote: Remote, display: Display, name: str) -> None:
    """Show a role."""
    show_grants(display, remote.call("GET", ["roles", name]))


@role.command("set")
@over_rest
@click.argument("name")
@click.option("--home", metavar="NAMESPACE", help=f"Where its rules apply; {NONE}: each holder's.")
@grant_options
def set_role(remote: Remote, display: Display, name: str, home: str | None, **options: Any) -> None:
    """Make a role, or change what is given."""
    body = grant_body(remote, ["roles", name], options)
    if home is not None:
        body["namespace"] = None if home == NONE else home
    show_grants(display, remote.call("PUT", ["roles", name], body))


@role.command("delete")
@over_rest
@click.argument("name")
def delete_role(remote: Remote, display: Display, name: str) -> None:
    """Delete a role, and take it from those who have it."""
    remote.delete(display, "role", ["roles", name])


def _choice(field: str) -> click.Choice[str]:
    return click.Choice(get_args(Acl.__annotations__[field]), case_sensitive=False)


@click.group()
def acl() -> None:
    """Manage a namespace's Kafka ACLs, which hold on every protocol."""


_ACL_COLUMNS: Final = "id principal permission operation resource_type name pattern_type host"


@acl.command("list")
@over_rest
@listing_options
def list_acls(remote: Remote, display: Display, **query: str | None) -> None:
    """List the ACLs."""
    display.listing(remote.listing(["acls"], **query), _ACL_COLUMNS, "no ACLs")


@acl.command("add")
@over_rest
@click.argument("principal")
@click.argument("operation", type=_choice("operation"), metavar="OPERATION")
@click.argument("resource_type", type=_choice("resource_type"), metavar="TYPE")
@click.argument("name", default="")
@click.option("--prefixed", is_flag=True, help="Cover every name that starts with NAME.")
@click.option("--deny", is_flag=True, help="Deny the operation, whatever else allows it.")
@click.option("--host", default="*", help="Only for clients at this address, or in this range.")
def add_acl(remote: Remote, display: Display, prefixed: bool, deny: bool, **fields: str) -> None:
    """Add an ACL, as in: triwire acl add User:ann read topic orders"""
    fields["pattern_type"] = "prefixed" if prefixed else "literal"
    fields["permission"] = "deny" if deny else "allow"
    display.record(remote.call("POST", ["acls"], fields))


@acl.command("delete")
@over_rest
@click.argument("id")
def delete_acl(remote: Remote, display: Display, id: str) -> None:
    """Delete the ACL that `list` shows with this id."""
    remote.delete(display, "ACL", ["acls", id])
