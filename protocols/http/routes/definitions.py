"""Exporting and importing everything but messages, in RabbitMQ's `definitions.json` format."""

from typing import Annotated

from msgspec import Meta, Struct

from protocols.http.call import Call
from protocols.http.definitions.document import Definitions, Report
from protocols.http.definitions.export import export
from protocols.http.definitions.importer import Importer
from protocols.http.operation import Routes
from protocols.http.problems import invalid

route = Routes("Definitions")


class Scope(Struct):
    vhost: Annotated[str, Meta(description="Only this namespace; a cluster needs it.")] = ""


@route("GET /v1/definitions")
async def export_definitions(call: Call, query: Scope) -> Definitions:
    """Export every namespace's durable definitions, and the users without their secrets."""
    call.node.require_admin(call.user)
    if call.node.cluster is not None and not query.vhost:
        raise invalid("vhost", "a cluster exports one vhost at a time; `triwire export` joins them")
    return await export(call, [query.vhost] if query.vhost else call.visible())


@route("POST /v1/definitions", audited=True)
async def import_definitions(call: Call, body: Definitions) -> Report:
    """Import RabbitMQ's export or Triwire's, and report what could not be carried over.

    What it names is made or changed to match; nothing is deleted. It is safe to repeat.
    """
    call.node.require_admin(call.user)
    if call.namespace in call.node.known:
        call.enter(call.namespace)  # in a cluster, this picks the node that does the work
    return await Importer(call, body).run()
