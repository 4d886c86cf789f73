"""Namespaces: their quotas, and how much of them is used."""

from msgspec import Struct
from msgspec.structs import asdict

from broker.namespace import Namespace
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import QuotaFields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Namespaces")


class Use(Struct):
    queues: int
    topics: int
    connections: int
    storage_bytes: int


class NamespaceView(QuotaFields, kw_only=True):
    """A namespace's quotas and use."""

    name: str
    use: Use


def _view(space: Namespace) -> NamespaceView:
    counts = (len(space.queues.by_name), len(space.topics.by_name), len(space.clients))
    use = Use(*counts, space.stored_bytes())
    return NamespaceView(**asdict(space.quotas.limits), name=space.name, use=use)


@route("GET /v1/namespaces")
async def list_namespaces(call: Call, query: Listing) -> Page[NamespaceView]:
    """List the namespaces that the user may enter."""
    return page((each.space for each in call.everywhere()), query, lambda each: each.name, _view)


@route("PUT /v1/namespaces/{name}")
async def put_namespace(call: Call, name: str, body: QuotaFields) -> NamespaceView:
    """Make a namespace, or change the quotas given. The default one is spelt `%2F`."""
    declarations.put_namespace(call.node, call.user, name, body)
    await call.catalogue_durable()
    return _view(call.enter(name).space)


@route("GET /v1/namespaces/{name}")
async def get_namespace(call: Call, name: str) -> NamespaceView:
    """Show a namespace."""
    return _view(call.enter(name).space)


@route("DELETE /v1/namespaces/{name}")
async def delete_namespace(call: Call, name: str) -> None:
    """Delete a namespace and everything in it."""
    call.node.delete_namespace(call.user, name)
    await call.catalogue_durable()
