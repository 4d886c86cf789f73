"""MQTT over WebSocket: presents a WebSocket's frames to a protocol as an asyncio transport."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final

from aiohttp import WSCloseCode, WSMsgType, hdrs, web

from broker.errors import Invalid
from broker.messages import MQTT
from broker.settings import KB
from protocols.http.reframing import PIECE_BYTES, Reframer

if TYPE_CHECKING:
    from protocols.http.connection import HttpConnection
    from protocols.listener import Listener

SUBPROTOCOLS: Final = ("mqtt", "mqttv3.1")
CLOSE_SECONDS: Final = 1


class Bridge(asyncio.Transport):
    def __init__(
        self,
        frames: web.WebSocketResponse,
        connection: HttpConnection,
        protocol: asyncio.Protocol,
    ) -> None:
        super().__init__()
        self._frames = frames
        self._socket = connection.transport
        self._protocol = protocol
        self._gone = False  # the socket has closed, but frames from it may still be waiting
        self._unread: list[bytes] = []
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._high_water = 64 * KB
        self._full = False
        self._closing = False
        self._has_output = asyncio.Event()
        self._may_read = asyncio.Event()
        self._may_read.set()

    async def run(self) -> None:
        """Carry bytes both ways until either side has finished."""
        self._protocol.connection_made(self)
        reading, writing = asyncio.create_task(self._read()), asyncio.create_task(self._write())
        try:
            try:
                await asyncio.wait((reading, writing), return_when=asyncio.FIRST_COMPLETED)
            finally:
                if self._unread and not self._closing and self._socket.is_closing():
                    await self._read_the_rest(reading)
        finally:
            self._closing = True
            reading.cancel()
            writing.cancel()
            self._protocol.connection_lost(None)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._socket.get_extra_info(name, default)

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._high_water = high or self._high_water

    def get_write_buffer_size(self) -> int:
        return self._unsent_bytes

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._closing:
            return
        self._unsent.append(bytes(data))
        self._unsent_bytes += len(data)
        self._has_output.set()
        if self._unsent_bytes > self._high_water and not self._full:
            self._full = True
            self._protocol.pause_writing()

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    def is_closing(self) -> bool:
        return self._closing

    def close(self) -> None:
        self._closing = True
        self._has_output.set()

    def abort(self) -> None:
        self._closing = True
        self._socket.abort()

    async def _read(self) -> None:
        # While this waits, aiohttp's own queue fills and it stops reading the socket.
        while (frame := await self._frames.receive()).type is WSMsgType.BINARY:
            self._unread.append(frame.data)
            if not self._gone:
                await self._may_read.wait()
            if not self._gone:
                self._pass_on()
        if frame.type is WSMsgType.TEXT:  # MQTT-6.0.0-1
            await self._frames.close(code=WSCloseCode.UNSUPPORTED_DATA)

    async def _read_the_rest(self, reading: asyncio.Task[None]) -> None:
        """aiohttp reads ahead, so it sees the socket's end before a paused protocol has had all."""
        self._gone = True
        self._may_read.set()
        await asyncio.wait((reading,), timeout=CLOSE_SECONDS)
        self._pass_on()

    def _pass_on(self) -> None:
        unread, self._unread = self._unread, []
        if not self._closing:
            self._protocol.data_received(b"".join(unread))

    async def _write(self) -> None:
        while self._unsent or not self._closing:
            if not self._unsent:
                self._has_output.clear()
                await self._has_output.wait()
                continue
            data = b"".join(self._unsent)
            self._unsent.clear()
            try:
                await self._frames.send_bytes(data)
            except ConnectionError:
                return
            self._unsent_bytes -= len(data)
            if self._full and self._unsent_bytes <= self._high_water // 4:
                self._full = False
                self._protocol.resume_writing()


def wants_websocket(request: web.BaseRequest) -> bool:
    """Any path will do, as clients differ in their default and nothing else here is a WebSocket."""
    return request.method == "GET" and request.headers.get(hdrs.UPGRADE, "").lower() == "websocket"


def _with_one_offer(request: web.BaseRequest) -> web.BaseRequest:
    """A client may offer each subprotocol on its own line, and aiohttp reads only the first."""
    offers = request.headers.getall(hdrs.SEC_WEBSOCKET_PROTOCOL, [])
    if len(offers) < 2:
        return request
    headers = request.headers.copy()
    headers[hdrs.SEC_WEBSOCKET_PROTOCOL] = ", ".join(offers)
    return request.clone(headers=headers)


async def bridge(
    request: web.BaseRequest,
    connection: HttpConnection,
    connect: Callable[[Listener], asyncio.Protocol],
) -> web.StreamResponse:
    request = _with_one_offer(request)
    frames = web.WebSocketResponse(
        protocols=SUBPROTOCOLS, compress=False, max_msg_size=2 * PIECE_BYTES, timeout=CLOSE_SECONDS
    )
    if not frames.can_prepare(request).ok:
        raise Invalid("MQTT over HTTP needs a valid WebSocket handshake, with the subprotocol mqtt")
    connection.reframer = Reframer()
    await frames.prepare(request)
    connection.release_slot()
    namespace = request.query.get("namespace")
    protocol = connect(replace(connection.listener, protocol=MQTT, namespace=namespace))
    await Bridge(frames, connection, protocol).run()
    return frames
