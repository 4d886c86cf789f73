"""Vhosts, which are the core's namespaces."""

from functools import partial

from broker.access import MONITORING, Expressions
from broker.arguments import UNDEFINED
from broker.node import Client, StoredNamespace
from broker.shard import Limits
from protocols.http.management import figures
from protocols.http.management.call import ADMINISTRATOR, MANAGEMENT, Call
from protocols.http.management.errors import not_served
from protocols.http.management.gathering import from_vhosts
from protocols.http.management.listing import Columns, Filter, Listed, of_rows, selected
from protocols.http.management.permissions import change_rights
from protocols.http.management.routes import (
    Body,
    ManagementRoutes,
    Reply,
    Row,
    Tags,
    made,
    split_tags,
)

route = ManagementRoutes(ADMINISTRATOR)


class VhostDeclaration(Body):
    description: str | None = None
    tags: Tags | None = None
    default_queue_type: str | None = None
    defaultqueuetype: str | None = None  # as RabbitMQ before 3.13 spelled it
    tracing: bool | None = None


@route("GET /api/vhosts", needs=MANAGEMENT)
async def list_vhosts(call: Call, query: Filter) -> Listed:
    """Those that the user may enter; to a monitor, the names and settings of the others too."""
    activity, known = await from_vhosts(call, partial(_activity, call)), call.node.known
    names = sorted(known) if call.has_tag(MONITORING) else call.visible()
    rows = [_view(known[name]) | activity.get(name, {}) for name in names if name in known]
    return await of_rows(call, query, rows)


@route("GET /api/vhosts/{vhost}")
async def get_vhost(call: Call, vhost: str, query: Columns) -> Row:
    client = call.enter(vhost)
    return selected(_view(call.node.known[vhost]) | await _activity(call, client), query)


@route("PUT /api/vhosts/{vhost}")
async def put_vhost(call: Call, vhost: str, body: VhostDeclaration) -> Reply:
    if body.tracing:
        raise not_served("firehose, so tracing cannot be on; see /v1/trace")
    call.at_one_node()
    before = call.node.known.get(vhost)
    details = {"description": body.description or "", "tags": split_tags(body.tags or "")}
    if (kind := body.default_queue_type or body.defaultqueuetype or UNDEFINED) != UNDEFINED:
        details["default_queue_type"] = kind
    call.node.put_namespace(call.user, vhost, before.limits if before else Limits(), **details)
    if before is None and call.user.name in call.node.users.accounts:
        await change_rights(call, call.user.name, vhost, permissions=Expressions(".*", ".*", ".*"))
    await call.catalogue_durable()
    return made(before is None)


@route("DELETE /api/vhosts/{vhost}")
async def delete_vhost(call: Call, vhost: str) -> None:
    call.node.delete_namespace(call.user, vhost)
    await call.catalogue_durable()


def _view(record: StoredNamespace) -> Row:
    metadata = {
        "description": record.description,
        "tags": record.tags,
        "default_queue_type": record.default_queue_type,
    }
    flags = {"tracing": False, "protected_from_deletion": False}
    return {"name": record.name, **metadata, "metadata": metadata, **flags, "cluster_state": {}}


async def _activity(call: Call, client: Client) -> Row:
    counts, key = await figures.vhost_counts(call, client), (client.namespace.name, "vhost")
    return {
        "cluster_state": {figures.node_name(call.node): "running"},
        **counts["queue_totals"],
        "message_stats": figures.with_rates(call, key, counts["message_stats"]),
    }
