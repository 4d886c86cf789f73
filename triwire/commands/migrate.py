"""`triwire migrate`: moves a data directory into a cluster."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final

import click

from broker.node import migrate_directory
from broker.store import Transfer
from broker.store.local import LocalStore, SystemHost, require
from broker.store.objects import hand_over
from triwire._server.keys import needing_extra, reporting_store_errors
from triwire.commands.storage import data_dir_option

LEASE_MS: Final = 30_000


@click.command()
@data_dir_option
@click.option(
    "--store",
    envvar="TRIWIRE_STORE",
    required=True,
    help="The postgresql:// URL of a database that no node has used.",
)
def migrate(data_dir: Path, store: str) -> None:
    """Copy a stopped broker's data directory into a new cluster, and verify the copy."""
    transfer = Transfer()
    with needing_extra("postgres", "a cluster"):
        from broker.store.postgres import PostgresStore
    with reporting_store_errors(), ExitStack() as stack:
        require(SystemHost(data_dir))
        source = stack.enter_context(closing(LocalStore(data_dir, transfer.post)))
        target = PostgresStore(store, transfer.post, "migrate", LEASE_MS, serving=False)
        stack.callback(target.close)

        def begin(size: int) -> None:
            bar = click.progressbar(length=size, label="Copying and checking", file=sys.stderr)
            transfer.progress = stack.enter_context(bar).update

        count = migrate_directory(transfer, source, target, begin)
        url = hand_over(transfer, source, target)
    click.echo(f"copied and verified {count} namespace(s) from {data_dir}; serve with --store")
    if url is not None:
        click.echo(f"its objects stay where they are, so give every node --object-store {url}")
