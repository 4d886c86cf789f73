"""The link between nodes, which carries the calls that shards make to each other.

It is a relay whose proxy header names `PROTOCOL`, so it has the relay's TLS. Each frame after that
is a four-byte length, and a MessagePack pair of a call's number and its request or its answer.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Final

import msgspec

from broker.errors import Unavailable
from broker.node import Node, NotOwner
from broker.settings import SECOND
from broker.spread import LINK_VERSION, Answer, Failure, Reply, Request
from broker.store import Endpoint, Member
from protocols.relay import RELAYS, VERSION, FramedProtocol, ProxyHeader, opening

log = logging.getLogger("triwire.relay")

PROTOCOL: Final = f"shards/{LINK_VERSION}"
# A connection that has been silent this long when a call is given up is made again.
SILENT_MS: Final = 5 * SECOND
_NOWHERE: Final = ("", 0)
_HEADER: Final = ProxyHeader(VERSION, PROTOCOL, "", None, True, None, _NOWHERE, _NOWHERE, True, [])

_encode: Final = msgspec.msgpack.Encoder().encode
_decode_request: Final = msgspec.msgpack.Decoder(tuple[int, Request]).decode
_decode_answer: Final = msgspec.msgpack.Decoder(tuple[int, Answer]).decode


def _frame(number: int, body: Request | Answer) -> list[bytes]:
    encoded = _encode((number, body))
    return [len(encoded).to_bytes(4, "big"), encoded]


class Answering(FramedProtocol):
    """This node's end of a link that another has opened."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node

    def frame_received(self, frame: bytes) -> None:
        number, request = _decode_request(memoryview(frame)[4:])
        reply, spreading = partial(self._reply, number), self._node.spreading
        if spreading is None:
            reply(Failure("its node has yet to hear of it"))
        else:
            spreading.network.receive(request, reply)

    def _reply(self, number: int, answer: Answer) -> None:
        self.write(_frame(number, answer))


class _Calling(FramedProtocol):
    """A link to one other node."""

    def __init__(self, node: Node, on_lost: Callable[[], object]) -> None:
        super().__init__(opening(_HEADER))
        self._clock = node.clock
        self._on_lost = on_lost
        self._numbers = count()
        self._pending: dict[int, Reply] = {}
        self._heard_at = node.clock.now()

    def call(self, request: Request, done: Reply) -> Callable[[], None]:
        number = next(self._numbers)
        self._pending[number] = done
        self.write(_frame(number, request))
        return partial(self._give_up, number)

    def frame_received(self, frame: bytes) -> None:
        self._heard_at = self._clock.now()
        number, answer = _decode_answer(memoryview(frame)[4:])
        if done := self._pending.pop(number, None):
            done(answer)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail("the link to its node was lost")

    def fail(self, why: str) -> None:
        self._on_lost()
        failure, pending, self._pending = (
            Failure(why, self.transport is not None),
            self._pending,
            {},
        )
        for done in pending.values():
            done(failure)

    def _give_up(self, number: int) -> None:
        self._pending.pop(number, None)
        if self._clock.now() - self._heard_at >= SILENT_MS:
            self.abort()


class Links:
    """This node's links to the others, each opened when it is first needed."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._open: dict[Endpoint | None, _Calling] = {}
        self._connecting: set[asyncio.Task[None]] = set()
        self._unreachable: set[int] = set()  # nodes, so that each is logged once

    def call(self, to: Member, request: Request, done: Reply) -> Callable[[], None]:
        address = to.info.link
        if address not in self._open:
            link = _Calling(self._node, lambda: self._forget(address, link))
            self._open[address] = link
            task = asyncio.create_task(self._connect(to, request.shard, link))
            self._connecting.add(task)
            task.add_done_callback(self._connecting.discard)
        return self._open[address].call(request, done)

    def close(self) -> None:
        for task in self._connecting:
            task.cancel()
        for link in list(self._open.values()):
            link.abort()

    def _forget(self, address: Endpoint | None, link: _Calling) -> None:
        if self._open.get(address) is link:
            del self._open[address]

    async def _connect(self, to: Member, shard: str, link: _Calling) -> None:
        try:
            await RELAYS.connect(NotOwner(shard, to, "shard"), link)
        except Unavailable as error:
            if to.id not in self._unreachable:
                self._unreachable.add(to.id)
                log.warning("%s", error)
            link.fail("its node cannot be reached")
        else:
            self._unreachable.discard(to.id)
