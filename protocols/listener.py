"""What an adapter knows about the socket that a connection came in on."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address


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

    def allows(self, host: str) -> bool:
        if not self.allowed:
            return True
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self.allowed)
