"""The way in to the MQTT adapter."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from protocols.link import Link
from protocols.mqtt.connection import Connection
from protocols.mqtt.figures import Figures
from protocols.mqtt.handshake import busy_answer

if TYPE_CHECKING:
    from broker.namespace import Namespace
    from broker.node import Node
    from protocols.listener import Listener
    from protocols.mqtt.settings import MqttSettings


class MqttAdapter:
    def __init__(self, node: Node, settings: MqttSettings, version: str) -> None:
        self.node = node
        self.settings = settings
        self._version = version
        self._figures: dict[str, Figures] = {}

    def connection(self, listener: Listener) -> asyncio.Protocol:
        return Link(self.node, listener, lambda link: Connection(link, self), busy_answer)

    def figures(self, space: Namespace) -> Figures:
        """A namespace's figures, which start afresh when it has been reloaded."""
        figures = self._figures.get(space.name)
        if figures is None or figures.space is not space:
            figures = Figures(space, self.settings.mqtt_sys_interval_ms, self._version)
            self._figures[space.name] = figures
        return figures
