"""The MQTT adapter's entry point, which makes a handler for each connection."""

import asyncio

from broker.node import Namespace, Node
from protocols.connection import Connection
from protocols.listener import Listener
from protocols.mqtt.handler import MqttHandler
from protocols.mqtt.handshake import busy_answer
from protocols.mqtt.settings import MqttSettings
from protocols.mqtt.stats import Stats


class MqttAdapter:
    def __init__(self, node: Node, settings: MqttSettings, version: str) -> None:
        self.node = node
        self.settings = settings
        self._version = version
        self._stats: dict[str, Stats] = {}

    def connection(self, listener: Listener) -> asyncio.Protocol:
        return Connection(
            self.node, listener, lambda connection: MqttHandler(connection, self), busy_answer
        )

    def stats(self, namespace: Namespace) -> Stats:
        """A namespace's statistics, which start afresh when it has been reloaded."""
        stats = self._stats.get(namespace.name)
        if stats is None or stats.namespace is not namespace:
            stats = Stats(namespace, self.settings.mqtt_sys_interval_ms, self._version)
            self._stats[namespace.name] = stats
        return stats
