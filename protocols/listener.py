"""What an adapter knows about the socket that a connection came in on, and who may come in."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from broker.node import Node

log = logging.getLogger("triwire.link")


@dataclass(frozen=True)
class Listener:
    protocol: str  # kafka, amqp, mqtt or http
    name: str = ""  # the same on every node of a cluster
    advertised_host: str | None = None  # by default, the connection's local address
    advertised_port: int | None = None
    # Once a user exists, every listener asks for a login unless this lets strangers in as a user.
    anonymous_user: str | None = None
    # Refuse clients that do not log in, even while the broker is open.
    require_login: bool = False
    allowed: tuple[IPv4Network | IPv6Network, ...] = ()  # empty allows every address
    namespace: str | None = None  # the one that a WebSocket's URL asked for

    def admits(self, node: Node, peer: tuple[str, int]) -> bool:
        """Whether to serve a new socket, which `node.sockets` counts already. If not, logs why."""
        if not peer[0]:
            return False  # it has hung up already, as a load balancer's check does
        if not self.allows(peer[0]):
            why = "the listener does not allow its address"
        elif node.sockets > node.settings.max_connections:
            why = "the node has max_connections already"
        else:
            return True
        log.warning("%s client %s:%d refused: %s", self.protocol, *peer, why)
        return False

    def allows(self, host: str) -> bool:
        if not self.allowed:
            return True
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self.allowed)


def endpoint(address: tuple[Any, ...] | None) -> tuple[str, int]:
    """The host and port of a transport's `peername` or `sockname`; no host once it has gone."""
    return ("", 0) if not address else (str(address[0]), int(address[1]))


def keep_tls_in_step(transport: object) -> None:
    """Stop TLS reading ahead of a paused protocol: at the socket's end, uvloop drops the excess."""
    set_limits = getattr(transport, "set_read_buffer_limits", None)
    if set_limits is not None:
        set_limits(1, 0)
