"""The answers that need no login and no aiohttp: the health probes, and "busy"."""

import re
from http import HTTPStatus
from typing import Final

from msgspec import json

from broker.errors import Busy
from broker.node import Node
from protocols.http.problems import MEDIA_TYPE, RETRY_SOON, problem_of

PROBES: Final = ("/healthz", "/readyz")
_REQUEST: Final = re.compile(r"GET (/healthz|/readyz) HTTP/1\.[01]\r\n((?:[^\r\n]+\r\n)*)\r\n")
_MORE_THAN_PLAIN: Final = frozenset({"origin", "content-length", "transfer-encoding"})


def probe(node: Node, path: str) -> tuple[HTTPStatus, bytes]:
    if path == "/readyz" and not node.ready:
        return HTTPStatus.SERVICE_UNAVAILABLE, b'{"status":"not ready"}'
    return HTTPStatus.OK, b'{"status":"ok"}'


def plain_probe(data: bytes) -> tuple[str, str] | None:
    """Return the path and the host, if these bytes are one whole probe and nothing more."""
    request = _REQUEST.fullmatch(data.decode("latin-1"))
    if request is None:
        return None
    fields = (line.partition(":") for line in request[2].split("\r\n"))
    headers = {name.strip().lower(): value.strip() for name, _, value in fields}
    return (request[1], headers.get("host", "")) if _MORE_THAN_PLAIN.isdisjoint(headers) else None


def plain_answer(node: Node, path: str) -> bytes:
    status, body = probe(node, path)
    return _head(status, {"Content-Type": "application/json"}, body) + body


def busy_answer(error: Busy, head_only: bool) -> bytes:
    """The answer to any other request on a socket that the node has no room for."""
    problem = problem_of(error)
    body = json.encode(problem)
    head = _head(HTTPStatus(problem.status), {"Content-Type": MEDIA_TYPE, **RETRY_SOON}, body)
    return head if head_only else head + body


def _head(status: HTTPStatus, headers: dict[str, str], body: bytes) -> bytes:
    lines = (
        f"HTTP/1.1 {status.value} {status.phrase}",
        *(f"{name}: {value}" for name, value in headers.items()),
        f"Content-Length: {len(body)}",
        "Cache-Control: no-store",
        "Connection: close",
    )
    return "\r\n".join([*lines, "", ""]).encode()
