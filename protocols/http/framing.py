"""aiohttp's request parser, with Triwire's limits and with problem documents for its errors."""

import asyncio
import logging
from http import HTTPStatus
from typing import Final

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import json

from broker.errors import Invalid
from broker.settings import KB
from protocols.http import problems

log = logging.getLogger("triwire.http")

IDLE_SECONDS: Final = 75  # longer than load balancers keep a connection, so that they close first
LINE_BYTES: Final = 16 * KB  # of the request line, and of each header


class Framing(web.RequestHandler):
    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=log,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            max_line_size=LINE_BYTES,
            max_field_size=LINE_BYTES,
        )

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = HTTPStatus.INTERNAL_SERVER_ERROR,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Replace aiohttp's handler, which would log the faulty line, which may hold a secret."""
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        log.warning("http client %s sent a malformed request", request.remote)
        error = Invalid(f"the request is not HTTP, or has a line of over {LINE_BYTES} bytes")
        body = json.encode(problems.problem_of(error))
        response = web.Response(status=status, body=body, content_type=problems.MEDIA_TYPE)
        response.force_close()
        return response
