"""The overview of the whole broker, and its nodes."""

import os
import sys
from functools import partial
from typing import Final

from broker.access import MONITORING
from broker.arguments import CLASSIC, DELAYED
from broker.errors import missing
from broker.routing import TYPES
from protocols.http import stats
from protocols.http.management import figures
from protocols.http.management.call import Call
from protocols.http.management.gathering import from_nodes, from_vhosts
from protocols.http.management.listing import Columns, Filter, Listed, of_rows, selected
from protocols.http.management.routes import ManagementRoutes, Row

route = ManagementRoutes()

_NOTHING: Final = {
    "object_totals": ("connections", "channels", "consumers", "exchanges", "queues"),
    "queue_totals": ("messages", "messages_ready", "messages_unacknowledged"),
    "message_stats": ("publish", "deliver_get"),
}
# rabbitmqadmin cannot read an overview without these, which Triwire does not count.
_UNCOUNTED: Final = {
    "erlang_version": "",
    "erlang_full_version": "",
    "statistics_db_event_queue": 0,
    "churn_rates": dict.fromkeys(
        (
            *("connection_created", "connection_closed", "channel_created", "channel_closed"),
            *("queue_declared", "queue_created", "queue_deleted"),
        ),
        0,
    ),
}


@route("GET /api/overview")
async def rabbit_overview(call: Call, query: Columns) -> Row:
    """Totals over the namespaces that the user may enter."""
    parts = (await from_vhosts(call, partial(figures.vhost_counts, call))).values()
    objects, messages, traffic = (
        figures.summed([dict.fromkeys(names, 0), *(each[section] for each in parts)])
        for section, names in _NOTHING.items()
    )
    key, monitor = ("user", call.user.name), call.has_tag(MONITORING)
    row = {
        "product_name": "Triwire",
        "product_version": call.amqp.version,
        "rabbitmq_version": call.amqp.rabbitmq_version,
        "management_version": call.amqp.rabbitmq_version,
        "cluster_name": call.node.cluster_id,
        "node": figures.node_name(call.node),
        "rates_mode": "basic",
        "default_queue_type": CLASSIC,
        "exchange_types": [{"name": each, "enabled": True} for each in (*TYPES, DELAYED)],
        "listeners": listeners(call) if monitor else [],
        "object_totals": objects,
        "queue_totals": figures.with_rates(call, key, messages),
        "message_stats": figures.with_rates(call, key, traffic),
    }
    return selected(row | _UNCOUNTED, query)


@route("GET /api/version")
async def get_version(call: Call) -> str:
    return call.amqp.rabbitmq_version


@route("GET /api/cluster-name")
async def get_cluster_name(call: Call) -> Row:
    return {"name": call.node.cluster_id}


@route("GET /api/nodes", needs=MONITORING)
async def list_nodes(call: Call, query: Filter) -> Listed:
    return await of_rows(call, query, await _nodes(call))


@route("GET /api/nodes/{name}", needs=MONITORING)
async def get_node(call: Call, name: str, query: Columns) -> Row:
    for row in await _nodes(call):
        if row["name"] == name:
            return selected(row, query)
    raise missing("node", name)


def listeners(call: Call) -> list[Row]:
    """This node's, with RabbitMQ's names for their protocols."""
    rows = []
    for each in call.node.admission.listeners.values():
        secure = "https" if each.protocol == "http" else f"{each.protocol}/ssl"
        protocol, node = secure if each.tls else each.protocol, figures.node_name(call.node)
        place = {"ip_address": each.host, "port": each.port, "tls": each.tls}
        rows.append({"node": node, "protocol": protocol, **place})
    return rows


def own_view(call: Call) -> Row:
    node, free = call.node, call.node.store.usage().free
    row = {
        "name": figures.node_name(node),
        "type": "disc",
        "running": True,
        "being_drained": node.closing,
        "partitions": [],
        "uptime": node.clock.now() - node.started_at,
        "os_pid": str(os.getpid()),
        "processors": 1,
        "mem_used": node.resident_bytes(),
        "mem_limit": stats.memory_threshold(call),
        "mem_alarm": bool(node.memory.alarm),
        "disk_free_alarm": node.disk_low,
        "sockets_used": node.sockets,
        "sockets_total": node.settings.max_connections,
        "rabbitmq_version": call.amqp.rabbitmq_version,
    }
    return row if free == sys.maxsize else {**row, "disk_free": free}


async def _nodes(call: Call) -> list[Row]:
    found = {each["name"]: each for each in await from_nodes(call, own_view(call))}
    for member in call.node.cluster.view.members.values() if call.node.cluster else ():
        silent = {"name": member.name, "type": "disc", "running": False, "being_drained": False}
        found.setdefault(member.name, silent)
    return [row for _, row in sorted(found.items())]
