"""One HTTP socket: its admission, a quick answer to a health probe, and otherwise aiohttp."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, cast

from protocols.http.probes import busy_answer, plain_answer, plain_probe

if TYPE_CHECKING:
    from protocols.http.adapter import HttpAdapter
    from protocols.http.reframing import Reframer
    from protocols.http.site import Site
    from protocols.listener import Listener


class HttpConnection(asyncio.Protocol):
    def __init__(self, adapter: HttpAdapter, listener: Listener) -> None:
        self.listener = listener
        self.host = ""  # the peer's address
        self._adapter = adapter
        self._node = adapter.node
        self._early = b""  # what arrived before aiohttp was there
        self._refused = False
        self.reframer: Reframer | None = None  # once it is a WebSocket
        self._handler: asyncio.Protocol | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        node = self._node
        self.transport = cast(asyncio.Transport, transport)
        slot = self._slot = self.listener.admit(node, transport)
        self.host = slot.peer[0]
        self._deadline = node.clock.after(slot.timeout_ms, self.transport.abort)
        self._adapter.connections.add(self)
        if not slot.served and slot.busy is None:
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        self._adapter.connections.discard(self)
        self.release_slot()
        if self._handler is not None:
            self._handler.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._early:
            self._early += data
        elif self._handler is not None:
            self._handler.data_received(data if self.reframer is None else self.reframer.feed(data))
        elif not self.transport.is_closing() and not self._answer_probe(data):
            self._begin(data)

    def pause_writing(self) -> None:
        if self._handler is not None:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        if self._handler is not None:
            self._handler.resume_writing()

    def request_started(self) -> None:
        """The head of a request has come. From now on aiohttp ends an idle connection."""
        self._deadline.cancel()

    def release_slot(self) -> None:
        """Stop counting towards `max_connections`, as when MQTT takes over a WebSocket."""
        self._slot.release()

    def close(self) -> None:
        self.transport.close()

    def _begin(self, data: bytes) -> None:
        if self._slot.busy is None:
            self._deadline.cancel()  # the first request waits for aiohttp to be loaded
            self._hold(data)
            self._adapter.site().add_done_callback(self._hand_over)
        elif not self._refused:
            self._refused = True
            self.transport.write(busy_answer(self._slot.busy, head_only=data.startswith(b"HEAD ")))
            # If the rest of a request met a closed socket, its client would miss the answer.
            if data.startswith((b"GET ", b"HEAD ")) and data.endswith(b"\r\n\r\n"):
                self.close()

    def _answer_probe(self, data: bytes) -> bool:
        probe = None if self._refused else plain_probe(data)
        if probe is None or not self._adapter.origins.answers_to(self.listener, probe[1]):
            return False
        self.transport.write(plain_answer(self._node, probe[0]))
        self.close()
        return True

    def _hand_over(self, site: asyncio.Task[Site]) -> None:
        if site.cancelled() or self.transport.is_closing():
            return
        self._deadline = self._node.clock.after(self._slot.timeout_ms, self.transport.abort)
        self._handler = site.result().handler()
        self._handler.connection_made(self.transport)
        self._release()

    def _hold(self, data: bytes) -> None:
        self._early = data
        self.transport.pause_reading()

    def _release(self) -> None:
        early, self._early = self._early, b""
        if early and not self.transport.is_closing():
            self.transport.resume_reading()
            self.data_received(early)
