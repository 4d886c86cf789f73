"""The `triwire` command: finds the subcommand, and prints any error as one line."""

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


def _build() -> str:
    hot_module = importlib.util.find_spec("triwire._server.clock")
    assert hot_module is not None and hot_module.origin is not None
    return "interpreted" if hot_module.origin.endswith(".py") else "compiled"


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    __version__,
    message=f"triwire %(version)s ({_build()}, Python {platform.python_version()})",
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
    except click.ClickException as error:
        click.echo(f"triwire: {error.format_message()}", err=True)
        status = error.exit_code
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)
