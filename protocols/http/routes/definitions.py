"""Exporting and importing everything but messages, in RabbitMQ's `definitions.json` format."""

from typing import Annotated

from msgspec import Meta, Struct

from broker.access import audit
from protocols.http.call import Call
from protocols.http.definitions.document import Definitions
from protocols.http.definitions.dry_run import dry_run
from protocols.http.definitions.export import export
from protocols.http.definitions.importer import Importer
from protocols.http.definitions.report import Report
from protocols.http.operation import Routes
from protocols.http.problems import invalid

route = Routes("Definitions")


class Scope(Struct):
    vhost: Annotated[str, Meta(description="Only this namespace; a cluster needs it.")] = ""


class Options(Struct):
    dry_run: Annotated[bool, Meta(description="Give the report, and change nothing.")] = False
    replace_users: Annotated[bool, Meta(description="Change users whom no import made.")] = False
    without_admin: Annotated[bool, Meta(description="End open access with no admin.")] = False


@route("GET /v1/definitions")
async def export_definitions(call: Call, query: Scope) -> Definitions:
    """Export every namespace's durable definitions, and the users without their passwords."""
    call.node.require_admin(call.user)
    if call.node.cluster is not None and not query.vhost:
        raise invalid("vhost", "a cluster exports one vhost at a time; `triwire export` joins them")
    return await export(call, [query.vhost] if query.vhost else call.visible())


@route("POST /v1/definitions")
async def import_definitions(call: Call, body: Definitions, query: Options) -> Report:
    """Import RabbitMQ's export or Triwire's, and report what could not be carried over.

    What it names is made or changed to match; nothing is deleted. It is safe to repeat.
    """
    call.node.require_admin(call.user)
    if call.namespace in call.node.known:
        call.enter(call.namespace)  # in a cluster, this picks the node that does the work
    options = {"replace_users": query.replace_users, "without_admin": query.without_admin}
    if query.dry_run:
        return await dry_run(call, body, **options)
    report = await Importer(call, body, None, **options).run()
    audit(
        "changed",
        request="POST /v1/definitions",
        by=call.user.name,
        host=call.host,
        at=call.namespace,
    )
    return report
