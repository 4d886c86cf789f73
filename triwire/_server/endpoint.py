"""One listening socket, which hands its connections to an adapter."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address, ip_network
from typing import Any

from broker.node import ListenerAddress, Node
from protocols.listener import Listener, Networks
from triwire._process import PROTOCOLS
from triwire._server import tls
from triwire._server.acceptor import Acceptor, Factory, listen
from triwire._server.balancers import listener_for
from triwire._server.descriptors import Descriptors
from triwire._server.keys import SetupError
from triwire._server.settings import ListenerSettings

log = logging.getLogger("triwire.listener")

Connect = Callable[[Listener], asyncio.BaseProtocol]


class Endpoint:
    """A configured listener. Its settings are checked at once, and its port is bound in `open`."""

    def __init__(self, name: str, settings: ListenerSettings) -> None:
        self.name = name
        self.settings = settings
        self._family, self._address = resolve(settings.host, settings.port)
        self._listener = _listener(name, settings)
        self._balancers = _networks(name, "proxy_protocol", settings.proxy_protocol)
        self._tls_versions = tls.file_versions(settings)
        self._tls = tls.server_context(settings)
        self._acceptor: Acceptor | None = None
        self._lasting = False
        self._kept: socket.socket | None = None  # holds the port while no node is serving it
        self._transports: list[asyncio.Transport] = []
        self._prune_at = 0

    @property
    def on_loopback(self) -> bool:
        return ip_address(self._address[0]).is_loopback

    @property
    def address(self) -> str:
        host, port = self._address[:2]
        return f"[{host}]:{port}" if self._family == socket.AF_INET6 else f"{host}:{port}"

    def open(self, connect: Connect, node: Node, descriptors: Descriptors) -> None:
        try:
            listening = self._kept.dup() if self._kept else listen(self._family, self._address)
        except OSError as error:
            raise SetupError(self._explain(error)) from None
        self._address = listening.getsockname()
        (host, port), secure = self._address[:2], self._tls is not None
        address = ListenerAddress(self.settings.protocol, host, port, secure)
        node.admission.listeners[self.name] = address

        async def behind_balancer(client: socket.socket) -> Factory:
            listener = await listener_for(self._listener, self._balancers, node, client)
            return partial(connect, listener)

        serve = partial(connect, self._listener)
        prepare = behind_balancer if self._balancers else None
        self._acceptor = Acceptor(listening, serve, self._tls, node, descriptors, prepare)
        if self._lasting:
            self._kept = self._kept or listening.dup()
            self._acceptor.on_open = self._remember

    def outlive_node(self) -> None:
        """For the test kit: keep the port from `close` to the next `open`, and list the clients."""
        self._lasting = True

    def transports(self) -> list[asyncio.Transport]:
        return [each for each in self._transports if not each.is_closing()]

    def change_port(self) -> None:
        """While it is closed: move to another free port, unless the settings name the port."""
        if self._kept is not None and not self.settings.port:
            with self._kept:
                self._kept = listen(*resolve(self.settings.host, 0))

    def _remember(self, transport: asyncio.Transport) -> None:
        if len(self._transports) >= self._prune_at:
            self._transports = self.transports()
            self._prune_at = 2 * len(self._transports)
        self._transports.append(transport)

    def reload_certificates(self, only_if_changed: bool) -> None:
        versions = tls.file_versions(self.settings)
        acceptor, unchanged = self._acceptor, versions == self._tls_versions
        if acceptor is None or self._tls is None or (only_if_changed and unchanged):
            return
        self._tls_versions = versions
        try:
            self._tls = tls.server_context(self.settings)
        except SetupError as error:
            log.error("%s keeps its old certificates: %s", self.name, error)
        else:
            acceptor.tls = self._tls
            log.info("%s reloaded its certificates", self.name)

    def close(self) -> None:
        if self._acceptor is not None:
            self._acceptor.close()
            self._acceptor = None

    def _explain(self, error: OSError) -> str:
        port = f"--{self.name}-port" if self.name in PROTOCOLS else f"[listeners.{self.name}] port"
        advice: dict[int | None, str] = {
            errno.EADDRINUSE: f"the port is in use; stop what holds it, or change {port}",
            errno.EACCES: f"only a privileged process may take that port; change {port}",
            errno.EADDRNOTAVAIL: "this machine has no such address; change host",
        }
        reason = advice.get(error.errno, error.strerror)
        return f"cannot listen for {self.settings.protocol} on {self.address}: {reason}"


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise SetupError(f"host {host!r} is not an address or a known name") from None
    family, _, _, _, address = min(found)  # IPv4 first: where a name has both, all clients try it
    return family, address


def _networks(listener: str, key: str, cidrs: tuple[str, ...]) -> Networks:
    try:
        return tuple(ip_network(cidr, strict=False) for cidr in cidrs)
    except ValueError as error:
        raise SetupError(f"[listeners.{listener}] {key}: {error}, like 10.0.0.0/8") from None


def _listener(name: str, settings: ListenerSettings) -> Listener:
    return Listener(
        protocol=settings.protocol,
        name=name,
        advertised_host=settings.advertised_host or None,
        advertised_port=settings.advertised_port or None,
        anonymous_user=settings.anonymous_user or None,
        require_login=settings.require_login,
        allowed=_networks(name, "allowed_cidrs", settings.allowed_cidrs),
        certificate_role=settings.certificate_role,
    )
