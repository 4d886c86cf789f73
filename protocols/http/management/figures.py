"""Counts and rates, in the shapes that RabbitMQ gives them."""

import socket
from collections.abc import Hashable, Iterable

from broker.delivery import Dispatcher
from broker.node import Client, Node
from broker.queues import Queue
from broker.topics import Topic
from protocols.http.management.call import Call
from protocols.http.management.routes import Row

_HOST = socket.gethostname()


def node_name(node: Node) -> str:
    member = None if node.cluster is None else node.cluster.view.members.get(node.id)
    return f"triwire@{_HOST}" if member is None else member.name


def visible_queues(client: Client) -> list[tuple[str, Queue | Topic]]:
    """Queues and streams, in order of name."""
    namespace = client.namespace
    found: list[Queue | Topic] = [*namespace.queues.visible(client)]
    streams = filter(None, map(namespace.streams.topic, namespace.streams.by_name))
    found += (each for each in streams if client.sees(each.kind, each.name))
    return sorted(((each.name, each) for each in found), key=lambda each: each[0])


def message_counts(queue: Queue | Topic) -> dict[str, int]:
    """One that waits for its delay or its retry is not counted, or KEDA would scale up for it."""
    if isinstance(queue, Topic):
        ready = sum(max(0, p.last_stable_offset - p.log.start) for p in queue.partitions)
        unacked = 0
    else:
        ready, unacked = queue.available, queue.unacked - len(queue.requeueing)
    return {
        "messages": ready + unacked,
        "messages_ready": ready,
        "messages_unacknowledged": unacked,
    }


def summed(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for each in counts:
        for name, count in each.items():
            total[name] = total.get(name, 0) + count
    return total


def with_rates(call: Call, key: Hashable, counts: dict[str, int]) -> Row:
    """Each count, and beside it how fast it has risen since it was last asked for."""
    row: Row = {}
    for name, count in counts.items():
        row[name], row[f"{name}_details"] = count, {"rate": call.meter.rate((key, name), count)}
    return row


async def vhost_counts(call: Call, client: Client) -> dict[str, dict[str, int]]:
    queues = [each for _, each in visible_queues(client)]
    none = {"messages": 0, "messages_ready": 0, "messages_unacknowledged": 0}
    traffic, connections = client.shard.traffic.values(), client.visible_connections()
    objects = {
        "connections": client.count_connections().total(),
        "channels": sum(await call.each(len(call.amqp.channels(each)) for each in connections)),
        "consumers": sum(len(each.consumers) for queue in queues for each in dispatchers(queue)),
        "exchanges": len(client.namespace.exchanges.visible(client)),
        "queues": len(queues),
    }
    stats = {
        "publish": sum(each.published for each in traffic),
        "deliver_get": sum(each.delivered for each in traffic),
    }
    totals = summed([none, *await call.each(map(message_counts, queues))])
    return {"object_totals": objects, "queue_totals": totals, "message_stats": stats}


def dispatchers(queue: Queue | Topic) -> list[Dispatcher]:
    """A stream has one for each consumer."""
    if isinstance(queue, Queue):
        return [queue]
    return [each for each in queue.readers if isinstance(each, Dispatcher)]
