"""Connections of every protocol, AMQP's channels, and the consumers of queues."""

from collections.abc import Callable
from functools import partial
from typing import Final

from broker.access import GUEST, MONITORING
from broker.delivery import Acks, Consumer, Dispatcher
from broker.errors import Unavailable, missing
from broker.messages import AMQP, KAFKA, MQTT
from broker.node import Client, close_matching, connections_seen_by
from broker.queues import Queue
from broker.time import date_of
from broker.topics import Topic
from protocols.connection import Connection
from protocols.http.management import figures
from protocols.http.management.call import Call
from protocols.http.management.gathering import from_vhosts
from protocols.http.management.listing import Columns, Filter, Listed, in_vhosts, of_rows, selected
from protocols.http.management.routes import ManagementRoutes, Row

route = ManagementRoutes()

_PROTOCOLS: Final = {AMQP: "AMQP 0-9-1", KAFKA: "Kafka", MQTT: "MQTT"}
_REASON: Final = "Closed via management plugin"


@route("GET /api/connections", "GET /api/vhosts/{vhost}/connections")
async def list_connections(call: Call, query: Filter, vhost: str | None = None) -> Listed:
    async def named(client: Client) -> list[tuple[str, Client]]:
        return [(_name(each), each) for each in await call.task(connections_seen_by(client))]

    return await in_vhosts(call, query, vhost, named, lambda _, each: _connection(call, each))


@route("GET /api/connections/username/{user}")
async def list_connections_of(call: Call, user: str, query: Filter) -> Listed:
    found = await _find(call, lambda each: _user(each) == user, lambda c: [_connection(call, c)])
    return await of_rows(call, query, found)


@route("DELETE /api/connections/username/{user}", audited=True)
async def close_connections_of(call: Call, user: str) -> None:
    await _close(call, lambda each: _user(each) == user)


@route("GET /api/connections/{name}")
async def get_connection(call: Call, name: str, query: Columns) -> Row:
    found = await _find(call, lambda each: _name(each) == name, lambda c: [_connection(call, c)])
    if not found:
        raise missing("connection", name)
    return selected(found[0], query)


@route("DELETE /api/connections/{name}", audited=True)
async def close_connection(call: Call, name: str) -> None:
    if not await _close(call, lambda each: _name(each) == name, unique=True):
        raise missing("connection", name)


@route("GET /api/channels", "GET /api/vhosts/{vhost}/channels")
async def list_channels(call: Call, query: Filter, vhost: str | None = None) -> Listed:
    rows = await _find(call, lambda _: True, partial(_channels, call), vhost)
    return await of_rows(call, query, rows)


@route("GET /api/connections/{name}/channels")
async def list_channels_of(call: Call, name: str, query: Filter) -> Listed:
    found = await _find(
        call, lambda each: _name(each) == name, lambda c: [{"of": _channels(call, c)}]
    )
    if not found:
        raise missing("connection", name)
    return await of_rows(call, query, found[0]["of"])


@route("GET /api/channels/{name}")
async def get_channel(call: Call, name: str, query: Columns) -> Row:
    def detailed(client: Client) -> list[Row]:
        consumers = [
            _consumer(call, each.dispatcher, each)
            for each in client.consumers
            if isinstance(each, Consumer) and each.dispatcher is not None
        ]
        its = [each for each in consumers if each["channel_details"].get("name") == name]
        rows = _channels(call, client)
        return [{**each, "consumer_details": its} for each in rows if each["name"] == name]

    found = await _find(call, lambda each: _name(each) == name.rpartition(" (")[0], detailed)
    if not found:
        raise missing("channel", name)
    return selected(found[0], query)


@route("GET /api/consumers", "GET /api/consumers/{vhost}")
async def list_consumers(call: Call, query: Filter, vhost: str | None = None) -> Listed:
    def every(client: Client) -> list[tuple[str, tuple[Dispatcher, Consumer]]]:
        queues = figures.visible_queues(client)
        return [("", each) for _, queue in queues for each in _consumers(queue)]

    return await in_vhosts(call, query, vhost, every, lambda _, each: _consumer(call, *each))


