"""What the overview, the metrics and the alarms all count: backlogs, memory and discards."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final, Literal, NamedTuple, get_args

from msgspec import Struct

from broker.delivery import EXHAUSTED, EXPIRED, OVERFLOWED, REJECTED
from broker.groups import Group, Lag
from broker.memory import allowed_bytes
from broker.node import Client, Cluster, Namespace
from broker.store import objects_of
from protocols.http.call import Call

AlarmKind = Literal[
    "disk", "memory", "storage", "backlog", "node", "lease", "failure", "object_store"
]
ALARM_KINDS: Final = get_args(AlarmKind)
MEMORY_SHARE: Final = 0.6
# Reported from zero, since a rule cannot see the first rise of a counter that was not there.
_USUAL_DISCARDS: Final = (REJECTED, EXPIRED, OVERFLOWED, EXHAUSTED, "queue_full", "storage_full")


class AlarmView(Struct):
    """Something that needs attention. It clears by itself once its cause is gone."""

    kind: AlarmKind
    detail: str
    namespace: str | None = None
    name: str | None = None


class Progress(NamedTuple):
    """A Kafka group's lag in one topic."""

    group: Group
    topic: str
    lags: list[Lag]

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def backlog(self) -> int:
        return sum(each.lag for each in self.lags)


async def kafka_groups(call: Call, client: Client) -> list[Progress]:
    groups, found = client.namespace.groups, []
    for group in groups.visible(client):
        lags = await call.each(groups.lags(client, group))
        by_topic = groupby(lags, lambda lag: lag.topic)
        found += await call.each(Progress(group, topic, list(its)) for topic, its in by_topic)
    return found


async def group_backlogs(call: Call, client: Client) -> list[tuple[str, str, int]]:
    """The topic, the name and the backlog of each group that has one."""
    groups = client.namespace.shared_groups.visible(client)
    clustering = [each for each in groups if not each.broadcasting]
    shared = await call.each((each.topic.name, each.name, each.backlog or 0) for each in clustering)
    kafka = await kafka_groups(call, client)
    return shared + await call.each((each.topic, each.name, each.backlog) for each in kafka)


def discards(namespace: Namespace) -> dict[str, int]:
    return {**dict.fromkeys(_USUAL_DISCARDS, 0), **namespace.shard.discards}


def memory_threshold(call: Call) -> int:
    return call.settings.alarm_memory_bytes or int(allowed_bytes() * MEMORY_SHARE)


async def alarms(call: Call, clients: list[Client]) -> list[AlarmView]:
    found = []
    if call.node.disk_low:
        free = call.node.store.usage().free
        text = f"the disk is low, with {free} bytes free (min_free_disk, max_disk)"
        found.append(AlarmView("disk", text))
    elif call.node.eviction.recent:
        found.append(AlarmView("disk", "the disk ran low, and the oldest topic data was evicted"))
    used, threshold = call.node.resident_bytes(), memory_threshold(call)
    if call.node.memory.alarm:
        found.append(AlarmView("memory", call.node.memory.alarm))
    elif used > threshold:
        text = f"the process takes {used} bytes, over {threshold} (alarm_memory_bytes)"
        found.append(AlarmView("memory", text))
    if call.node.cluster is not None:
        found += _cluster_alarms(call.node.cluster)
    for name, why in call.node.recent_failures().items():
        if name in call.visible():
            cause = why if call.user.admin else "see the broker's log"  # it may name a path
            found.append(AlarmView("failure", f"the store failed: {cause}", name))
    if (objects := objects_of(call.node.store)) is not None and (why := objects.alarm):
        hidden = "the object store is failing: see the broker's log"  # the cause may name a path
        found.append(AlarmView("object_store", why if call.user.admin else hidden))
    for client in clients:
        if client.shard.refusal and not call.node.disk_low:
            found.append(AlarmView("storage", client.shard.refusal, client.namespace.name))
        if call.settings.alarm_backlog:
            found += await _backlog_alarms(call, client, call.settings.alarm_backlog)
    return found


def _cluster_alarms(cluster: Cluster) -> Iterator[AlarmView]:
    if not cluster.leased:
        yield AlarmView("lease", "this node cannot renew its lease, so it serves no namespace")
    for member in cluster.missing():
        text = f"node {member.name!r} has been silent for {member.silent_ms // 1000} seconds"
        yield AlarmView("node", text, name=member.name)


async def _backlog_alarms(call: Call, client: Client, threshold: int) -> list[AlarmView]:
    queues = client.namespace.queues.visible(client)
    backlogs = await call.each(("queue", each.name, each.held) for each in queues)
    backlogs += [("group", name, count) for _, name, count in await group_backlogs(call, client)]
    found = []
    for kind, name, count in backlogs:
        if count > threshold:
            text = f"{kind} {name!r} has a backlog of {count}, over {threshold} (alarm_backlog)"
            found.append(AlarmView("backlog", text, client.namespace.name, name))
    return found
