"""The process's half of the test kit: it moves time, and replaces the node with a new one.

A crash stops the node's clock and cuts its sockets, so nothing of the node runs again. Only the
listening sockets, and for a restart the store's contents, pass to the next one.
"""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Final, Protocol, runtime_checkable

from broker.errors import Conflict, Invalid, Unavailable
from broker.memory import resident_bytes
from broker.messages import HTTP, MQTT
from broker.node import Node
from broker.settings import MB
from broker.store import MemoryStore, StoreError
from broker.store.local import erase_directory, holds_store
from broker.testing import Kit
from broker.time import CALENDAR, Calendar
from protocols.kafka.codes import Code
from protocols.listener import endpoint as peer_of
from protocols.output import forget_outbox
from triwire._server import time_travel
from triwire._server.clock import LoopClock
from triwire._server.endpoint import Endpoint
from triwire._server.keys import nearest

log = logging.getLogger("triwire")

# Acknowledgements that have reached the node are stored before a crash, if that takes no longer.
CRASH_WAIT_SECONDS: Final = 1
# Frozen objects are collected too once the dead nodes are this large, or this many.
GARBAGE_BYTES: Final = 32 * MB
GARBAGE_NODES: Final = 400
GARBAGE_SECONDS: Final = 0.1  # by when the request that asked has let go of the last one


@runtime_checkable
class Erasable(Protocol):
    """A store with an object store under it. That code is not imported unless there is one."""

    def erase_objects(self) -> None: ...


class Harness:
    """Implements `Controls`. It is given each node that the process starts."""

    def __init__(self, key: str, endpoints: Sequence[Endpoint], data_dir: Path | None) -> None:
        self.key = key
        self._crashed = False  # the node is gone, and cannot be stopped cleanly
        self._endpoints = endpoints
        self._data_dir = data_dir
        self._memory = MemoryStore(self._soon)
        self._turn = asyncio.Lock()  # one control at a time
        self._crash = asyncio.Event()
        self._started = asyncio.Event()
        self._fresh = True  # the next node starts with nothing
        self._cut: set[Endpoint] = set()  # their clients may be waiting to connect again
        self._resident = resident_bytes()
        self._dead_nodes = 0
        # The objects of a store that was there before may be shared with a copy or a backup.
        self._made_store = data_dir is None or not holds_store(data_dir)
        for endpoint in endpoints:
            endpoint.outlive_node()

    def memory_store(self, clock: LoopClock) -> MemoryStore:
        self._clock = clock
        return self._memory

    def adopt(self, node: Node, clock: LoopClock) -> None:
        self._clock = clock
        if self._fresh:
            self.kit = Kit(node)
        else:
            self.kit.attach(node)

    def unless_crashed(self, stop: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
        """Wrap a step of a clean stop, which a crashed node would never finish."""
        return lambda: asyncio.sleep(0) if self._crashed else stop()

    async def replace_nodes(
        self, running: AsyncExitStack, start: Callable[[AsyncExitStack], Awaitable[None]]
    ) -> None:
        """After each crash, release what is `running`, and `start` a node. It never returns."""
        while True:
            await self._crash.wait()
            self._crash.clear()
            await running.aclose()
            forget_outbox(self.kit.node)
            if self._fresh:
                await self._erase()
            self._crashed = False
            await start(running)
            self._started.set()
            asyncio.get_running_loop().call_later(GARBAGE_SECONDS, self._collect_garbage)

    async def read_input(self) -> None:
        transports = [each for endpoint in self._endpoints for each in endpoint.transports()]
        await time_travel.read_input(self.kit.node, self._clock, transports)

    async def advance(self, ms: int) -> None:
        self._check_alone("move time")
        await self._in_turn(lambda: time_travel.advance(self.kit.node, self._clock, ms))

    async def restart(self, spared: asyncio.BaseTransport) -> None:
        self._check_alone("restart")
        await self._in_turn(lambda: self._replace(spared, fresh=False, shake_off=False))

    async def reset(self, spared: asyncio.BaseTransport, shake_off: bool) -> dict[str, str]:
        self._check_alone("reset")
        await self._in_turn(lambda: self._replace(spared, fresh=True, shake_off=shake_off))
        return {endpoint.name: endpoint.address for endpoint in self._endpoints}

    def disconnect(self, spared: asyncio.BaseTransport, protocol: str | None) -> int:
        spoken_by = {each.peer: MQTT for each in self.kit.clients() if each.protocol == MQTT}
        count = 0
        for endpoint in self._endpoints:
            for transport in endpoint.transports():
                # A WebSocket comes to an HTTP listener, and is known by its MQTT client's address.
                spoken = endpoint.settings.protocol
                if spoken == HTTP:
                    spoken = spoken_by.get(peer_of(transport.get_extra_info("peername")), HTTP)
                if transport is not spared and protocol in (None, spoken):
                    if spoken != HTTP:
                        self._cut.add(endpoint)
                    transport.abort()
                    count += 1
        return count

    def check_error(self, name: str) -> None:
        if not Code.__members__.get(name):
            near = nearest(name, (each.name for each in Code if each))
            raise Invalid(f"Kafka has no error {name!r}; did you mean {near}?")

    async def _in_turn(self, control: Callable[[], Awaitable[None]]) -> None:
        """If its client leaves, a control that has begun goes on, and one that waits does not."""
        await self._turn.acquire()
        running = asyncio.ensure_future(control())
        running.add_done_callback(lambda _: self._turn.release())
        await asyncio.shield(running)

    async def _replace(self, spared: asyncio.BaseTransport, fresh: bool, shake_off: bool) -> None:
        if self.kit.node.closing:
            raise Unavailable("the broker is shutting down")
        if not fresh:
            until = asyncio.get_running_loop().time() + CRASH_WAIT_SECONDS
            await time_travel.settle(self.kit.node, self._clock, until)
        self._crashed, self._fresh = True, fresh
        self._clock.halt()
        self.kit.detach()
        for endpoint in self._endpoints:
            endpoint.close()
        self.disconnect(spared, None)
        if shake_off:
            for endpoint in self._cut:
                endpoint.change_port()
            self._cut.clear()
        self._started.clear()
        self._crash.set()
        await self._started.wait()

    async def _erase(self) -> None:
        store = self.kit.node.store
        if self._made_store and isinstance(store, Erasable):
            try:
                await asyncio.to_thread(store.erase_objects)
            except StoreError as error:
                log.warning("the reset has left objects in the object store: %s", error)
        self._made_store = True
        self._memory = MemoryStore(self._soon)
        CALENDAR.restore(Calendar().eras)
        if self._data_dir is not None:
            erase_directory(self._data_dir)

    def _collect_garbage(self) -> None:
        """Free the dead nodes, which would count against the new one's memory budget."""
        self._dead_nodes += 1
        if self._dead_nodes >= GARBAGE_NODES or resident_bytes() > self._resident + GARBAGE_BYTES:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._resident, self._dead_nodes = resident_bytes(), 0

    def _check_alone(self, action: str) -> None:
        if self.kit.node.cluster is not None:
            raise Conflict(f"the test kit cannot {action} in a cluster, only on a single node")

    def _soon(self, action: Callable[[], None]) -> None:
        self._clock.soon(action)
