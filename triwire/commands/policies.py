"""`triwire policy`."""

import json
from typing import Any

import click

from broker.policies import APPLY_TO, POLICY_KEYS
from triwire.commands.display import Display
from triwire.commands.field_options import pair
from triwire.commands.remote import Remote, listing_options, over_rest

_operator = click.option(
    "--operator", is_flag=True, help="Operator policies, in place of policies."
)


def _path(operator: bool, *name: str) -> list[str]:
    return ["operator-policies" if operator else "policies", *name]


def _definition(entries: tuple[str, ...]) -> dict[str, Any]:
    """Read KEY=VALUE pairs, or a JSON object as rabbitmqctl takes."""
    definition: dict[str, Any] = {}
    for entry in entries:
        try:
            if entry.lstrip().startswith("{"):
                definition |= json.loads(entry)
                continue
            name, value = pair(entry)
            is_text = name not in POLICY_KEYS or POLICY_KEYS[name].type == "string"
            definition[name] = value if is_text else json.loads(value)
        except ValueError:
            rule = "KEY=VALUE with a value of the key's type, or a JSON object"
            raise click.UsageError(f"{entry!r} must be {rule}") from None
    return definition


@click.group()
def policy() -> None:
    """Give settings to the queues and exchanges whose names match."""


@policy.command("list")
@over_rest
@_operator
@listing_options
def list_policies(remote: Remote, display: Display, operator: bool, **query: str | None) -> None:
    """List policies."""
    columns = "name pattern apply_to priority matches definition"
    display.listing(remote.listing(_path(operator), **query), columns, "no policies")


@policy.command()
@over_rest
@_operator
@click.argument("name")
def show(remote: Remote, display: Display, operator: bool, name: str) -> None:
    """Show a policy."""
    display.record(remote.call("GET", _path(operator, name)))


@policy.command("set")
@over_rest
@_operator
@click.argument("name")
@click.argument("definition", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--pattern", metavar="REGEX", help="It may match any part of a name.")
@click.option("--apply-to", type=click.Choice(list(APPLY_TO)), help="By default all.")
@click.option("--priority", type=int, help="Of the policies that match, the highest applies.")
def set_policy(remote: Remote, display: Display, operator: bool, name: str, **given: Any) -> None:
    """Make a policy, or change what is given. Keys replace its whole definition."""
    given["definition"] = _definition(given["definition"]) or None
    body = {field: value for field, value in given.items() if value is not None}
    display.record(remote.call("PUT", _path(operator, name), body))


@policy.command()
@over_rest
@_operator
@click.argument("name")
def delete(remote: Remote, display: Display, operator: bool, name: str) -> None:
    """Delete a policy."""
    remote.delete(display, "policy", _path(operator, name))


@policy.command()
@over_rest
def keys(remote: Remote, display: Display) -> None:
    """List the keys that a policy may have."""
    display.listing(remote.call("GET", ["policy-keys"]), "key type operator meaning", "")
