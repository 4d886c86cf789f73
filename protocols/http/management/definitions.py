"""Exporting and importing definitions, of the whole broker or of one vhost."""

from email import message_from_bytes
from http import HTTPStatus
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from broker.errors import Invalid, Unavailable
from broker.node import Client
from protocols.http.definitions.document import CONTENT_SECTIONS, Definitions
from protocols.http.definitions.export import export
from protocols.http.definitions.importer import Importer
from protocols.http.definitions.report import Omission
from protocols.http.management.call import ADMINISTRATOR, Call
from protocols.http.management.gathering import from_vhosts
from protocols.http.management.routes import ManagementRoutes, Reply, Row
from protocols.http.relaying import wants_part

route = ManagementRoutes(ADMINISTRATOR)

# The sections that the export of one vhost does not have.
_OF_ALL: Final = (
    "vhosts",
    "users",
    "roles",
    "client_quotas",
    "permissions",
    "topic_permissions",
    "global_parameters",
)
LISTED_OMISSIONS: Final = 20


@route("GET /api/definitions")
async def export_all(call: Call) -> Row:
    async def collect(client: Client) -> Row:
        return await _exported(call, [client.namespace.name])

    if call.node.cluster is None:
        return await _exported(call, call.visible())
    parts = list((await from_vhosts(call, collect)).values())
    if len(parts) < len(call.node.known):
        raise Unavailable("a vhost is down, so the export would not be whole")
    whole = parts[0]
    for section in (name for name, value in whole.items() if isinstance(value, list)):
        records = (each for part in parts for each in part[section])
        unique = dict(await call.each((msgspec.json.encode(each), each) for each in records))
        whole[section] = list(unique.values())
    return whole


@route("GET /api/definitions/{vhost}")
async def export_vhost(call: Call, vhost: str) -> Row:
    """Its records do not name the vhost, so that they can be imported into another."""
    whole = await _exported(call, [vhost])
    for section in (*CONTENT_SECTIONS, "parameters"):
        await call.each(each.pop("vhost", None) for each in whole[section])
    whole["metadata"] = whole["vhosts"][0].get("metadata", {})
    return {name: value for name, value in whole.items() if name not in _OF_ALL}


@route("POST /api/definitions", audited=True)
async def import_all(call: Call, body: Definitions) -> Reply:
    if call.node.cluster is None:
        return _outcome(await _imported(call, body))
    if not wants_part(call.request):
        call.at_one_node()
        await _imported(call, Definitions(vhosts=body.vhosts))
    contents = _by_vhost(call, body)

    async def collect(client: Client) -> list[Omission]:
        sections = contents.get(client.namespace.name)
        return await _imported(call, Definitions(**sections)) if sections else []

    done = await from_vhosts(call, collect, awaited=contents)
    # The rest is users, which may end open access, and records whose vhost is missing or down.
    left = [sections for vhost, sections in contents.items() if vhost not in done]
    rest = {
        name: [each for part in left for each in part.get(name, [])] for name in CONTENT_SECTIONS
    }
    omissions = msgspec.convert([each for part in done.values() for each in part], list[Omission])
    return _outcome(omissions + await _imported(call, replace(body, **rest)))


@route("POST /api/definitions/{vhost}", audited=True)
async def import_vhost(call: Call, vhost: str, body: Definitions) -> Reply:
    call.vhost(vhost)
    return _outcome(await _imported(call, body, vhost))


def uploaded(content_type: str, body: bytes) -> bytes:
    """The definitions that were posted: the body, or a form's `file`, as `curl -F` sends it."""
    if not content_type.startswith("multipart/"):
        return body
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    for part in message_from_bytes(head + body).walk():
        named = part.get_param("name", header="content-disposition") == "file"
        if named and isinstance(data := part.get_payload(decode=True), bytes):
            return data
    raise Invalid("the form has no field named file")


async def _exported(call: Call, vhosts: list[str]) -> Row:
    """Clients expect every section, even one that is empty."""
    definitions, version = await export(call, vhosts), call.amqp.rabbitmq_version
    row: Row = {"rabbit_version": version, "rabbitmq_version": version, "product_name": "Triwire"}
    for section in Definitions.__struct_fields__:
        row[section] = await call.each(map(msgspec.to_builtins, getattr(definitions, section)))
    for policy in row["policies"]:
        policy.pop("operator", None)  # never true in this section, and not RabbitMQ's
    return row


async def _imported(
    call: Call, definitions: Definitions, vhost: str | None = None
) -> list[Omission]:
    return (await Importer(call, definitions, vhost, replace_users=True).run()).skipped


def _by_vhost(call: Call, definitions: Definitions) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for section in CONTENT_SECTIONS:
        for record in getattr(definitions, section):
            sections = found.setdefault(record.vhost or call.namespace, {})
            sections.setdefault(section, []).append(record)
    return found


def _outcome(omissions: list[Omission]) -> Reply:
    """A record that was left out whole is an error, although all the others are now in place."""
    if refused := [each for each in omissions if each.refused]:
        told = (
            f"{each.section} {each.name!r} {each.reason}" for each in refused[:LISTED_OMISSIONS]
        )
        raise Invalid(f"all but {len(refused)} record(s) were imported: {'; '.join(told)}")
    return (
        Reply(HTTPStatus.OK, {"skipped": omissions}) if omissions else Reply(HTTPStatus.NO_CONTENT)
    )
