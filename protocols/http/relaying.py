"""In a cluster, passes one request to the node that serves its namespace, and the answer back."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, Final

from aiohttp import web
from msgspec import DecodeError, json

from broker.errors import Unavailable
from broker.node import Node, NotOwner
from broker.settings import KB
from protocols.http.request import Request
from protocols.relay import PROXY_HEADER, RELAYS, opening, proxy_header_of

_LENGTH: Final = "content-length"
# These describe one connection, not the request or the answer.
_HOP: Final = frozenset({"connection", "keep-alive", "transfer-encoding", "expect", "date"})
_PART: Final = "triwire-part"
_REWRITTEN: Final = _HOP | {_LENGTH, _PART}


async def relay(node: Node, to: NotOwner, request: Request) -> web.StreamResponse:
    async with _sent(node, to, request) as (response, reader):
        await _pass_on(reader, response, request)
        return response


async def ask_for_part(node: Node, to: NotOwner, request: Request) -> Any:
    """Another node's part of an answer that this node puts together."""
    async with _sent(node, to, request, f"{_PART}: 1") as (response, reader):
        try:
            value = json.decode(await reader.read())
        except (DecodeError, OSError):
            raise Unavailable(f"node {to.owner.name!r} did not finish its answer") from None
    if response.status != HTTPStatus.OK:
        raise Unavailable(f"node {to.owner.name!r} answered: {value['detail']}")
    return value


def wants_part(request: Request) -> bool:
    relayed = request.connection.transport.get_extra_info(PROXY_HEADER) is not None
    return relayed and bool(request.header(_PART))


@asynccontextmanager
async def _sent(
    node: Node, to: NotOwner, request: Request, *more_headers: str
) -> AsyncIterator[tuple[web.StreamResponse, asyncio.StreamReader]]:
    """The owner checks the login again. With HTTP/1.0 the response ends when the socket does."""
    connection, body = request.connection, await request.body()
    proxy_header = proxy_header_of(connection.listener, connection.transport)
    reader = asyncio.StreamReader()
    upstream = await RELAYS.connect(to, asyncio.StreamReaderProtocol(reader))
    stop_following = RELAYS.follow(node, to, upstream.abort)
    try:
        upstream.write(opening(proxy_header) + _head(request, len(body), more_headers) + body)
        try:
            response = _response(await reader.readuntil(b"\r\n\r\n"))
        except (asyncio.IncompleteReadError, OSError):
            raise Unavailable(f"{to}, which did not answer; it may or may not have acted") from None
        yield response, reader
    finally:
        stop_following()
        upstream.abort()


def _head(request: Request, length: int, more_headers: tuple[str, ...]) -> bytes:
    fields = request.raw.headers.items()
    lines = [
        f"{request.method} {request.target} HTTP/1.0",
        *(f"{name}: {text}" for name, text in fields if name.lower() not in _REWRITTEN),
        f"Content-Length: {length}",
        *more_headers,
    ]
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")


def _response(head: bytes) -> web.StreamResponse:
    status_line, *lines = head.decode("latin-1").strip().split("\r\n")
    fields = (line.partition(": ") for line in lines)
    headers = {name: text for name, _, text in fields if name.lower() not in _HOP}
    return web.StreamResponse(status=int(status_line.split()[1]), headers=headers)


async def _pass_on(
    reader: asyncio.StreamReader, response: web.StreamResponse, request: Request
) -> None:
    owed = 0 if request.method == "HEAD" else response.content_length or 0
    try:
        await response.prepare(request.raw)
        while chunk := await reader.read(64 * KB):
            owed -= len(chunk)
            await response.write(chunk)
    except OSError:
        owed = 1
    if owed > 0:
        request.connection.transport.abort()  # the only way left to signal failure
