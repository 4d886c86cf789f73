"""A listening socket's settings, and the decision to serve or refuse each new connection."""

import asyncio
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from typing import Any, Final

from broker.errors import BrokerError, Busy, Denied, Unavailable
from broker.messages import KAFKA
from broker.node import Node
from protocols.proxy_protocol import unmapped

# A client that is to be told "busy" must speak first, and holds a file descriptor until it does.
BUSY_WAIT_MS: Final = 2000

Networks = tuple[IPv4Network | IPv6Network, ...]


class Slot:
    """A socket's place in the node's counts, from `Listener.admit` until `release`."""

    def __init__(self, node: Node, peer: tuple[str, int], refusal: BrokerError | None) -> None:
        self.peer = peer
        self.served = refusal is None
        # A socket that is neither served nor to be told this is closed at once.
        self.busy = refusal if isinstance(refusal, Busy) else None
        self.timeout_ms = node.settings.login_timeout_ms  # for it to log in, or to be told
        if not self.served:
            self.timeout_ms = min(self.timeout_ms, BUSY_WAIT_MS)
        self._node = node
        self._held = True
        self._count(1)

    def release(self) -> None:
        if self._held:
            self._held = False
            self._count(-1)

    def _count(self, change: int) -> None:
        if self.served:
            self._node.sockets += change
        else:
            self._node.admission.refusing += change


@dataclass(frozen=True)
class Listener:
    protocol: str  # kafka, amqp, mqtt or http
    name: str = ""  # the same on every node of a cluster
    advertised_host: str | None = None  # by default, the connection's local address
    advertised_port: int | None = None
    # Once a user exists, every listener asks for a login unless this names the anonymous user.
    anonymous_user: str | None = None
    # Refuse clients that do not log in, even while the broker is open.
    require_login: bool = False
    allowed: Networks = ()  # empty allows every address
    namespace: str | None = None  # the one that a WebSocket's URL asked for
    certificate_role: str = ""  # of every client certificate that it trusts
    # In a copy for one connection, the ends that a load balancer has given for it.
    peer: tuple[str, int] | None = None
    local: tuple[str, int] | None = None

    def peer_of(self, transport: asyncio.BaseTransport) -> tuple[str, int]:
        return self.peer or endpoint(transport.get_extra_info("peername"))

    def local_of(self, transport: asyncio.BaseTransport) -> tuple[str, int]:
        return self.local or endpoint(transport.get_extra_info("sockname"))

    def admit(self, node: Node, transport: asyncio.BaseTransport) -> Slot:
        """Count a new socket, and decide whether it is served. A refusal is logged."""
        keep_tls_in_step(transport)
        peer = self.peer_of(transport)
        refusal: BrokerError | None
        if not peer[0]:  # as after a load balancer's check
            return Slot(node, peer, Unavailable("the client has hung up already"))
        if self.allows(peer[0]):
            refusal = node.admission.shortage()
            if refusal is None and self.protocol == KAFKA:
                refusal = node.user_quotas.check_address(peer[0])
        else:
            refusal = Denied("the listener does not allow its address", "limit", "allowed_cidrs")
        if refusal is not None:
            node.admission.log_refusal(self.protocol, f"{peer[0]}:{peer[1]}", refusal)
        return Slot(node, peer, refusal)

    def allows(self, host: str) -> bool:
        return not self.allowed or within(host, self.allowed)


def within(host: str, networks: Networks) -> bool:
    address = unmapped(host)
    return any(address in network for network in networks)


def certificate_name(transport: asyncio.BaseTransport) -> str | None:
    """The common name of a verified client certificate."""
    for names in (transport.get_extra_info("peercert") or {}).get("subject", ()):
        for attribute, value in names:
            if attribute == "commonName":
                return str(value)
    return None


def endpoint(address: tuple[Any, ...] | None) -> tuple[str, int]:
    """The host and port of a transport's `peername` or `sockname`; no host once it has gone."""
    return ("", 0) if not address else (str(address[0]), int(address[1]))


def keep_tls_in_step(transport: object) -> None:
    """Stop TLS reading ahead of a paused protocol: at the socket's end, uvloop drops the excess."""
    set_limits = getattr(transport, "set_read_buffer_limits", None)
    if set_limits is not None:
        set_limits(1, 0)
