"""The health checks. Each is 200 if it passes, and otherwise 503 with the reason."""

from http import HTTPStatus
from typing import Any, Final

from broker.errors import Invalid
from protocols.http.management.call import Call
from protocols.http.management.errors import not_served
from protocols.http.management.gathering import from_nodes
from protocols.http.management.nodes import listeners, own_view
from protocols.http.management.routes import ManagementRoutes, Reply, Row

route = ManagementRoutes()

_CHECKS: Final = "GET /api/health/checks"
_ALARMS: Final = {"mem_alarm": "memory", "disk_free_alarm": "disk"}
_SYNONYMS: Final = {
    **dict.fromkeys(("amqp091", "amqp0-9-1", "amqp0.9.1", "amqp0_9_1"), "amqp"),
    **dict.fromkeys(("mqtt3.1", "mqtt311", "mqtt3.1.1", "mqtt5"), "mqtt"),
    **dict.fromkeys(("management", "web-mqtt", "http/web-mqtt"), "http"),
    "amqps": "amqp/ssl",
    "mqtts": "mqtt/ssl",
}


@route(f"{_CHECKS}/alarms")
async def check_alarms(call: Call) -> Reply:
    return _without_alarms(await from_nodes(call, own_view(call)))


@route(f"{_CHECKS}/local-alarms")
async def check_local_alarms(call: Call) -> Reply:
    return _without_alarms([own_view(call)])


@route(
    f"{_CHECKS}/is-in-service",
    f"{_CHECKS}/metadata-store/initialized",
    f"{_CHECKS}/metadata-store/initialized/with-data",
    "GET /api/healthchecks/node",
)
async def check_in_service(call: Call) -> Reply:
    return _verdict(call.node.ready, "the node is not ready")


@route(f"{_CHECKS}/ready-to-serve-clients")
async def check_ready(call: Call) -> Reply:
    busy = call.node.admission.shortage()
    return _verdict(call.node.ready and busy is None, str(busy or "the node is not ready"))


@route(f"{_CHECKS}/below-node-connection-limit")
async def check_connections(call: Call) -> Reply:
    room = call.node.sockets < call.node.settings.max_connections
    return _verdict(room, "node connection limit is reached (max_connections)")


@route(f"{_CHECKS}/virtual-hosts")
async def check_vhosts(call: Call) -> Reply:
    node, down = call.node, []
    for name in node.known:
        owner = node.owner(name)
        if name not in node.namespaces and (owner is None or owner.id == node.id):
            down.append(name)
    shown = sorted(set(down) & set(call.visible()))
    return _verdict(not down, "Some virtual hosts are down", **{"virtual-hosts": shown})


@route(f"{_CHECKS}/node-is-quorum-critical", f"{_CHECKS}/node-is-mirror-sync-critical")
async def check_replicas(call: Call) -> Reply:
    """No queue depends on a node for a replica: in a cluster, PostgreSQL holds the data."""
    return Reply(HTTPStatus.OK, {"status": "ok"})


@route(f"{_CHECKS}/port-listener/{{port}}")
async def check_port(call: Call, port: str) -> Reply:
    if not (port.isascii() and port.isdigit() and len(port) <= 5):
        raise Invalid(f"{port!r:.40} is not a port")
    ports = [each["port"] for each in listeners(call)]
    if int(port) in ports:
        return Reply(HTTPStatus.OK, {"status": "ok", "port": int(port)})
    return _verdict(False, "No active listener", missing=int(port), ports=ports)


@route(f"{_CHECKS}/protocol-listener/{{names}}", f"{_CHECKS}/protocol-listener/{{names}}/{{more}}")
async def check_protocols(call: Call, names: str, more: str = "") -> Reply:
    wanted = (f"{names}/{more}" if more else names).lower().split(",")
    protocols = sorted({each["protocol"] for each in listeners(call)})
    if absent := [each for each in wanted if _SYNONYMS.get(each, each) not in protocols]:
        return _verdict(False, "No active listener", missing=absent, protocols=protocols)
    return Reply(HTTPStatus.OK, {"status": "ok", "protocols": protocols})


@route(f"{_CHECKS}/certificate-expiration/{{within}}/{{unit}}")
async def check_certificates(call: Call, within: str, unit: str) -> Reply:
    if unit.lower() not in ("days", "weeks", "months", "years") or not within.isdigit():
        raise Invalid("the time must be a number of days, weeks, months or years")
    if any(each.tls for each in call.node.admission.listeners.values()):
        raise not_served("check of when its certificates expire")
    return Reply(HTTPStatus.OK, {"status": "ok"})


@route("GET /api/aliveness-test/{vhost}")
async def check_aliveness(call: Call, vhost: str) -> Reply:
    refusal = call.vhost(vhost).shard.refusal
    return _verdict(not refusal, refusal)


def _verdict(passed: bool, reason: str, **details: Any) -> Reply:
    if passed:
        return Reply(HTTPStatus.OK, {"status": "ok"})
    return Reply(HTTPStatus.SERVICE_UNAVAILABLE, {"status": "failed", "reason": reason, **details})


def _without_alarms(nodes: list[Row]) -> Reply:
    alarms = [
        {"node": node["name"], "resource": resource}
        for node in nodes
        for field, resource in _ALARMS.items()
        if node[field]
    ]
    return _verdict(not alarms, "resource alarm(s) in effect", alarms=alarms)
