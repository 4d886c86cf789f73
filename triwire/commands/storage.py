"""`triwire check`, `repair` and `backup`: the commands that work on a data directory."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import click

from broker.node import NAMESPACE_KIND, StoredNamespace
from broker.shard import INDEX_BITS, keys
from broker.store import CATALOGUE, Transfer
from broker.store.local import (
    Findings,
    Load,
    LocalStore,
    back_up,
    by_number,
    check_directory,
    repair_directory,
)
from broker.store.objects import Bucket, Flaw, Inventory, locate, mend, reconcile
from triwire._server.keys import from_home, reporting_store_errors
from triwire._server.settings import ServerSettings

Command = TypeVar("Command", bound=Callable[..., None])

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


def object_options(command: Command) -> Command:
    url = click.option(
        "--object-store",
        envvar="TRIWIRE_OBJECT_STORE",
        help="Where its objects are, if it has any. By default, where the broker last put them.",
    )
    role = click.option(
        "--object-store-instance-role",
        envvar="TRIWIRE_OBJECT_STORE_INSTANCE_ROLE",
        is_flag=True,
        help="Ask the machine's metadata service for the object store's keys.",
    )
    skip = click.option("--skip-objects", is_flag=True, help="Do not download the objects.")
    return url(role(skip(command)))


@click.command()
@data_dir_option
@object_options
def check(data_dir: Path, **objects: Any) -> None:
    """Verify a stopped broker's data directory, and its objects."""
    with reporting_store_errors():
        findings = check_directory(data_dir, _owner)
        _check_objects(findings, **objects)
    _require_whole(findings, data_dir)
    click.echo(f"{data_dir} is whole: {_contents(findings)}")


@click.command()
@data_dir_option
@object_options
def repair(data_dir: Path, **objects: Any) -> None:
    """Salvage a damaged data directory and its objects, and list what is gone."""
    with reporting_store_errors():
        findings, set_aside = repair_directory(data_dir, _owner)
        transfer, inventory = Transfer(), Inventory(findings.tiered)
        try:
            if inventory.objects and set_aside is not None:
                with closing(LocalStore(data_dir, transfer.post)) as store:
                    reconcile(transfer, store, inventory)
            bucket, flaws = _check_objects(findings, **objects)
        finally:
            _show(findings)
        if bucket is not None and flaws:
            with closing(LocalStore(data_dir, transfer.post)) as store:
                mend(transfer, store, bucket, flaws)
    if set_aside is None and not flaws:
        click.echo(f"{data_dir} is whole, and was left as it is: {_contents(findings)}")
    else:
        click.echo(f"{data_dir} is repaired: {_contents(findings)}")
    if set_aside is not None:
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
    inventory = Inventory(findings.tiered)
    if inventory.objects and inventory.binding is not None:
        click.echo(
            f"its objects in {inventory.binding.url} are not copied; "
            "the broker keeps each for object_store_delete_after_ms once it has no use for it"
        )


def _check_objects(
    findings: Findings,
    object_store: str | None,
    object_store_instance_role: bool,
    skip_objects: bool,
) -> tuple[Bucket | None, list[Flaw]]:
    """Read the objects that a directory points to, and add their flaws to its findings."""
    inventory = Inventory(findings.tiered)
    if not inventory.objects:
        return None, []
    if skip_objects:
        click.echo("the objects are not checked (--skip-objects)")
        return None, []
    url = object_store or (inventory.binding.url if inventory.binding else "")
    bucket = locate(url, object_store_instance_role, os.environ).connect()
    flaws = inventory.verify(bucket)
    for flaw in flaws:
        findings.damage.append(f"the object {bucket.url}/{flaw.name} is {flaw.state}")
        for log, extent, record in flaw.lost:
            offsets = f"offsets {max(extent.base, record.start)} to {extent.end - 1}"
            findings.lost.append(f"{findings.owners[flaw.shard, log]}: {offsets}")
    return bucket, flaws


def _owner(shard: str, log: int, load: Load) -> str:
    owner, index = divmod(log, 1 << INDEX_BITS)
    records = load(CATALOGUE, *keys.under(NAMESPACE_KIND))
    namespaces = [keys.unpack(value, StoredNamespace) for _, value in records]
    holders = (it for it in namespaces if shard in (it.shard, *it.partition_shard_names()))
    namespace = next((each.name for each in holders), shard)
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
    inventory = Inventory(findings.tiered)
    count = len(inventory.objects)
    objects = f", objects {count} ({inventory.size} bytes)" if count else ""
    return (
        f"logs {findings.logs}, entries {findings.entries} "
        f"({findings.entry_bytes} bytes), keys {findings.keys}{objects}"
    )
