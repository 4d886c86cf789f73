"""`triwire queue` and `triwire redrive`."""

from typing import Any, Final

import click

from protocols.http.declarations import QueueFields
from triwire.commands.changes import change_options, put_with_care
from triwire.commands.display import Display, fields, progress, table
from triwire.commands.field_options import options_of, read_duration
from triwire.commands.remote import Remote, listing_options, over_rest

REDRIVE_STEP: Final = 2000
_STAYED: Final = {
    "not_dead": "{:,} not dead",
    "full": "{:,} found their queue full",
    "gone": "{:,} died in a queue or group that is gone (try --to)",
    "forbidden": "{:,} died in a queue or group that you may not write to (try --to)",
}


@click.group()
def queue() -> None:
    """List, make, inspect and empty queues."""


@queue.command("list")
@over_rest
@listing_options
def list_queues(remote: Remote, display: Display, **query: str | None) -> None:
    """List queues."""
    columns = "name ready unacked delayed ready_bytes consumers access"
    display.listing(remote.listing(["queues"], **query), columns, "no queues")


@queue.command()
@over_rest
@click.argument("name")
def show(remote: Remote, display: Display, name: str) -> None:
    """Show a queue's settings, state and consumers."""
    view = remote.call("GET", ["queues", name])
    consumers = remote.listing(["queues", name, "consumers"])
    display.result(view, fields(view), table(consumers, "name protocol active delivered unacked"))


@queue.command("set")
@over_rest
@click.argument("name")
@change_options
@options_of(QueueFields)
def set_queue(remote: Remote, display: Display, name: str, **options: Any) -> None:
    """Make a queue, or change the settings given."""
    display.record(put_with_care(remote, ["queues", name], options))


@queue.command()
@over_rest
@click.argument("name")
def delete(remote: Remote, display: Display, name: str) -> None:
    """Delete a queue and its messages."""
    remote.delete(display, "queue", ["queues", name])


@queue.command()
@over_rest
@click.argument("name")
def purge(remote: Remote, display: Display, name: str) -> None:
    """Drop a queue's messages, but for the unacknowledged."""
    answer = remote.call("POST", ["queues", name, "purge"])
    display.result(answer, f"purged {answer['purged']:,}")


@queue.command()
@over_rest
@click.argument("name")
@click.option("-n", "--count", default=20, show_default=True)
@click.option("--delayed", is_flag=True, help="Those that wait for their x-delay.")
def peek(remote: Remote, display: Display, name: str, count: int, delayed: bool) -> None:
    """Show a queue's first messages, and leave them there."""
    path = ["queues", name, "delayed" if delayed else "messages"]
    columns = "due_at" if delayed else "offset state deliveries"
    messages = remote.call("GET", path, limit=count)["messages"]
    display.messages(messages, f"{columns} arrived_at subject died body")


@queue.command()
@over_rest
@click.argument("name")
@click.option("-n", "--count", default=1, show_default=True)
@click.option("--wait", default="0", type=read_duration, metavar="TIME", help="For the first.")
def receive(remote: Remote, display: Display, name: str, count: int, wait: int) -> None:
    """Take messages from a queue, and acknowledge them once they are printed."""
    remote.extend_timeout(wait)
    poll = {"max": count, "wait_ms": wait, "consumer": "command line"}
    messages = remote.call("POST", ["queues", name, "receive"], poll)["messages"]
    display.messages(messages, "deliveries arrived_at subject key body")
    remote.call("POST", ["queues", name, "ack"], {"receipts": [m["receipt"] for m in messages]})


@click.command()
@over_rest
@click.argument("name")
@click.option("--to", metavar="QUEUE", help="By default, each goes back to where it died.")
@click.option("--max", "most", type=click.IntRange(1), help="Move no more than so many.")
def redrive(remote: Remote, display: Display, name: str, to: str | None, most: int | None) -> None:
    """Move the dead messages of queue NAME back for another try."""
    ready = remote.call("GET", ["queues", name])["ready"]
    total = min(ready, most or ready)  # those that die again meanwhile wait for next time
    report: dict[str, Any] = {"moved": 0, "skipped": 0, "remaining": ready}
    with progress("moved", total) as advance:
        while asked := min(total - report["moved"], REDRIVE_STEP):
            # Those that were skipped are still at the head, and are counted again.
            step = remote.call("POST", ["queues", name, "redrive"], {"to": to, "max": asked})
            report = step | {"moved": report["moved"] + step["moved"]}
            advance(step["moved"])
            if step["moved"] < asked:
                break
    display.result(report, f"moved {report['moved']:,}; {report['remaining']:,} remain")
    if reasons := report.get("reasons"):
        why = ", ".join(_STAYED[reason].format(count) for reason, count in reasons.items())
        raise click.ClickException(f"{report['skipped']:,} could not be moved: {why}")
