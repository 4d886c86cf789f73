"""Says what a change would drop before it is made, and on a terminal asks first."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from triwire.commands.display import printable
from triwire.commands.field_options import body_from
from triwire.commands.remote import Command, Refused, Remote


def warn(warnings: Iterable[object]) -> None:
    for warning in filter(None, warnings):
        click.echo(f"warning: {printable(str(warning))}", err=True)


def change_options(command: Command) -> Command:
    click.option("--dry-run", is_flag=True, help="Say what it would drop; change nothing.")(command)
    return click.option("-y", "--yes", is_flag=True, help="Drop messages without asking.")(command)


def put_with_care(remote: Remote, path: list[str], options: dict[str, Any]) -> Any:
    """PUT the fields among `options`, and return the view. A dry run returns the preview."""
    dry_run, yes = options.pop("dry_run"), options.pop("yes")
    body = body_from(options)
    try:
        preview = remote.call("POST", [*path, "preview"], body)
    except Refused:
        if dry_run:
            raise
        return remote.call("PUT", path, body)  # which gives the better reason
    if dry_run:
        return preview
    warn(preview["warnings"])
    if preview["dropped"]:
        verb = "dead-letters" if preview["dead_lettered"] else "drops"
        least = "" if preview["exact"] else "at least "
        agree(f"this {verb} {least}{preview['dropped']:,} message(s)", yes)
    return remote.call("PUT", path, body)


def agree(loss: str, yes: bool) -> None:
    """Warn of a loss. A script goes on, and a person is asked."""
    warn([loss])
    if not yes and sys.stdin.isatty():
        click.confirm("Go on?", abort=True, err=True)
