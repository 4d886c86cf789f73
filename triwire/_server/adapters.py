"""Starts the four protocol adapters on a node."""

from __future__ import annotations

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from broker.node import Node
from protocols.amqp.adapter import AmqpAdapter
from protocols.amqp.settings import AmqpSettings
from protocols.http.adapter import HttpAdapter
from protocols.http.settings import HttpSettings
from protocols.kafka.adapter import KafkaAdapter
from protocols.kafka.settings import KafkaSettings
from protocols.mqtt.adapter import MqttAdapter
from protocols.mqtt.settings import MqttSettings
from triwire import __version__
from triwire._server.config import Config
from triwire._server.endpoint import Connect

if TYPE_CHECKING:
    from triwire._server.harness import Harness


async def start_adapters(
    config: Config, node: Node, running: AsyncExitStack, harness: Harness | None
) -> dict[str, Connect]:
    """Start the adapters, and return each protocol's connection factory."""
    kafka = KafkaAdapter(node, config.section(KafkaSettings))
    amqp = AmqpAdapter(node, config.section(AmqpSettings), __version__)
    mqtt = MqttAdapter(node, config.section(MqttSettings), __version__)
    http = HttpAdapter(node, config.section(HttpSettings), mqtt.connection, amqp.gateway)
    http.controls = harness
    await http.start()
    running.push_async_callback(http.stop if harness is None else harness.unless_crashed(http.stop))
    factories = kafka.connection, amqp.connection, mqtt.connection, http.connection
    return dict(zip(("kafka", "amqp", "mqtt", "http"), factories, strict=True))
