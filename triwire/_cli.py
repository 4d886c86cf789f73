"""The `triwire` command: finds the subcommand, and turns any refusal into one line."""

from __future__ import annotations

import importlib
import importlib.util
import platform
import sys
from typing import NoReturn

import click

from triwire import __version__
from triwire._process import HOME
from triwire.commands import COMMANDS

INTERRUPTED = 130  # what a shell reports for SIGINT
# A wheel installs `broker` and `protocols` here; in a checkout they are beside `triwire`. Their
# folder goes first on this process's path, since the user may have packages with the same names.
PRIVATE = HOME / "triwire" / "_private"


class LazyGroup(click.Group):
    """Imports only the subcommand that is asked for, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        command = getattr(importlib.import_module(f"triwire.commands.{module}"), attribute)
        assert isinstance(command, click.Command)
        return command


def _show_version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        hot_module = importlib.util.find_spec("triwire._server.clock")
        assert hot_module is not None and hot_module.origin is not None
        build = "interpreted" if hot_module.origin.endswith(".py") else "compiled"
        click.echo(f"triwire {__version__} ({build}, Python {platform.python_version()})")
        context.exit()


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version, and whether this build is compiled.",
)
def triwire() -> None:
    """One message broker for Kafka, AMQP 0-9-1 and MQTT clients."""


def main() -> NoReturn:
    sys.path.insert(0, str(PRIVATE if PRIVATE.is_dir() else HOME))
    try:
        status = triwire.main(prog_name="triwire", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        status = bare.exit_code
    except click.ClickException as refusal:
        click.echo(f"triwire: {refusal.format_message()}", err=True)
        status = refusal.exit_code
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)
