"""The `$SYS/broker/…` statistics of one namespace, under Mosquitto's names."""

import math
from functools import partial
from typing import Final

from broker.messages import MESH, MQTT, RETAINED, USUAL, Address, Envelope, codecs
from broker.node import Namespace
from broker.settings import MINUTE, SECOND
from protocols.mqtt.meter import Meter

PREFIX: Final = "$SYS/broker/"
RETAINED_COUNT: Final = "retained messages/count"
LOAD_MINUTES: Final = (1, 5, 15)
# Mosquitto 2.0 still publishes these, and dashboards still read them.
OLDER_NAMES: Final = {
    "clients/active": "clients/connected",
    "clients/inactive": "clients/disconnected",
    "messages/stored": "store/messages/count",
}


def _load_name(counter: str, minutes: int) -> str:
    return f"load/{counter}/{minutes}min"


class Stats:
    """Each statistic is published when it has changed, and is retained in memory."""

    def __init__(self, namespace: Namespace, interval_ms: int, version: str) -> None:
        self.namespace = namespace
        self._shard = namespace.shard
        self.meter = Meter()
        self._interval_ms = interval_ms
        self._version = version
        self._sampled_at = self._shard.clock.now()
        self._totals = self._count_totals()
        self._loads = {
            _load_name(counter, span): 0.0 for counter in self._totals for span in LOAD_MINUTES
        }
        self._refreshed_at = 0
        if interval_ms:
            self._shard.clock.after(interval_ms, self._tick)

    def refresh(self) -> None:
        """Bring the statistics up to date for a new subscriber, at most once a second."""
        if self._interval_ms and self._shard.clock.now() - self._refreshed_at >= SECOND:
            self._refreshed_at = self._shard.clock.now()
            self._report()
            self._shard.journal.soon(self._count_retained)

    def _tick(self) -> None:
        if not self._shard.journal.closed:
            self._shard.clock.after(self._interval_ms, self._tick)
            self._sample_loads()
            self._report()
            self._count_retained()

    def _report(self) -> None:
        namespace, meter = self.namespace, self.meter
        traffic, sessions = namespace.shard.traffic[MQTT], namespace.sessions.by_name.values()
        shares = namespace.sessions.shares.by_text.values()
        queues = [session.queue for session in sessions] + [share.queue for share in shares]
        node = namespace.node
        stats: dict[str, object] = {
            "version": f"triwire version {self._version}",
            "uptime": f"{(node.clock.now() - node.started_at) // SECOND} seconds",
            "clients/connected": meter.connected,
            "clients/disconnected": len(sessions) - meter.connected,
            "clients/expired": namespace.sessions.expired,
            "clients/total": len(sessions),
            "clients/maximum": meter.most_connected,
            "subscriptions/count": sum(len(each.subscriptions.by_text) for each in sessions),
            "shared_subscriptions/count": sum(len(share.members) for share in shares),
            "messages/received": meter.packets_received,
            "messages/sent": meter.packets_sent,
            "bytes/received": meter.bytes_received,
            "bytes/sent": meter.bytes_sent,
            "publish/messages/received": traffic.published,
            "publish/messages/sent": traffic.delivered,
            "publish/messages/dropped": self._dropped(),
            "publish/bytes/received": traffic.published_bytes,
            "publish/bytes/sent": traffic.delivered_bytes,
            "store/messages/count": sum(queue.ready + queue.unacked for queue in queues),
            "store/messages/bytes": sum(queue.ready_bytes for queue in queues),
        }
        stats |= {old: stats[name] for old, name in OLDER_NAMES.items()}
        stats |= {name: f"{load:.2f}" for name, load in self._loads.items()}
        for name, value in stats.items():
            self._publish(name, value)

    def _dropped(self) -> int:
        """Messages lost to a limit, on any protocol: the core counts by reason."""
        return sum(self._shard.discards[why] for why in ("maxlen", "queue_full", "storage_full"))

    def _count_totals(self) -> dict[str, int]:
        meter, traffic = self.meter, self._shard.traffic[MQTT]
        return {
            "connections": meter.connections,
            "messages/received": meter.packets_received,
            "messages/sent": meter.packets_sent,
            "bytes/received": meter.bytes_received,
            "bytes/sent": meter.bytes_sent,
            "publish/received": traffic.published,
            "publish/sent": traffic.delivered,
            "publish/dropped": self._dropped(),
        }

    def _sample_loads(self) -> None:
        """Rates per minute, each smoothed over 1, 5 and 15 minutes."""
        totals, now = self._count_totals(), self._shard.clock.now()
        minutes = max(1, now - self._sampled_at) / MINUTE
        for counter, total in totals.items():
            rate = (total - self._totals[counter]) / minutes
            for span in LOAD_MINUTES:
                name = _load_name(counter, span)
                before = self._loads[name]
                self._loads[name] = rate + (before - rate) * math.exp(-minutes / span)
        self._totals, self._sampled_at = totals, now

    def _count_retained(self) -> None:
        """This takes a pass over the store, so it is done only if there is a subscriber."""
        if self.namespace.router.mesh.match(PREFIX + RETAINED_COUNT, MQTT):
            self.namespace.sessions.retained_count.count(partial(self._publish, RETAINED_COUNT))

    def _publish(self, name: str, value: object) -> None:
        retained, text = self.namespace.retained, str(value).encode()
        shown = retained.announced.get(PREFIX + name)
        if shown is None or shown.data != text:
            address, now = Address(MESH, PREFIX + name), self._shard.clock.now()
            envelope = Envelope(codecs.MQTT3, text, len(text), RETAINED, now, address, USUAL)
            retained.announce(envelope)
