"""`triwire topic` and `triwire group`."""

from typing import Any, Final

import click

from protocols.http.declarations import GroupFields, TopicFields
from triwire.commands.changes import agree, change_options, put_with_care
from triwire.commands.display import Display, fields, table
from triwire.commands.field_options import options_of
from triwire.commands.remote import Command, Remote, listing_options, over_rest

END: Final = 2**62  # past the end of any partition


@click.group()
def topic() -> None:
    """List, make and inspect topics."""


@topic.command("list")
@over_rest
@listing_options
def list_topics(remote: Remote, display: Display, **query: str | None) -> None:
    """List topics."""
    columns = "name partitions messages bytes retention_hours fifo"
    display.listing(remote.listing(["topics"], **query), columns, "no topics")


@topic.command("show")
@over_rest
@click.argument("name")
def show_topic(remote: Remote, display: Display, name: str) -> None:
    """Show a topic's settings and offsets, and any transactions that hold its records back."""
    view = remote.call("GET", ["topics", name])
    columns = "partition transactional_id began_at times_out_at offset waiting"
    holds = table(view.get("open_transactions", ()), columns)
    tiered = view.get("remote_storage") or view.get("remote_bytes")
    store = remote.call("GET", ["overview"])["node"]["object_store"] if tiered else None
    placed = " local_bytes remote_bytes upload_backlog_bytes" if tiered else ""
    display.result(
        view,
        fields(view, "offsets", "open_transactions"),
        table(view["offsets"], f"partition start end bytes records{placed}"),
        fields({"object_store": store["url"], "requests": store["requests"]}) if store else "",
        holds and f"Open transactions hold records back from the mesh:\n{holds}",
    )


@topic.command("set")
@over_rest
@click.argument("name")
@change_options
@options_of(TopicFields)
def set_topic(remote: Remote, display: Display, name: str, **options: Any) -> None:
    """Make a topic, or change the settings given."""
    view = put_with_care(remote, ["topics", name], options)
    display.record(view, "offsets", "open_transactions")


@topic.command("delete")
@over_rest
@click.argument("name")
def delete_topic(remote: Remote, display: Display, name: str) -> None:
    """Delete a topic, its messages and its groups."""
    remote.delete(display, "topic", ["topics", name])


@topic.command()
@over_rest
@click.argument("name")
@click.option("--partition", type=int, help="By default, each in turn.")
@click.option("--offset", type=int, help="Start here. By default, the latest are shown.")
@click.option("--time", help="Start at this ISO 8601 time.")
@click.option("-n", "--count", default=10, show_default=True, help="From each partition.")
def peek(remote: Remote, display: Display, name: str, count: int, **start: Any) -> None:
    """Show a topic's messages."""
    everything = range(remote.call("GET", ["topics", name])["partitions"])
    partition, offset = start["partition"], start["offset"]
    where = {"offset": offset, "time": start["time"], "limit": count}
    if offset is None and not start["time"]:
        where["before"] = END
    messages = []
    for index in everything if partition is None else [partition]:
        found = remote.call("GET", ["topics", name, "messages"], None, partition=index, **where)
        messages += found["messages"]
    display.messages(messages, "partition offset timestamp arrived_at key body")


@topic.command()
@over_rest
@click.argument("name")
@click.argument("text", required=False)
@click.option("--key", help="The whole key.")
@click.option("--key-hex", help="The whole key, in hex.")
@click.option("-H", "--header", metavar="NAME[=VALUE]")
@click.option("--since", help="Start at this ISO 8601 time.")
@click.option("--partition", type=int, help="By default, each in turn.")
@click.option("-n", "--count", "limit", default=100, show_default=True, help="Stop after so many.")
def search(remote: Remote, display: Display, name: str, **query: Any) -> None:
    """Find a topic's messages by key, by header, or by TEXT in any case."""
    lines = [line for line in remote.stream(["topics", name, "search"], **query) if line]
    if not lines or not lines[-1].get("done"):
        raise click.ClickException("the broker ended the search early")
    found = [line for line in lines if "searched" not in line]
    display.messages(found, "partition offset timestamp arrived_at key body")


@click.group()
def group() -> None:
    """See the lag of Kafka's groups and shared ones, and reset them."""


def _of_topic(command: Command) -> Command:
    return click.argument("topic")(click.argument("name")(command))


@group.command("list")
@over_rest
@click.argument("topic", required=False)
@listing_options
def list_groups(remote: Remote, display: Display, topic: str | None, **query: str | None) -> None:
    """List the groups of TOPIC, or of every topic, with their backlog."""
    groups = remote.listing(["topics", topic, "groups"] if topic else ["groups"], **query)
    display.listing(groups, "name topic kind state consumers backlog", "no groups")


@group.command()
@over_rest
@_of_topic
def lag(remote: Remote, display: Display, topic: str, name: str) -> None:
    """Show a group's settings, and its lag in each partition."""
    _show_group(display, remote.call("GET", ["topics", topic, "groups", name]))


@group.command("set")
@over_rest
@_of_topic
@change_options
@options_of(GroupFields)
def set_group(remote: Remote, display: Display, topic: str, name: str, **options: Any) -> None:
    """Make a shared group, or change the settings given."""
    _show_group(display, put_with_care(remote, ["topics", topic, "groups", name], options))


@group.command()
@over_rest
@_of_topic
@click.option("--to", required=True, help="earliest, latest, an ISO 8601 time, or 0=120,1=95.")
@click.option("-y", "--yes", is_flag=True, help="Skip messages without asking.")
def reset(remote: Remote, display: Display, topic: str, name: str, to: str, yes: bool) -> None:
    """Move a group, to replay messages or to skip them."""
    path = ["topics", topic, "groups", name, "reset"]
    body = {"to": _offsets(to) if "=" in to else to}
    if skipped := remote.call("POST", [*path, "preview"], body)["skipped"]:
        agree(f"this skips {skipped:,} message(s)", yes)
    _show_group(display, remote.call("POST", path, body))


@group.command("delete")
@over_rest
@_of_topic
def delete_group(remote: Remote, display: Display, topic: str, name: str) -> None:
    """Delete a shared group, or a Kafka group's offsets in TOPIC."""
    remote.delete(display, "group", ["topics", topic, "groups", name])


def _offsets(text: str) -> dict[int, int]:
    try:
        pairs = [each.split("=") for each in text.split(",")]
        return {int(partition): int(offset) for partition, offset in pairs}
    except ValueError:
        raise click.UsageError(f"--to {text!r} must be PARTITION=OFFSET, with commas") from None


def _show_group(display: Display, view: dict[str, Any]) -> None:
    offsets = table(view.get("offsets", ()), "partition offset end backlog")
    display.result(view, fields(view, "offsets"), offsets)
