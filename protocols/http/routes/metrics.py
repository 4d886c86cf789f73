"""Metrics in Prometheus's text format."""

import time
from collections import Counter
from typing import Final

from broker.node import Client
from broker.store import ObjectStatus, objects_of
from broker.time import date_of
from protocols.http import stats
from protocols.http.call import Call
from protocols.http.operation import MONITORING, Routes

route = Routes(MONITORING)

_ESCAPES: Final = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
# A name that ends in `_total` is a counter; any other is a gauge.
MEANINGS: Final = {
    "process_cpu_seconds_total": "Processor time used.",
    "process_resident_memory_bytes": "Memory in use.",
    "process_start_time_seconds": "When the broker started.",
    "triwire_ready": "1 while every namespace is being served.",
    "triwire_alarm": "Alarms raised, by kind.",
    "triwire_memory_alarm_bytes": "The memory at which an alarm is raised.",
    "triwire_disk_used_bytes": "What the store takes.",
    "triwire_disk_free_bytes": "What the store could still take.",
    "triwire_object_store_requests_total": "Requests made of the object store, by kind.",
    "triwire_object_store_failures_total": "Those of them that failed.",
    "triwire_object_store_uploaded_bytes_total": "Bytes moved to the object store.",
    "triwire_object_store_downloaded_bytes_total": "Bytes read from the object store.",
    "triwire_object_store_local_bytes": "What this node's topics take locally.",
    "triwire_object_store_remote_bytes": "What they have in the object store.",
    "triwire_object_store_upload_backlog_bytes": "What they have yet to move there.",
    "triwire_sockets": "Open sockets on every port.",
    "triwire_node_live": "In a cluster, 1 for each node whose lease lasts.",
    "triwire_namespace_served": "1 for a namespace that this node serves, 0 for any other.",
    "triwire_connections": "Clients that have logged in.",
    "triwire_published_total": "Messages taken from publishers.",
    "triwire_published_bytes_total": "The bytes of those messages.",
    "triwire_delivered_total": "Messages given to readers, redeliveries included.",
    "triwire_delivered_bytes_total": "The bytes of those messages.",
    "triwire_unrouted_total": "Messages that matched no destination.",
    "triwire_discarded_total": "Messages dropped, refused or skipped, by reason.",
    "triwire_dead_lettered_total": "Dead messages passed on, by reason.",
    "triwire_storage_bytes": "What a namespace's messages take.",
    "triwire_queue_ready": "Messages that can be delivered now.",
    "triwire_queue_ready_bytes": "The bytes of their bodies.",
    "triwire_queue_unacked": "Messages that consumers hold.",
    "triwire_queue_delayed": "Messages that wait for their delay or their retry.",
    "triwire_queue_consumers": "Consumers, standing by or not.",
    "triwire_queue_published_total": "Messages that a queue has taken.",
    "triwire_topic_messages": "The offsets that a topic holds.",
    "triwire_topic_bytes": "What a topic takes.",
    "triwire_topic_local_bytes": "With an object store, what a topic takes locally.",
    "triwire_topic_remote_bytes": "What it has in the object store.",
    "triwire_topic_upload_backlog_bytes": "What it has yet to move there.",
    "triwire_group_backlog": "Messages that a group has not acknowledged or committed.",
}


class Exposition:
    """Samples, gathered by metric because the format wants each metric in one run."""

    def __init__(self) -> None:
        self._samples: dict[str, list[str]] = {name: [] for name in MEANINGS}

    def add(self, values: dict[str, float], **labels: str) -> None:
        pairs = ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items())
        encoded = f"{{{pairs}}}" if pairs else ""
        for name, value in values.items():
            self._samples[name].append(f"{name}{encoded} {value}\n")

    def text(self) -> str:
        lines = []
        for name, samples in self._samples.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP {name} {MEANINGS[name]}\n# TYPE {name} {kind}\n", *samples]
        return "".join(lines)


@route("GET /metrics", media_type="text/plain; version=0.0.4; charset=utf-8")
async def get_metrics(call: Call) -> str:
    """Metrics of the node, and of all that the user may see in any namespace."""
    out, clients = Exposition(), call.everywhere()
    _node(out, call)
    raised = Counter[str](each.kind for each in await stats.alarms(call, clients))
    for kind in stats.ALARM_KINDS:
        out.add({"triwire_alarm": raised[kind]}, kind=kind)
    for client in clients:
        _traffic(out, client)
        await _queues_and_topics(out, call, client)
    return out.text()


