"""Keeps other sites' pages away from the broker, by the `Origin` and `Host` of their requests."""

import socket
from functools import partial
from ipaddress import ip_address

from broker.messages import HTTP
from broker.node import Node
from protocols.http.settings import HttpSettings
from protocols.listener import Listener


class Origins:
    def __init__(self, node: Node, settings: HttpSettings) -> None:
        self._node = node
        self._origins = {each.lower().rstrip("/") for each in settings.http_allowed_origins}
        names = ("localhost", socket.gethostname(), *settings.http_allowed_hosts)
        self._hosts = {name.lower() for name in names}

    def check(self, listener: Listener, host: str, origin: str | None, address: str) -> None:
        """Refuse a request by its headers. `address` is its client's, for the audit log."""
        denied = partial(self._node.users.nobody.denied, protocol=HTTP, host=address)
        if not self.answers_to(listener, host):
            text = f"a listener that asks for no login does not answer to Host {host!r}"
            raise denied(f"{text} (http_allowed_hosts)", "use", "host", host)
        if origin is not None and not self.allows(origin) and not _same_site(origin, host):
            text = f"pages of {origin!r} may not call this broker (http_allowed_origins)"
            raise denied(text, "use", "origin", origin)

    def allows(self, origin: str) -> bool:
        return not self._origins.isdisjoint(("*", origin.lower()))

    def answers_to(self, listener: Listener, host: str) -> bool:
        """Check `Host` where no login is needed, since a page could get in by DNS rebinding."""
        if not (self._node.users.open or listener.anonymous_user) or not host:
            return True
        name = host.lower() if host.endswith("]") else host.lower().rsplit(":", 1)[0]
        known = not self._hosts.isdisjoint(("*", name))
        return known or name == (listener.advertised_host or "").lower() or _is_address(name)


def _same_site(origin: str, host: str) -> bool:
    # The scheme is not compared: TLS may end at a proxy, and some MQTT clients always say https.
    scheme, _, authority = origin.lower().partition("://")
    usual_port = ":443" if scheme in ("https", "wss") else ":80"
    same = authority.removesuffix(usual_port) == host.lower().removesuffix(usual_port)
    return bool(authority) and same


def _is_address(name: str) -> bool:
    try:
        ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True
