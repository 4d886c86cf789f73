"""One listening socket, which hands its connections to an adapter."""

from __future__ import annotations

import asyncio
import errno
import logging
import socket
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address, ip_network
from typing import Any, Final

from protocols.listener import Listener
from triwire._process import PROTOCOLS
from triwire._server import tls
from triwire._server.keys import SetupError
from triwire._server.settings import ListenerSettings

log = logging.getLogger("triwire.listener")

BACKLOG: Final = 4096  # a fleet of devices reconnects all at once

Connect = Callable[[Listener], asyncio.BaseProtocol]


class Endpoint:
    """Checks its settings when made; takes its port in `open`."""

    def __init__(self, name: str, settings: ListenerSettings) -> None:
        self.name = name
        self.settings = settings
        self._family, self._address = _resolve(settings.host, settings.port)
        self._listener = _listener(name, settings)
        self._tls_versions = tls.file_versions(settings)
        self._tls = tls.server_context(settings)
        self._server: asyncio.Server | None = None

    @property
    def on_loopback(self) -> bool:
        return ip_address(self._address[0]).is_loopback

    @property
    def address(self) -> str:
        host, port = self._address[:2]
        return f"[{host}]:{port}" if self._family == socket.AF_INET6 else f"{host}:{port}"

    async def open(self, connect: Connect, handshake_ms: int) -> None:
        self._connect = partial(connect, self._listener)
        self._handshake_seconds = handshake_ms / 1000
        try:
            self._socket = socket.create_server(
                self._address,
                family=self._family,
                backlog=BACKLOG,
                dualstack_ipv6=self._address[0] == "::",
            )
        except OSError as error:
            raise SetupError(self._explain(error)) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        self._address = self._socket.getsockname()
        await self._accept()

    async def _accept(self) -> None:
        """Start a new acceptor on the same socket before ending the old, so none is turned away."""
        previous = self._server
        self._server = await asyncio.get_running_loop().create_server(
            self._connect,
            sock=self._socket.dup(),
            backlog=BACKLOG,
            ssl=self._tls,
            ssl_handshake_timeout=self._handshake_seconds if self._tls else None,
        )
        if previous is not None:
            previous.close()

    async def reload_certificates(self, only_if_changed: bool) -> None:
        versions = tls.file_versions(self.settings)
        if self._tls is None or (only_if_changed and versions == self._tls_versions):
            return
        self._tls_versions = versions
        try:
            self._tls = tls.server_context(self.settings)
        except SetupError as error:
            log.error("%s keeps its old certificates: %s", self.name, error)
        else:
            await self._accept()
            log.info("%s reloaded its certificates", self.name)

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._socket.close()

    def _explain(self, error: OSError) -> str:
        port = f"--{self.name}-port" if self.name in PROTOCOLS else f"[listeners.{self.name}] port"
        advice: dict[int | None, str] = {
            errno.EADDRINUSE: f"the port is in use; stop what holds it, or change {port}",
            errno.EACCES: f"only a privileged process may take that port; change {port}",
            errno.EADDRNOTAVAIL: "this machine has no such address; change host",
        }
        reason = advice.get(error.errno, error.strerror)
        return f"cannot listen for {self.settings.protocol} on {self.address}: {reason}"


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise SetupError(f"host {host!r} is not an address or a known name") from None
    family, _, _, _, address = min(found)  # IPv4 first: where a name has both, all clients try it
    return family, address


def _listener(name: str, settings: ListenerSettings) -> Listener:
    try:
        allowed = tuple(ip_network(cidr, strict=False) for cidr in settings.allowed_cidrs)
    except ValueError as error:
        raise SetupError(f"[listeners.{name}] allowed_cidrs: {error}, like 10.0.0.0/8") from None
    return Listener(
        protocol=settings.protocol,
        name=name,
        advertised_host=settings.advertised_host or None,
        advertised_port=settings.advertised_port or None,
        anonymous_user=settings.anonymous_user or None,
        require_login=settings.require_login,
        allowed=allowed,
    )