def _node(out: Exposition, call: Call) -> None:
    node, usage = call.node, call.node.store.usage()
    out.add(
        {
            "process_cpu_seconds_total": round(time.process_time(), 3),
            "process_resident_memory_bytes": call.node.resident_bytes(),
            "process_start_time_seconds": date_of(node.started_at) / 1000,
            "triwire_ready": int(node.ready),
            "triwire_memory_alarm_bytes": stats.memory_threshold(call),
            "triwire_disk_used_bytes": usage.used,
            "triwire_disk_free_bytes": usage.free,
            "triwire_sockets": node.sockets,
        }
    )
    if (objects := objects_of(node.store)) is not None:
        _object_store(out, objects.status())
    for member in () if node.cluster is None else node.cluster.view.members.values():
        out.add({"triwire_node_live": int(member.live)}, node=member.name)
    for name in call.visible():
        out.add({"triwire_namespace_served": int(name in node.namespaces)}, namespace=name)


def _object_store(out: Exposition, status: ObjectStatus) -> None:
    out.add(
        {
            "triwire_object_store_uploaded_bytes_total": status.uploaded_bytes,
            "triwire_object_store_downloaded_bytes_total": status.downloaded_bytes,
            "triwire_object_store_local_bytes": status.local_bytes,
            "triwire_object_store_remote_bytes": status.remote_bytes,
            "triwire_object_store_upload_backlog_bytes": status.upload_backlog_bytes,
        }
    )
    for kind, count in status.requests.items():
        out.add({"triwire_object_store_requests_total": count}, kind=kind)
        out.add({"triwire_object_store_failures_total": status.failures[kind]}, kind=kind)


def _traffic(out: Exposition, client: Client) -> None:
    namespace = client.namespace
    connections = client.count_connections()
    for protocol, totals in namespace.shard.traffic.items():
        values: dict[str, float] = {
            "triwire_connections": connections[protocol],
            "triwire_published_total": totals.published,
            "triwire_published_bytes_total": totals.published_bytes,
            "triwire_delivered_total": totals.delivered,
            "triwire_delivered_bytes_total": totals.delivered_bytes,
        }
        out.add(values, namespace=namespace.name, protocol=protocol)
    out.add({"triwire_unrouted_total": namespace.shard.unrouted}, namespace=namespace.name)
    for reason, count in stats.discards(namespace).items():
        out.add({"triwire_discarded_total": count}, namespace=namespace.name, reason=reason)
    for reason, count in namespace.shard.dead_lettered.items():
        out.add({"triwire_dead_lettered_total": count}, namespace=namespace.name, reason=reason)


async def _queues_and_topics(out: Exposition, call: Call, client: Client) -> None:
    namespace = client.namespace
    out.add({"triwire_storage_bytes": namespace.stored_bytes()}, namespace=namespace.name)
    await call.pace()
    for queue in namespace.queues.visible(client):
        await call.pace()
        values: dict[str, float] = {
            "triwire_queue_ready": queue.ready,
            "triwire_queue_ready_bytes": queue.ready_bytes,
            "triwire_queue_unacked": queue.unacked,
            "triwire_queue_delayed": queue.delayed + queue.waiting,
            "triwire_queue_consumers": len(queue.consumers),
            "triwire_queue_published_total": queue.published,
        }
        out.add(values, namespace=namespace.name, queue=queue.name)
    for topic in namespace.topics.visible(client):
        await call.pace()
        logs = [partition.log for partition in topic.partitions]
        values = {
            "triwire_topic_messages": sum(log.high_watermark - log.start for log in logs),
            "triwire_topic_bytes": sum(log.size for log in logs),
        }
        if objects_of(call.node.store) is not None:
            placements = [log.placement for log in logs]
            values["triwire_topic_local_bytes"] = sum(each.local for each in placements)
            values["triwire_topic_remote_bytes"] = sum(each.remote for each in placements)
            values["triwire_topic_upload_backlog_bytes"] = sum(each.backlog for each in placements)
        out.add(values, namespace=namespace.name, topic=topic.name)
    for name, group, backlog in await stats.group_backlogs(call, client):
        await call.pace()
        out.add(
            {"triwire_group_backlog": backlog}, namespace=namespace.name, topic=name, group=group
        )
