"""Puts the four adapters on a node."""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
from contextlib import AsyncExitStack

from broker.node import Node
from triwire._server.config import Config
from triwire._server.endpoint import Connect
from triwire._server.settings import SECTIONS


async def start_adapters(config: Config, node: Node, running: AsyncExitStack) -> dict[str, Connect]:
    """For each protocol, what makes a connection. One with no adapter yet only holds its port."""
    connect: dict[str, Connect] = {}
    for title in ("Kafka", "AMQP", "MQTT", "HTTP"):
        name = title.lower()
        connect[name] = lambda _: asyncio.Protocol()
        if title in SECTIONS and importlib.util.find_spec(f"protocols.{name}.adapter"):
            module = importlib.import_module(f"protocols.{name}.adapter")
            extra = {"websocket": connect["mqtt"]} if name == "http" else {}
            kind = getattr(module, f"{name.title()}Adapter")
            adapter = kind(node, config.section(SECTIONS[title]), **extra)
            connect[name] = adapter.connection
            if name == "http":
                await adapter.start()
                running.push_async_callback(adapter.stop)
    return connect
