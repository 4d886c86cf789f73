"""The health probes. They need no login, and a plain one is answered without aiohttp."""

from __future__ import annotations

import re
from http import HTTPStatus
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from broker.node import Node

PROBES: Final = ("/healthz", "/readyz")
_REQUEST: Final = re.compile(r"GET (/healthz|/readyz) HTTP/1\.[01]\r\n((?:[^\r\n]+\r\n)*)\r\n")
_MORE_THAN_PLAIN: Final = frozenset({"origin", "content-length", "transfer-encoding"})


def probe(node: Node, path: str) -> tuple[HTTPStatus, bytes]:
    if path == "/readyz" and not node.ready:
        return HTTPStatus.SERVICE_UNAVAILABLE, b'{"status":"not ready"}'
    return HTTPStatus.OK, b'{"status":"ok"}'


def plain_probe(data: bytes) -> tuple[str, str] | None:
    """The path and the host, if these bytes are one whole probe and nothing more."""
    request = _REQUEST.fullmatch(data.decode("latin-1"))
    if request is None:
        return None
    fields = (line.partition(":") for line in request[2].split("\r\n"))
    headers = {name.strip().lower(): value.strip() for name, _, value in fields}
    return (request[1], headers.get("host", "")) if _MORE_THAN_PLAIN.isdisjoint(headers) else None


def plain_answer(node: Node, path: str) -> bytes:
    status, body = probe(node, path)
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body
