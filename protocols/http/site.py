"""Every HTTP request but a plain probe: its checks, and who answers it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, cast

import msgspec
from aiohttp import web

from broker.errors import BrokerError, missing
from protocols.http import problems
from protocols.http.doorway import Doorway
from protocols.http.probes import PROBES, probe
from protocols.http.websocket import bridge

if TYPE_CHECKING:
    from protocols.http.adapter import HttpAdapter


class Site:
    def __init__(self, adapter: HttpAdapter) -> None:
        self._adapter = adapter
        self._server = web.Server(self._serve, handler_cancellation=True, access_log=None)

    def handler(self) -> asyncio.Protocol:
        return self._server()

    async def close(self) -> None:
        self._server.pre_shutdown()
        await self._server.shutdown(0.2)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        adapter = self._adapter
        assert request.transport is not None
        doorway = cast(Doorway, request.transport.get_protocol())
        doorway.asked()
        try:
            headers = request.headers
            adapter.origins.check(doorway.listener, headers.get("Host", ""), headers.get("Origin"))
            if request.path == "/mqtt" and adapter.websocket is not None:
                limit = adapter.node.settings.max_message_bytes
                return await bridge(request, doorway, adapter.websocket, limit)
            if request.path not in PROBES:
                raise missing("path", request.path)
        except BrokerError as error:
            problem = problems.problem_of(error)
            body = msgspec.json.encode(problem)
            return web.Response(status=problem.status, body=body, content_type=problems.MEDIA_TYPE)
        status, body = probe(adapter.node, request.path)
        return web.Response(status=status, body=body, content_type="application/json")
