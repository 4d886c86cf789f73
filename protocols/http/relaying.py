"""In a cluster, passes one request to the node that serves its namespace, and the answer back."""

import asyncio
from typing import Final

from aiohttp import web

from broker.errors import Unavailable
from broker.node import Node, NotOwner
from broker.settings import KB
from protocols.http.request import Request
from protocols.relay import RELAYS, opening, proxy_header_of

_LENGTH: Final = "content-length"
# These describe one connection, not the request or the answer.
_HOP: Final = frozenset({"connection", "keep-alive", "transfer-encoding", "expect", "date"})


async def relay(node: Node, to: NotOwner, request: Request) -> web.StreamResponse:
    """The owner checks the login again. With HTTP/1.0 the response ends when the socket does."""
    connection, body = request.connection, await request.body()
    proxy_header = proxy_header_of(connection.listener, connection.transport)
    reader = asyncio.StreamReader()
    upstream = await RELAYS.connect(to, asyncio.StreamReaderProtocol(reader))
    stop_following = RELAYS.follow(node, to, upstream.abort)
    try:
        upstream.write(opening(proxy_header) + _head(request, len(body)) + body)
        try:
            response = _response(await reader.readuntil(b"\r\n\r\n"))
        except (asyncio.IncompleteReadError, OSError):
            raise Unavailable(f"{to}, which did not answer; it may or may not have acted") from None
        await _pass_on(reader, response, request)
        return response
    finally:
        stop_following()
        upstream.abort()


def _head(request: Request, length: int) -> bytes:
    fields = request.raw.headers.items()
    lines = [
        f"{request.method} {request.target} HTTP/1.0",
        *(f"{name}: {text}" for name, text in fields if name.lower() not in {*_HOP, _LENGTH}),
        f"Content-Length: {length}",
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
