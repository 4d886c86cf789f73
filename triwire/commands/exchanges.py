"""`triwire exchange`."""

import json
from typing import Any, Final

import click

from broker.messages import MESH, binding_key_slip, pattern_slip
from protocols.http.declarations import ExchangeFields
from triwire.commands.changes import warn
from triwire.commands.display import Display, fields, printable, table
from triwire.commands.field_options import body_from, options_of, pair
from triwire.commands.remote import Command, Remote, listing_options, over_rest

_BINDING: Final = "kind name pattern arguments"


@click.group()
def exchange() -> None:
    """List, make and bind exchanges."""


@exchange.command("list")
@over_rest
@listing_options
def list_exchanges(remote: Remote, display: Display, **query: str | None) -> None:
    """List exchanges."""
    columns = "name type durable internal alternate bindings"
    display.listing(remote.listing(["exchanges"], **query), columns, "no exchanges")


@exchange.command()
@over_rest
@click.argument("name")
def show(remote: Remote, display: Display, name: str) -> None:
    """Show an exchange's settings and bindings."""
    view = remote.call("GET", ["exchanges", name])
    bindings = remote.listing(["bindings"], exchange=name)
    display.result(view | {"bindings": bindings}, fields(view), table(bindings, _BINDING))


@exchange.command("set")
@over_rest
@click.argument("name")
@options_of(ExchangeFields)
def set_exchange(remote: Remote, display: Display, name: str, **options: Any) -> None:
    """Make an exchange. Its settings cannot change afterwards."""
    display.record(remote.call("PUT", ["exchanges", name], body_from(options)))


@exchange.command()
@over_rest
@click.argument("name")
def delete(remote: Remote, display: Display, name: str) -> None:
    """Delete an exchange and its bindings."""
    remote.delete(display, "exchange", ["exchanges", name])


def _binding_options(command: Command) -> Command:
    meaning = "May be repeated. A value that is a JSON number or boolean is taken as one."
    click.option("--argument", "arguments", multiple=True, type=pair, help=meaning)(command)
    click.option("--exchange", "onward", is_flag=True, help="NAME is an exchange.")(command)
    click.argument("key", default="")(command)
    return click.argument("source")(click.argument("name")(command))


@exchange.command()
@over_rest
@_binding_options
def bind(remote: Remote, display: Display, source: str, **given: Any) -> None:
    """Bind the queue NAME to the exchange SOURCE, with the binding key KEY."""
    body = _binding(**given)
    if remote.call("GET", ["exchanges", source])["type"] == "topic":
        warn([(pattern_slip if source == MESH else binding_key_slip)(body["pattern"])])
    display.record(remote.call("POST", ["exchanges", source, "bindings"], body))


@exchange.command()
@over_rest
@_binding_options
def unbind(remote: Remote, display: Display, source: str, **given: Any) -> None:
    """Remove the binding that `bind` makes with the same arguments."""
    wanted = _binding(**given)
    onward = wanted.pop("kind") == "exchange"
    for binding in remote.listing(["bindings"], exchange=source, destination=wanted["name"]):
        if wanted.items() <= binding.items() and (binding["kind"] == "exchange") == onward:
            remote.call("DELETE", ["exchanges", source, "bindings", binding["id"]])
            return display.result({"deleted": binding["id"]}, f"unbound {printable(given['name'])}")
    raise click.ClickException("there is no such binding; `triwire exchange show` lists them")


def _binding(name: str, key: str, onward: bool, arguments: list[tuple[str, str]]) -> dict[str, Any]:
    typed = {argument: _typed(text) for argument, text in arguments}
    kind = "exchange" if onward else "queue"
    return {"name": name, "kind": kind, "pattern": key, "arguments": typed}


def _typed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
