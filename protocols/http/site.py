"""Checks, routes and answers every HTTP request but a plain health probe."""

from __future__ import annotations

import asyncio
import hmac
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Final

from aiohttp import web
from msgspec import json

from broker.access import Identity, audit
from broker.errors import BrokerError, Busy, LoginFailed, Throttled
from broker.node import NotOwner
from protocols.http import management, openapi, problems
from protocols.http.assets import CONTENT_SECURITY_POLICY, console_files
from protocols.http.authentication import authenticate
from protocols.http.call import Call, Service
from protocols.http.conditions import Conditions
from protocols.http.framing import Framing
from protocols.http.meter import Meter
from protocols.http.operation import JSON, JSON_LINES, MONITORING, SEND, TESTING, Operation, resolve
from protocols.http.pacing import LARGE_OUTPUT_BYTES
from protocols.http.probes import PROBES, probe
from protocols.http.problems import Refusal
from protocols.http.relaying import relay
from protocols.http.request import Request
from protocols.http.routes import OPERATIONS
from protocols.http.trace_context import trace_context
from protocols.http.validation import read_body, read_query
from protocols.http.websocket import bridge, wants_websocket
from protocols.relay import PROXY_HEADER

if TYPE_CHECKING:
    from protocols.http.adapter import HttpAdapter

log = logging.getLogger("triwire.http")

FINISH_SECONDS: Final = 0.5  # for requests under way at shutdown
_ALWAYS: Final = {
    "Server": "Triwire",
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT: Final = {
    "Access-Control-Allow-Methods": "GET, PUT, POST, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-Requested-With, If-Match, "
    "If-None-Match, traceparent, tracestate",
    "Access-Control-Max-Age": "600",
}


class Site:
    def __init__(self, adapter: HttpAdapter) -> None:
        self._adapter = adapter
        self._service = Service(adapter.node, adapter.settings, Meter(adapter.node))
        self._operations = _operations(adapter.controls is not None)
        self._console = console_files()
        self._conditions = Conditions(OPERATIONS)
        self._management = management.ManagementApi(self._service, adapter.amqp)
        self._server = web.Server(self._serve, handler_cancellation=True)

    def handler(self) -> asyncio.Protocol:
        return Framing(self._server)

    async def close(self) -> None:
        self._service.stop()
        self._server.pre_shutdown()
        await self._server.shutdown(FINISH_SECONDS)

    async def _serve(self, raw: web.BaseRequest) -> web.StreamResponse:
        if raw.transport is None:
            raise asyncio.CancelledError  # the client has gone already
        request = Request(raw, raw.transport, self._adapter)
        request.connection.request_started()
        try:
            response = await self._answer(request)
        except BrokerError as error:
            response = _refusal(request, error)
        except Exception:
            log.exception("%s %r: internal error", request.method, request.path)
            text = "an internal error ended this request; see the broker's log"
            response = _refusal(request, Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, text))
        finally:
            request.pacing.release()
        if not response.prepared:
            if request.socket is not None:
                await request.socket.before_answer()
            response.headers.update(self._headers(request))
        controls = self._adapter.controls
        if controls is not None and controls.kit.node is not self._adapter.node:
            response.force_close()  # this request has replaced the node that its connection is to
        return response

    def _headers(self, request: Request) -> dict[str, str]:
        origin, headers = request.header("Origin"), _ALWAYS | request.answer_headers
        if origin and origin.isascii() and self._adapter.origins.allows(origin):
            shared = {
                "Access-Control-Allow-Origin": origin,
                "Access-Control-Expose-Headers": "ETag",
            }
            return {**headers, **shared, "Vary": "Origin"}
        return headers

    async def _answer(self, request: Request) -> web.StreamResponse:
        adapter, path = self._adapter, request.path
        origin = request.raw.headers.get("Origin")
        relayed = request.connection.transport.get_extra_info(PROXY_HEADER) is not None
        upgrade = wants_websocket(request.raw) and adapter.websocket is not None
        # A browser sends Origin on every WebSocket, so one without it is not from a page.
        from_device = upgrade and origin is None
        if not relayed and not from_device:  # a relaying node has checked already
            listener, address = request.connection.listener, request.connection.host
            adapter.origins.check(listener, request.header("Host"), origin, address)
        if request.method == "OPTIONS" and origin:
            return web.Response(status=HTTPStatus.NO_CONTENT, headers=_PREFLIGHT)
        if request.method in ("GET", "HEAD"):
            if (upgrade or path == "/mqtt") and adapter.websocket is not None:
                return await bridge(request.raw, request.connection, adapter.websocket)
            if path in PROBES:
                status, body = probe(adapter.node, path)
                return _response(body, JSON, status)
            if path in openapi.PATHS:
                return _response(await asyncio.to_thread(_openapi, self._operations), JSON)
            if path in self._console:
                file, media_type = self._console[path]
                return _response(file.read_bytes(), media_type)
        try:
            return await (self._manage if management.serves(path) else self._operate)(request)
        except NotOwner as not_owner:
            if relayed:
                raise
            return await relay(adapter.node, not_owner, request)

    async def _operate(self, request: Request) -> web.StreamResponse:
        query = request.query()
        arguments: dict[str, Any]
        operation, arguments = resolve(self._operations, request.method, request.path)
        keyed = operation.tag == TESTING and self._has_key(request)
        operator = Identity(self._adapter.node.users.anonymous)
        identity = operator if keyed else await authenticate(self._service, request)
        if operation.query is not None:
            arguments["query"] = read_query(query, operation.query)
        if operation.body is not None:
            arguments["body"] = read_body(await request.body(), operation.body)
            if operation.tag != SEND:  # a long poll must not keep its body's memory reserved
                request.pacing.release()
        namespace = query.get("namespace", [None])[-1]
        call = Call(self._service, identity, namespace, request.connection.host)
        if not keyed:
            call.check_welcome()
        call.controls, call.socket = self._adapter.controls, request.socket
        if operation.shows_topics:
            await call.catch_up(arguments.get("topic"))
        if operation.tag == SEND:
            call.trace_context = trace_context(request.headers)
        if operation.media_type == JSON_LINES:
            return await self._stream(request, operation.handler(call, **arguments))
        result = await self._conditions.run(call, request, operation, arguments)
        request.answer_headers = self._conditions.headers(operation, result)
        if operation.audited:
            who = {"by": call.user.name, "host": request.connection.host}
            audit("changed", request=f"{request.method} {request.path}", **who, at=call.namespace)
        body = b"" if result is None else _encoded(result, operation.media_type)
        empty = result is None
        del result  # it is as large as the body, and is not counted
        with request.pacing.holding(body):
            if operation.tag != MONITORING:
                await call.durable()
            request.pacing.release()
            if empty:
                return web.Response(status=HTTPStatus.NO_CONTENT)
            if len(body) < LARGE_OUTPUT_BYTES or request.method == "HEAD":
                return _response(body, operation.media_type)
            return await self._send_large(request, body, operation.media_type)

    async def _manage(self, request: Request) -> web.StreamResponse:
        status, value, headers = await self._management.answer(request)
        request.pacing.release()
        if value is None:
            return web.Response(status=status, headers=headers)
        body = json.encode(value)
        del value
        if len(body) < LARGE_OUTPUT_BYTES or request.method == "HEAD":
            return _response(body, JSON, status)
        with request.pacing.holding(body):
            return await self._send_large(request, body, JSON)

    def _has_key(self, request: Request) -> bool:
        """Whether it bears `testing_key`, which opens the test kit whatever users there are."""
        key = "" if self._adapter.controls is None else self._adapter.controls.key
        given = request.header("Authorization").encode(errors="replace")
        return bool(key) and hmac.compare_digest(given, f"Bearer {key}".encode())

    async def _send_large(
        self, request: Request, body: bytes, media_type: str
    ) -> web.StreamResponse:
        if request.socket is not None:
            await request.socket.before_answer()
        headers = {**self._headers(request), "Content-Type": media_type}
        response = web.StreamResponse(headers=headers)
        response.content_length = len(body)
        with suppress(ConnectionError):
            await response.prepare(request.raw)
            await request.pacing.write(response, body)
        return response

    async def _stream(
        self, request: Request, chunks: AsyncGenerator[bytes, None]
    ) -> web.StreamResponse:
        """A refusal after the first chunk is the stream's last line."""
        async with aclosing(chunks):
            first = await anext(chunks)
            headers = {**self._headers(request), "Content-Type": JSON_LINES}
            response = web.StreamResponse(headers=headers)
            if request.method == "HEAD":
                return response
            try:
                await response.prepare(request.raw)
                await response.write(first)
                try:
                    async for chunk in chunks:
                        with request.pacing.holding(chunk):
                            await request.pacing.write(response, chunk)
                        del chunk  # the next may be a long time coming
                except BrokerError as error:
                    await response.write(json.encode(problems.problem_of(error)) + b"\n")
            except ConnectionError:
                pass  # the reader has left, which is how most streams end
        return response


