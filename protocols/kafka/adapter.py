"""Where the front door gets Kafka connections."""

from __future__ import annotations

import asyncio

from broker.node import Node
from protocols.kafka.connection import Connection
from protocols.kafka.records import entries
from protocols.kafka.settings import KafkaSettings
from protocols.link import Link
from protocols.listener import Listener


class KafkaAdapter:
    def __init__(self, node: Node, settings: KafkaSettings) -> None:
        self._node = node
        self._settings = settings
        self._shared: dict[type, object] = {}
        entries.register()  # the mesh and compaction read stored batches before any client comes

    def connection(self, listener: Listener) -> asyncio.Protocol:
        settings, shared = self._settings, self._shared
        return Link(self._node, listener, lambda link: Connection(link, settings, shared))
