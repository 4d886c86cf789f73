"""The Kafka adapter, which makes a connection for each socket that a listener accepts."""

import asyncio

from broker.node import Node
from protocols.connection import Connection
from protocols.kafka.handler import KafkaHandler
from protocols.kafka.records import entries
from protocols.kafka.settings import KafkaSettings
from protocols.listener import Listener


class KafkaAdapter:
    def __init__(self, node: Node, settings: KafkaSettings) -> None:
        self._node = node
        self._settings = settings
        self._shared: dict[type, object] = {}
        entries.register()  # the mesh and compaction read stored batches before any client comes

    def connection(self, listener: Listener) -> asyncio.Protocol:
        settings, shared = self._settings, self._shared
        return Connection(
            self._node, listener, lambda connection: KafkaHandler(connection, settings, shared)
        )
