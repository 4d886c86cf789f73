"""`triwire user` and `triwire namespace`."""

import sys
from typing import Any

import click

from protocols.http.declarations import NamespaceFields
from triwire.commands.display import Display, table
from triwire.commands.field_options import body_from, options_of, read_duration
from triwire.commands.remote import Remote, listing_options, over_rest
from triwire.commands.rules import grant_body, grant_options, show_grants


@click.group()
def user() -> None:
    """Manage users, their signing keys and tokens."""


@user.command("list")
@over_rest
@listing_options
def list_users(remote: Remote, display: Display, **query: str | None) -> None:
    """List users and their rights."""
    columns = "name admin namespace read write manage access_keys describe roles"
    display.listing(remote.listing(["users"], **query), columns, "no users")


@user.command("show")
@over_rest
@click.argument("name")
def show_user(remote: Remote, display: Display, name: str) -> None:
    """Show a user."""
    show_grants(display, remote.call("GET", ["users", name]))


@user.command("set")
@over_rest
@click.argument("name")
@click.option("--new-password", is_flag=True, help="Ask for one, or read it from standard input.")
@click.option("--home", metavar="NAMESPACE", help="The user's namespace.")
@grant_options
def set_user(
    remote: Remote, display: Display, name: str, new_password: bool, home: str, **options: Any
) -> None:
    """Make a user, or change what is given. The first user ends open access."""
    body = grant_body(remote, ["users", name], {**options, "namespace": home})
    if not (body.get("admin") and new_password) and remote.call("GET", ["whoami"])["open"]:
        raise click.UsageError("the first user ends open access: give --admin on --new-password")
    if new_password and sys.stdin.isatty():
        question = f"New password for {name}"
        body["password"] = click.prompt(question, None, True, confirmation_prompt=True, err=True)
    elif new_password:
        body["password"] = sys.stdin.readline().rstrip("\r\n")
    show_grants(display, remote.call("PUT", ["users", name], body))


@user.command("delete")
@over_rest
@click.argument("name")
def delete_user(remote: Remote, display: Display, name: str) -> None:
    """Delete a user, and end their connections."""
    remote.delete(display, "user", ["users", name])


@user.command("add-key")
@over_rest
@click.argument("name")
def add_key(remote: Remote, display: Display, name: str) -> None:
    """Make a key to sign requests with. Its secret is shown only once."""
    display.record(remote.call("POST", ["users", name, "keys"]))


@user.command("delete-key")
@over_rest
@click.argument("name")
@click.argument("access_key")
def delete_key(remote: Remote, display: Display, name: str, access_key: str) -> None:
    """Revoke a signing key."""
    remote.delete(display, "key", ["users", name, "keys", access_key])


@user.command()
@over_rest
@click.option("--lifetime", type=read_duration, metavar="TIME", help="By default an hour.")
def token(remote: Remote, display: Display, lifetime: int | None) -> None:
    """Print a bearer token for the user who logs in."""
    issued = remote.call("POST", ["tokens"], {"lifetime_ms": lifetime})
    display.result(issued, issued["token"])


@click.group()
def namespace() -> None:
    """Manage namespaces and their quotas."""


@namespace.command("list")
@over_rest
@listing_options
def list_namespaces(remote: Remote, display: Display, **query: str | None) -> None:
    """List namespaces and what they use."""
    views = remote.listing(["namespaces"], **query)
    rows = [{**each, **(each["use"] or {})} for each in views]
    display.result(views, table(rows, "name queues topics connections storage_bytes node"))


@namespace.command()
@over_rest
@click.argument("name")
def show(remote: Remote, display: Display, name: str) -> None:
    """Show a namespace's quotas and use."""
    display.record(remote.call("GET", ["namespaces", name]))


@namespace.command("set")
@over_rest
@click.argument("name")
@options_of(NamespaceFields)
def set_namespace(remote: Remote, display: Display, name: str, **options: Any) -> None:
    """Make a namespace, or change the fields given."""
    display.record(remote.call("PUT", ["namespaces", name], body_from(options)))


@namespace.command("delete")
@over_rest
@click.argument("name")
def delete_namespace(remote: Remote, display: Display, name: str) -> None:
    """Delete a namespace and everything in it."""
    remote.delete(display, "namespace", ["namespaces", name])
