"""Client quotas: those of users, Kafka's client ids and addresses, and the default of each."""

from typing import Any

from broker.access import Entity
from protocols.http.call import Call
from protocols.http.client_quotas import ClientQuotaFields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Users")


def _view(entry: tuple[Entity, dict[str, Any]]) -> ClientQuotaFields:
    fields = dict.fromkeys(ClientQuotaFields.__struct_fields__) | entry[0]._asdict() | entry[1]
    return ClientQuotaFields(**fields)


def _name(entry: tuple[Entity, object]) -> str:
    return " ".join(filter(None, entry[0]))


@route("GET /v1/quotas")
async def list_quotas(call: Call, query: Listing) -> Page[ClientQuotaFields]:
    """List the entities that have a quota on a rate."""
    entries = await call.each(call.node.client_quotas.visible(call.client))
    return await page(call, entries, query, _name, _view)


@route("PUT /v1/quotas")
async def put_quotas(call: Call, body: ClientQuotaFields) -> ClientQuotaFields:
    """Change the quotas given, for the entity that `user`, `client_id` and `ip` name."""
    quotas = call.node.client_quotas
    quotas.alter(call.client, body.entity(), body.changes())
    view = _view((body.entity(), quotas.of(body.entity())))
    await call.catalogue_durable()
    return view