def _operations(testing: bool) -> tuple[Operation, ...]:
    if not testing:
        return tuple(OPERATIONS)
    from protocols.http.routes.testing import route

    return (*route.operations, *OPERATIONS)  # first, as every test of a suite asks for some


@cache
def _openapi(operations: tuple[Operation, ...]) -> bytes:
    """It takes some 50 ms to derive, so it is asked for on a thread."""
    return json.encode(openapi.document([*operations, *management.DESCRIBED]))


def _encoded(result: Any, media_type: str) -> bytes:
    return json.encode(result) if media_type == JSON else str.encode(result)


def _response(body: bytes, media_type: str, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(status=status, body=body, headers={"Content-Type": media_type})


def _refusal(request: Request, error: BrokerError) -> web.Response:
    problem = problems.problem_of(error)
    if management.serves(request.path):
        problem = management.problem_of(error, request.method)
    response = _response(json.encode(problem), problems.MEDIA_TYPE, problem.status)
    if isinstance(error, Refusal):
        response.headers.update(error.headers)
    elif isinstance(error, Throttled):
        response.headers["Retry-After"] = str(-(-error.wait_ms // 1000))
    elif isinstance(error, Busy):
        response.headers.update(problems.RETRY_SOON)
    elif isinstance(error, LoginFailed):
        # A Basic challenge would make a browser put its own dialog over the console's.
        scheme = "Bearer" if request.header("X-Requested-With") else "Basic"
        response.headers["WWW-Authenticate"] = f'{scheme} realm="Triwire"'
    return response
