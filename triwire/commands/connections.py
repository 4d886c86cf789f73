"""`triwire connection`."""

import click

from triwire.commands.display import Display, table
from triwire.commands.remote import Remote, listing_options, over_rest


@click.group()
def connection() -> None:
    """List and close Kafka, AMQP and MQTT connections."""


@connection.command("list")
@over_rest
@listing_options
def list_connections(remote: Remote, display: Display, **query: str | None) -> None:
    """List connections."""
    found = remote.listing(["connections"], **query)
    rows = [each | {"id": str(each["id"]), "port": str(each["port"])} for each in found]
    columns = "id protocol name user host port connected_at consumers"
    display.result(found, table(rows, columns) or "no connections")


@connection.command()
@over_rest
@click.argument("id", required=False)
@click.option("--of", metavar="USER", help="Close all of this user's, in every namespace.")
def close(remote: Remote, display: Display, id: str | None, of: str | None) -> None:
    """Close the connection ID, or all of a user's."""
    if (id is None) == (of is None):
        raise click.UsageError("give either an ID or --of")
    if id is not None:
        remote.call("DELETE", ["connections", id])
        closed = 1
    else:
        names = [each["name"] for each in remote.listing(["namespaces"])]
        answers = (remote.call("DELETE", ["connections"], user=of, namespace=it) for it in names)
        closed = sum(answer["closed"] for answer in answers)
    display.result({"closed": closed}, f"closed {closed:,}")