async def consumer_views(call: Call, queue: Queue | Topic) -> list[Row]:
    return await call.each(_consumer(call, *each) for each in _consumers(queue))


async def _find(
    call: Call,
    wanted: Callable[[Client], bool],
    rows_of: Callable[[Client], list[Row]],
    vhost: str | None = None,
) -> list[Row]:
    """The rows of each connection that is `wanted`, whichever node has it."""

    async def collect(client: Client) -> list[list[Row]]:
        connections = await call.task(connections_seen_by(client))
        found = await call.each(rows_of(each) if wanted(each) else [] for each in connections)
        return list(filter(None, found))

    parts = await from_vhosts(call, collect, vhost)
    return [row for part in parts.values() for rows in part for row in rows]


async def _close(call: Call, wanted: Callable[[Client], bool], unique: bool = False) -> int:
    reason = call.request.header("X-Reason").encode(errors="replace").decode() or _REASON

    async def close(client: Client) -> int:
        return await call.task(close_matching(client, wanted, Unavailable(reason), unique))

    return sum((await from_vhosts(call, close)).values())


def _local(client: Client) -> tuple[str, int]:
    return client.connection.local if isinstance(client.connection, Connection) else ("", 0)


def _name(client: Client) -> str:
    ends = (client.peer, _local(client))
    return " -> ".join(
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in ends
    )


def _user(client: Client) -> str:
    return client.user.name or GUEST


def _identity(call: Call, client: Client) -> Row:
    return {
        "vhost": client.namespace.name,
        "user": _user(client),
        "node": figures.node_name(call.node),
    }


def _peer(client: Client) -> Row:
    return {"peer_host": client.peer[0], "peer_port": client.peer[1]}


def _connection(call: Call, client: Client) -> Row:
    (host, port), connection = _local(client), client.connection
    return {
        "name": _name(client),
        **_identity(call, client),
        **_peer(client),
        "host": host,
        "port": port,
        "ssl": isinstance(connection, Connection) and connection.secure,
        "protocol": _PROTOCOLS.get(client.protocol, client.protocol),
        "type": "network",
        "state": "running",
        "connected_at": date_of(client.connected_at),
        "channels": 0,
        "client_properties": {"client_id": client.name},
        **call.amqp.describe(client),
    }


def _channels(call: Call, client: Client) -> list[Row]:
    name, identity = _name(client), _identity(call, client)
    shared = {**identity, "state": "running", "connection_details": {"name": name, **_peer(client)}}
    channels = call.amqp.channels(client)
    return [{"name": f"{name} ({each['number']})", **shared, **each} for each in channels]


def _consumers(queue: Queue | Topic) -> list[tuple[Dispatcher, Consumer]]:
    return [(each, one) for each in figures.dispatchers(queue) for one in each.consumers]


def _consumer(call: Call, dispatcher: Dispatcher, consumer: Consumer) -> Row:
    client, active = consumer.client, dispatcher.is_active(consumer)
    status = "up" if not dispatcher.single_active else "single_active" if active else "waiting"
    details: Row = {}
    shown = call.has_tag(MONITORING) or client.user.name == call.user.name
    if shown and isinstance(client, Client) and client.id:
        number, name = call.amqp.channel_of(consumer), _name(client)
        details = {"name": f"{name} ({number})", "number": number, "connection_name": name}
        details |= {"user": _user(client), "node": figures.node_name(call.node), **_peer(client)}
    return {
        "consumer_tag": consumer.name,
        "queue": {"name": dispatcher.name, "vhost": client.shard.name},
        "channel_details": details,
        "ack_required": consumer.acks is not Acks.NONE,
        "prefetch_count": consumer.prefetch,
        "exclusive": consumer.exclusive,
        "active": active,
        "activity_status": status,
        "arguments": {"x-priority": consumer.priority} if consumer.priority else {},
        "consumer_timeout": dispatcher.policy.ack_timeout_ms or consumer.ack_timeout_ms,
    }
