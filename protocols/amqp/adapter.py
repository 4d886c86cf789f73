"""The AMQP adapter: what a listener calls to serve a connection."""

import asyncio

from broker.messages import codecs
from broker.node import Node
from protocols.amqp import translation
from protocols.amqp.direct_replies import DirectReplies
from protocols.amqp.gateway import Gateway
from protocols.amqp.handler import AmqpHandler
from protocols.amqp.handshake import busy_answer
from protocols.amqp.settings import AmqpSettings
from protocols.connection import Connection
from protocols.listener import Listener

codecs.decoders[codecs.AMQP] = translation.to_neutral
codecs.key_readers[codecs.AMQP] = translation.key_of
codecs.property_readers[codecs.AMQP] = translation.own_properties
codecs.typed_fields[codecs.AMQP] = translation.typed_fields


class AmqpAdapter:
    def __init__(self, node: Node, settings: AmqpSettings, version: str = "") -> None:
        """`version` is Triwire's own, which clients are told as `triwire_version`."""
        self.gateway = Gateway(settings, version)
        self._node = node
        self._settings = settings
        self._version = version
        self._direct_replies = DirectReplies()

    def connection(self, listener: Listener) -> asyncio.Protocol:
        return Connection(self._node, listener, self._make_handler, busy_answer)

    def _make_handler(self, connection: Connection) -> AmqpHandler:
        return AmqpHandler(connection, self._settings, self._direct_replies, self._version)
