"""`triwire check`, `repair` and `backup`: the commands that work on a data directory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from broker.store.interface import StoreError
from broker.store.local import backup as backups
from broker.store.local import repair as repairs
from broker.store.local import survey

DIRECTORY = click.Path(file_okay=False, path_type=Path)

data_dir_option = click.option(
    "--data-dir",
    type=DIRECTORY,
    envvar="TRIWIRE_DATA_DIR",
    default="triwire-data",
    show_default=True,
    help="The data directory.",
)


@click.command()
@data_dir_option
def check(data_dir: Path) -> None:
    """Verify a stopped broker's data directory."""
    with _one_line():
        findings = survey.check(data_dir.expanduser())
    _require_whole(findings, data_dir)
    click.echo(f"{data_dir} is whole: {_contents(findings)}")


@click.command()
@data_dir_option
def repair(data_dir: Path) -> None:
    """Salvage a damaged data directory, and list what is gone."""
    with _one_line():
        findings, aside = repairs.repair(data_dir.expanduser())
    _show(findings)
    if aside is None:
        click.echo(f"{data_dir} is whole, and was left as it is: {_contents(findings)}")
    else:
        click.echo(f"repaired {data_dir}, which now holds {_contents(findings)}")
        click.echo(f"the old files are in {aside}; delete it when you no longer want them")


@click.command()
@data_dir_option
@click.argument("target", type=DIRECTORY)
def backup(data_dir: Path, target: Path) -> None:
    """Copy a data directory, in use or not, to the new directory TARGET.

    To restore, serve with --data-dir TARGET, or put a copy of it in the old one's place.
    """
    with _one_line():
        findings = backups.backup(data_dir.expanduser(), target)
    _require_whole(findings, target)
    click.echo(f"backed up {data_dir} to {target} and checked it: {_contents(findings)}")


@contextmanager
def _one_line() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise click.ClickException(str(error)) from None


def _show(findings: survey.Findings) -> None:
    for place in findings.damage:
        click.echo(f"damaged: {place}")
    for loss in findings.lost:
        click.echo(f"lost: {loss}")


def _require_whole(findings: survey.Findings, directory: Path) -> None:
    _show(findings)
    if findings.damage:
        raise click.ClickException(
            f"{directory} is damaged; restore a backup, or run `triwire repair` to keep the rest"
        )


def _contents(findings: survey.Findings) -> str:
    return (
        f"{findings.entries} entries ({findings.entry_bytes} bytes) "
        f"in {findings.logs} logs, and {findings.keys} keys"
    )
