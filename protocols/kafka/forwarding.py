"""Passes single requests from an outpost to the node that serves the home shard.

The client gets a relay of its own there, so the home node serves it as it would any other.
"""

import asyncio
from collections.abc import Callable

from broker.errors import Unavailable
from broker.node import Node, NotOwner
from protocols.relay import RELAYS, FramedProtocol, ProxyHeader, opening


class Forwarder(FramedProtocol):
    """One request is under way at a time. `lost` hears why, if the relay ends or cannot begin."""

    def __init__(
        self, node: Node, to: NotOwner, header: ProxyHeader, lost: Callable[[str], None]
    ) -> None:
        super().__init__(opening(header))
        self.header = header
        self._lost: Callable[[str], None] | None = lost
        self._done: Callable[[bytes], None] | None = None
        self._unfollow = RELAYS.follow(node, to, lambda: self._fail("the home shard has moved"))
        self._connecting = asyncio.create_task(self._connect(to))

    def send(self, frame: bytes, done: Callable[[bytes], None]) -> None:
        self._done = done
        self.write([frame])

    def close(self) -> None:
        self._lost = self._done = None
        self._unfollow()
        self._connecting.cancel()
        self.abort()

    def frame_received(self, frame: bytes) -> None:
        done, self._done = self._done, None
        if done is not None:
            done(frame)

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail("the home shard's node has closed its end")

    async def _connect(self, to: NotOwner) -> None:
        try:
            await RELAYS.connect(to, self)
        except Unavailable as error:
            self._fail(str(error))

    def _fail(self, why: str) -> None:
        lost = self._lost
        self.close()
        if lost is not None:
            lost(why)
