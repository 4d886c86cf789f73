"""`triwire status`: traffic, backlog, alarms and nodes at a glance."""

import time

import click

from triwire.commands.display import Display, fields, printable, table
from triwire.commands.remote import Remote, over_rest


@click.command()
@over_rest
@click.option("--rates", is_flag=True, help="Watch for a second, and show messages a second.")
def status(remote: Remote, display: Display, rates: bool) -> None:
    """Show a running broker's traffic, backlog and alarms."""
    overview = remote.call("GET", ["overview"])
    if rates:
        time.sleep(1)  # a rate is over the time since the previous look, which may be days ago
        overview = remote.call("GET", ["overview"])
    overview["nodes"] = remote.listing(["nodes"])
    dead = {each["name"]: each["backlog"] for each in remote.listing(["dead-queues"])}
    node = overview["node"]
    summary = {
        **{name: node[name] for name in ("ready", "started_at", "memory_bytes")},
        **{name: node[name] for name in ("disk_used_bytes", "disk_free_bytes")},
        **({"object_store": node["object_store"]} if node.get("object_store") else {}),
        **{name: overview[name] for name in ("namespace", "queues", "topics", "groups")},
        "unrouted": overview["unrouted"],
        "discarded": {reason: count for reason, count in overview["discarded"].items() if count},
        "dead_queues": {name: count for name, count in dead.items() if count},
    }
    traffic = [{"protocol": name, **totals} for name, totals in overview["protocols"].items()]
    flow = "published publish_rate delivered deliver_rate" if rates else "published delivered"
    spread = any(each.get("partition_shards") for each in overview["nodes"])
    alarms = "\n".join(f"ALARM {printable(each['detail'])}" for each in overview["alarms"])
    display.result(
        overview,
        fields(summary),
        table(traffic, f"protocol connections {flow} backlog"),
        table(overview["nodes"], "name id live draining namespaces" + " partition_shards" * spread),
        alarms or "no alarms",
    )
