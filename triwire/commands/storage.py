"""`triwire check`, `repair` and `backup`: the commands that work on a data directory."""

from pathlib import Path

import click

from broker.node import NAMESPACE_KIND, StoredNamespace
from broker.shard import INDEX_BITS, keys
from broker.store import CATALOGUE
from broker.store.local import Findings, Load, back_up, by_number, check_directory, repair_directory
from triwire._server.keys import from_home, reporting_store_errors
from triwire._server.settings import ServerSettings

DIRECTORY = click.Path(file_okay=False, path_type=Path)

# The kinds of record that own logs, the field that names one, and what its logs' numbers are.
OWNERS = (
    ("topic", "name", "partition"),
    ("queue", "name", "priority"),
    ("session", "name", "priority"),
    ("share", "text", "priority"),
)


data_dir_option = click.option(
    "--data-dir",
    type=DIRECTORY,
    callback=lambda _context, _option, given: from_home(str(given), "--data-dir"),
    envvar="TRIWIRE_DATA_DIR",
    default=ServerSettings.data_dir,
    show_default=True,
    help="The data directory.",
)


@click.command()
@data_dir_option
def check(data_dir: Path) -> None:
    """Verify a stopped broker's data directory."""
    with reporting_store_errors():
        findings = check_directory(data_dir, _owner)
    _require_whole(findings, data_dir)
    click.echo(f"{data_dir} is whole: {_contents(findings)}")


@click.command()
@data_dir_option
def repair(data_dir: Path) -> None:
    """Salvage a damaged data directory, and list what is gone."""
    with reporting_store_errors():
        findings, set_aside = repair_directory(data_dir, _owner)
    _show(findings)
    if set_aside is None:
        click.echo(f"{data_dir} is whole, and was left as it is: {_contents(findings)}")
    else:
        click.echo(f"{data_dir} is repaired: {_contents(findings)}")
        click.echo(f"the old files are in {set_aside}; delete it when you no longer want them")


@click.command()
@data_dir_option
@click.argument("target", type=DIRECTORY)
def backup(data_dir: Path, target: Path) -> None:
    """Copy a data directory, in use or not, to the new directory TARGET.

    To restore, serve with --data-dir TARGET, or put a copy of it in the old one's place.
    """
    with reporting_store_errors():
        findings = back_up(data_dir, target, _owner)
    _require_whole(findings, target)
    click.echo(f"backed up {data_dir} to {target} and checked it: {_contents(findings)}")


def _owner(shard: str, log: int, load: Load) -> str:
    owner, index = divmod(log, 1 << INDEX_BITS)
    records = load(CATALOGUE, *keys.under(NAMESPACE_KIND))
    namespaces = [keys.unpack(value, StoredNamespace) for _, value in records]
    namespace = next((each.name for each in namespaces if each.shard == shard), shard)
    for kind, field, part in OWNERS:
        for _, value in load(shard, *keys.under(kind, owner)):
            name = keys.unpack(value, dict[str, object])[field]
            which = f", {part} {index}" if index or kind == "topic" else ""
            return f"namespace {namespace!r}, {kind} {name!r}{which}"
    return by_number(shard, log, load)


def _show(findings: Findings) -> None:
    for line in findings.lines():
        click.echo(line)


def _require_whole(findings: Findings, directory: Path) -> None:
    _show(findings)
    if findings.damage:
        raise click.ClickException(
            f"{directory} is damaged; restore a backup, or run `triwire repair` to keep the rest"
        )


def _contents(findings: Findings) -> str:
    return (
        f"logs {findings.logs}, entries {findings.entries} "
        f"({findings.entry_bytes} bytes), keys {findings.keys}"
    )
