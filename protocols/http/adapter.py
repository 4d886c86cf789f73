"""The HTTP adapter. It loads aiohttp on first need, as that would double the start-up time."""

from __future__ import annotations

import asyncio
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from broker.node import Node
from protocols.http.connection import HttpConnection
from protocols.http.origins import Origins

if TYPE_CHECKING:
    from protocols.http.controls import Controls
    from protocols.http.management.amqp import AmqpGateway
    from protocols.http.settings import HttpSettings
    from protocols.http.site import Site
    from protocols.listener import Listener


class HttpAdapter:
    def __init__(
        self,
        node: Node,
        settings: HttpSettings,
        websocket: Callable[[Listener], asyncio.Protocol] | None = None,
        amqp: AmqpGateway | None = None,
    ) -> None:
        """`websocket` makes the protocol that speaks over each WebSocket. `amqp` serves `/api`."""
        self.node = node
        self.settings = settings
        self.websocket = websocket
        self.amqp = amqp
        self.origins = Origins(node, settings)
        self.controls: Controls | None = None  # the test kit's
        self.connections: set[HttpConnection] = set()
        self._site: asyncio.Task[Site] | None = None

    def connection(self, listener: Listener) -> asyncio.Protocol:
        return HttpConnection(self, listener)

    def site(self) -> asyncio.Task[Site]:
        """Load, once, the part of the server that answers everything but plain health probes."""
        if self._site is None:
            self._site = asyncio.create_task(self._load())
        return self._site

    async def start(self) -> None:
        """There is nothing to do before the first request."""

    async def stop(self) -> None:
        """Answer the requests under way, and close every connection."""
        if self._site is not None:
            await (await self._site).close()
        for connection in list(self.connections):
            connection.close()

    async def _load(self) -> Site:
        # On a thread, so that other clients are served meanwhile. After a reset it is loaded.
        if "protocols.http.site" not in sys.modules:
            await asyncio.to_thread(importlib.import_module, "protocols.http.site")
        from protocols.http.site import Site

        return Site(self)
