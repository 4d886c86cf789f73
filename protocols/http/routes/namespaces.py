"""Namespaces: their quotas, and how much of them is used."""

from functools import partial

from msgspec import Struct
from msgspec.structs import asdict

from broker.node import Node, StoredNamespace
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import NamespaceFields, shared_fields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Namespaces")


class Use(Struct):
    queues: int
    topics: int
    connections: int
    storage_bytes: int


class ShardView(Struct):
    """A partition shard, and in a cluster the node that has it. `epoch` rises when it moves."""

    shard: int
    node: str | None
    epoch: int


class NamespaceView(NamespaceFields, kw_only=True):
    """Quotas and use. In a cluster `node` serves it, and a listing has `use` only from that one."""

    name: str
    node: str | None
    use: Use | None
    shards: list[ShardView]


def _view(node: Node, record: StoredNamespace) -> NamespaceView:
    name = record.name
    namespace, owner, use = node.namespaces.get(name), node.owner(name), None
    if namespace is not None:
        queues, topics = namespace.queues.by_name, namespace.topics.by_name
        use = Use(len(queues), len(topics), namespace.connections(), namespace.stored_bytes())
    places = map(node.place_of, record.partition_shard_names())
    shards = [ShardView(number, *place) for number, place in enumerate(places)]
    fields = asdict(record.limits) | shared_fields(record, NamespaceFields)
    fields["partition_shards"] = record.shard_count
    return NamespaceView(
        **fields, name=name, node=owner.name if owner else None, use=use, shards=shards
    )


@route("GET /v1/namespaces")
async def list_namespaces(call: Call, query: Listing) -> Page[NamespaceView]:
    """List the namespaces that the user may enter."""
    records = [call.node.known[name] for name in call.visible()]
    return await page(call, records, query, lambda each: each.name, partial(_view, call.node))


@route("PUT /v1/namespaces/{name}")
async def put_namespace(call: Call, name: str, body: NamespaceFields) -> NamespaceView:
    """Make a namespace, or change the fields given. The default one is written `%2F`."""
    declarations.put_namespace(call.node, call.user, name, body)
    view = _view(call.node, call.node.known[name])
    await call.catalogue_durable()
    return view


@route("GET /v1/namespaces/{name}")
async def get_namespace(call: Call, name: str) -> NamespaceView:
    """Show a namespace."""
    return _view(call.node, call.node.known[call.enter(name).namespace.name])


@route("DELETE /v1/namespaces/{name}")
async def delete_namespace(call: Call, name: str) -> None:
    """Delete a namespace and everything in it."""
    call.node.delete_namespace(call.user, name)
    await call.catalogue_durable()
