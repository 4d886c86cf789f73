"""Accepts connections while there are file descriptors for them, unlike asyncio's servers."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from ssl import SSLContext
from typing import Any, Final

from broker.node import Node
from broker.settings import SECOND
from triwire._server.descriptors import Descriptors

log = logging.getLogger("triwire.listener")

BACKLOG: Final = 4096  # a fleet of devices reconnects all at once
ACCEPTS_PER_TURN: Final = 4  # each may bring a TLS handshake, which takes a millisecond or two
PAUSE_MS: Final = 20
LOG_INTERVAL_MS: Final = 10 * SECOND

Factory = Callable[[], asyncio.BaseProtocol]


def listen(family: socket.AddressFamily, address: tuple[Any, ...]) -> socket.socket:
    both = address[0] == "::"
    return socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=both)


class Acceptor:
    """Serves a listening socket from now until `close`. `tls` may be replaced meanwhile.

    If there is a `prepare`, it has each new socket before TLS does, and gives its `connect`.
    """

    def __init__(
        self,
        listening: socket.socket,
        connect: Factory,
        tls: SSLContext | None,
        node: Node,
        descriptors: Descriptors,
        prepare: Callable[[socket.socket], Awaitable[Factory]] | None = None,
    ) -> None:
        self.tls = tls
        self.on_open: Callable[[asyncio.Transport], None] | None = None
        self._socket = listening
        self._connect = connect
        self._prepare = prepare
        self._node = node
        self._descriptors = descriptors
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        self._closed = False
        self._quiet_until = 0
        listening.setblocking(False)
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        self._listen()

    def close(self) -> None:
        self._closed = True
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        # uvloop does not tell a protocol if its opening is cancelled, so only waits are.
        for task in self._opening if self.tls or self._prepare else ():
            task.cancel()

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._socket.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            if not self._descriptors.may_accept():
                self._pause(str(self._descriptors.exhausted()))
                return
            try:
                client, _ = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # such as the whole machine's limit on open files
                self._pause(str(error.strerror))
                return
            self._descriptors.opening += 1
            task = self._loop.create_task(self._open(client))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    async def _open(self, client: socket.socket) -> None:
        seconds = self._node.settings.login_timeout_ms / SECOND if self.tls else None
        try:
            try:
                connect = self._connect if self._prepare is None else await self._prepare(client)
            except BaseException:
                client.close()
                raise
            transport, _ = await self._loop.connect_accepted_socket(
                connect, client, ssl=self.tls, ssl_handshake_timeout=seconds
            )
            if self._closed:
                transport.abort()
            elif self.on_open is not None:
                self.on_open(transport)
        except OSError as error:
            log.debug("a connection ended before it was served: %r", error)
        finally:
            self._descriptors.opening -= 1

    def _pause(self, why: str) -> None:
        clock = self._node.clock
        self._loop.remove_reader(self._socket.fileno())
        clock.after(PAUSE_MS, self._listen)
        if clock.now() >= self._quiet_until:
            self._quiet_until = clock.now() + LOG_INTERVAL_MS
            port = self._socket.getsockname()[1]
            log.warning("new connections to port %d have to wait: %s", port, why)
