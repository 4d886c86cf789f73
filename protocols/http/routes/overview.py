"""The overview of a namespace and its node, the alarms, and the nodes of a cluster."""

import sys
from collections import Counter

from msgspec import Struct

from broker.messages import PROTOCOLS
from broker.store import Member, objects_of
from broker.time import date_of
from protocols.http import stats
from protocols.http.call import Call
from protocols.http.operation import MONITORING, Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.stats import AlarmView

route = Routes(MONITORING)


class TrafficView(Struct):
    """One protocol's totals since the broker started.

    A rate is per second since the last request. The `backlog` is that of the protocol's usual
    readers: consumer groups for Kafka, queues for AMQP, sessions for MQTT, shared groups for HTTP.
    """

    connections: int
    published: int
    published_bytes: int
    publish_rate: float
    delivered: int
    delivered_bytes: int
    deliver_rate: float
    backlog: int


class ObjectStoreView(Struct):
    """This node's use of the object store. The counts, by kind, are since the node started."""

    url: str
    local_bytes: int
    remote_bytes: int
    upload_backlog_bytes: int
    requests: dict[str, int]
    failures: dict[str, int]
    uploaded_bytes: int
    downloaded_bytes: int


class NodeView(Struct):
    cluster_id: str
    started_at: int
    ready: bool
    mesh: bool
    memory_bytes: int
    disk_used_bytes: int
    disk_free_bytes: int | None  # None where the store cannot tell
    http_max_message_bytes: int
    object_store: ObjectStoreView | None


class Overview(Struct):
    """`discarded` and `dead_lettered` count messages by reason. `unrouted` reached nothing."""

    time: int
    namespace: str
    node: NodeView
    protocols: dict[str, TrafficView]
    queues: int
    topics: int
    groups: int
    unrouted: int
    discarded: dict[str, int]
    dead_lettered: dict[str, int]
    alarms: list[AlarmView]


class MemberView(Struct):
    """A node of a cluster. It is `live` while its lease lasts; `answering` marks this one."""

    id: int
    name: str
    answering: bool
    live: bool
    draining: bool
    silent_ms: int
    namespaces: list[str]
    partition_shards: dict[str, list[int]]  # the numbers of those that it has, by namespace


class Alarms(Struct):
    alarms: list[AlarmView]


@route("GET /v1/overview")
async def get_overview(call: Call) -> Overview:
    """Traffic and backlog by protocol, counts, discards and alarms."""
    node, client, namespace = call.node, call.client, call.client.namespace
    usage = node.store.usage()
    kafka = await stats.kafka_groups(call, client)
    backlogs = await _backlogs(call)
    alarms = await stats.alarms(call, [client])
    about_node = NodeView(
        node.cluster_id,
        date_of(node.started_at),
        node.ready,
        node.settings.mesh,
        node.resident_bytes(),
        usage.used,
        None if usage.free == sys.maxsize else usage.free,
        call.settings.http_max_message_bytes,
        _object_store(call),
    )
    return Overview(
        date_of(node.clock.now()),
        namespace.name,
        about_node,
        _traffic(call, backlogs),
        len(namespace.queues.visible(client)),
        len(namespace.topics.visible(client)),
        len(client.namespace.shared_groups.visible(client)) + len(kafka),
        namespace.shard.unrouted,
        stats.discards(namespace),
        dict(namespace.shard.dead_lettered),
        alarms,
    )


@route("GET /v1/alarms")
async def list_alarms(call: Call) -> Alarms:
    """The alarms of the node, and of every namespace that the user may enter."""
    return Alarms(await stats.alarms(call, call.everywhere()))


@route("GET /v1/nodes")
async def list_nodes(call: Call, query: Listing) -> Page[MemberView]:
    """List the nodes of a cluster, and the namespaces that each serves. Empty for a lone broker."""
    node = call.node
    owners = {name: node.owner(name) for name in call.visible()}

    spread = {name: node.known[name].partition_shard_names() for name in owners}

    def view(member: Member) -> MemberView:
        served = [name for name, owner in owners.items() if owner and owner.id == member.id]
        held: dict[str, list[int]] = {}
        for name, shards in spread.items():
            for number, shard in enumerate(shards):
                if node.place_of(shard)[0] == member.name:
                    held.setdefault(name, []).append(number)
        state = (member.live, member.info.draining, member.silent_ms)
        return MemberView(member.id, member.name, member.id == node.id, *state, served, held)

    members = [] if node.cluster is None else list(node.cluster.view.members.values())
    return await page(call, members, query, lambda each: each.name, view)


def _object_store(call: Call) -> ObjectStoreView | None:
    objects = objects_of(call.node.store)
    if objects is None:
        return None
    status = objects.status()
    return ObjectStoreView(*(status if call.user.admin else status._replace(url="")))


def _traffic(call: Call, backlogs: Counter[str]) -> dict[str, TrafficView]:
    namespace = call.client.namespace
    connections = call.client.count_connections()

    def view(protocol: str) -> TrafficView:
        totals = namespace.shard.traffic[protocol]
        return TrafficView(
            connections[protocol],
            totals.published,
            totals.published_bytes,
            call.meter.rate((namespace.name, protocol, "published"), totals.published),
            totals.delivered,
            totals.delivered_bytes,
            call.meter.rate((namespace.name, protocol, "delivered"), totals.delivered),
            backlogs[protocol],
        )

    return {protocol: view(protocol) for protocol in PROTOCOLS}


async def _backlogs(call: Call) -> Counter[str]:
    backlogs = Counter[str]()
    for protocol, count in call.client.backlogs():
        backlogs[protocol] += count
        await call.pace()
    return backlogs
