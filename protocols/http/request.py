"""What is read from a request, within the limits on its size and time."""

from __future__ import annotations

import asyncio
from http import HTTPStatus
from typing import TYPE_CHECKING, cast
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.http import HttpProcessingError

from broker.errors import Invalid, TooLarge
from broker.settings import SECOND
from protocols.http.controls import RequestSocket
from protocols.http.pacing import Pacing
from protocols.http.problems import Refusal
from protocols.pacing import LARGE_INPUT_BYTES

if TYPE_CHECKING:
    from protocols.http.adapter import HttpAdapter
    from protocols.http.connection import HttpConnection


class Request:
    def __init__(
        self, raw: web.BaseRequest, transport: asyncio.Transport, adapter: HttpAdapter
    ) -> None:
        self.raw = raw
        self.connection = cast("HttpConnection", transport.get_protocol())
        self.method = raw.method
        self.target = raw.raw_path
        self.path = raw.rel_url.raw_path  # still escaped
        self.pacing = Pacing(adapter.node, self.connection)
        self.socket = None if adapter.controls is None else RequestSocket(transport)  # for faults
        self.answer_headers: dict[str, str] = {}
        self._settings = adapter.settings
        self._body: bytes | None = None

    def header(self, name: str) -> str:
        return self.raw.headers.get(name, "")

    def headers(self, name: str) -> list[str]:
        return self.raw.headers.getall(name, [])

    def query(self) -> dict[str, list[str]]:
        try:
            self.target.encode()
            return parse_qs(self.target.partition("?")[2], keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise Invalid("the path and query must be UTF-8") from None

    async def body(self) -> bytes:
        if self._body is None:
            self._check_size(self.raw.content_length or 0)
            if self.header("Content-Encoding").lower() not in ("", "identity"):
                raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the body must not be compressed")
            await self.pacing.expect(self.raw.content_length or 0)
            if self.header("Expect").lower() == "100-continue":
                self.connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._body = await self._read()
        return self._body

    async def _read(self) -> bytes:
        body, limit = bytearray(), self._settings.http_request_timeout_ms
        try:
            async with asyncio.timeout(limit / SECOND):
                while chunk := await self.raw.content.readany():
                    self._check_size(len(body) + len(chunk))
                    body += chunk
                    self.pacing.heard()
                    if len(body) >= LARGE_INPUT_BYTES:  # a chunked body does not say its size
                        await self.pacing.expect(self._settings.http_max_request_bytes)
        except TimeoutError:
            text = f"the body did not arrive within {limit} ms (http_request_timeout_ms)"
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, text) from None
        except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
            raise Invalid("the body is cut short or wrongly framed") from None
        self.pacing.received()
        return bytes(body)

    def _check_size(self, size: int) -> None:
        limit = self._settings.http_max_request_bytes
        if size > limit:
            text = f"The request size is {size}, larger than the size limit {limit}"
            raise TooLarge(f"{text} (http_max_request_bytes)")
