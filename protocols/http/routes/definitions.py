"""Exporting and importing everything but messages, in RabbitMQ's `definitions.json` format."""

from protocols.http.call import Call
from protocols.http.definitions.document import Definitions, Report
from protocols.http.definitions.export import export
from protocols.http.definitions.importer import Importer
from protocols.http.operation import Routes

route = Routes("Definitions")


@route("GET /v1/definitions")
async def export_definitions(call: Call) -> Definitions:
    """Export every namespace's durable definitions, and the users without their secrets."""
    call.node.require_admin(call.user)
    return export(call)


@route("POST /v1/definitions", audited=True)
async def import_definitions(call: Call, body: Definitions) -> Report:
    """Import RabbitMQ's export or Triwire's, and report what could not be carried over.

    What it names is made or changed to match; nothing is deleted. It is safe to repeat.
    """
    call.node.require_admin(call.user)
    return await Importer(call, body).run()
