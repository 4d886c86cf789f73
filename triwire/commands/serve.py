"""`triwire serve`, with one flag for each declared setting."""

import gc
import os
from pathlib import Path
from typing import Any, Final

import click

from broker.settings import CoreSettings, Unit
from triwire._server.config import Config
from triwire._server.keys import Key, keys_of
from triwire._server.settings import KEYS, SECTIONS
from triwire._server.values import format_value
from triwire._signals import Signals, unblock

PLACEHOLDERS: Final = {Unit.BYTES: "SIZE", Unit.MILLISECONDS: "TIME"}
KIND_PLACEHOLDERS: Final = {"bool": "[on|off]", "int": "N", "float": "N", "tuple": "A,B"}


def _option(key: Key) -> click.Option:
    """Make a setting's flag. It stays text, which `Config` parses as it does a variable."""
    default = format_value(key.default, key.unit)
    bare: dict[str, Any] = {"is_flag": False, "flag_value": "on"} if key.kind == "bool" else {}
    return click.Option(
        [key.flag],
        metavar="|".join(key.choices)
        or PLACEHOLDERS.get(key.unit)
        or KIND_PLACEHOLDERS.get(key.kind, "PATH" if key.is_path else "TEXT"),
        help=key.meaning.replace("`", "") + (f" [{default}]" if default else ""),
        **bare,
    )


class SectionedCommand(click.Command):
    """Lists its flags under the headings of the settings reference."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        headings = {"Options": [name for name in records if name not in KEYS]}
        headings |= {heading: list(keys_of(section)) for heading, section in SECTIONS.items()}
        for heading, names in headings.items():
            with formatter.section(heading):
                formatter.write_dl([record for name in names if (record := records[name])])


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="TRIWIRE_CONFIG",
    metavar="FILE",
    help="A TOML file of settings, listeners, users, queues and topics.",
)


@click.command(cls=SectionedCommand, params=[_option(key) for key in KEYS.values()])
@config_option
@click.option("--check", is_flag=True, help="Check the settings and the file, then exit.")
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
def serve(config: Path | None, check: bool, stop_with_stdin: bool, **flags: str | None) -> None:
    """Run the broker.

    Each setting below is also a key in the config file (data_dir) and a variable
    (TRIWIRE_DATA_DIR). A flag beats a variable, which beats the file.
    """
    if check:
        unblock()  # a check that is interrupted must not exit with 0
    signals = None if check else Signals()
    gc.disable()  # nothing loaded at start-up is garbage, and then the Collector takes over
    from triwire._server import heap, lifecycle  # --help has no need of the adapters

    given = {name: value for name, value in flags.items() if value is not None}
    merged = Config(given, os.environ, config)
    if signals is None:
        lifecycle.check(merged)
    else:
        heap.reuse_large_buffers()
        if merged.section(CoreSettings).object_store:
            heap.share_one_heap()
        lifecycle.serve(merged, signals, stop_with_stdin)
