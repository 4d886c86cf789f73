"""Shares out the process's file descriptors, so that clients can never take those of the store."""

import os
import resource
from typing import Final

from broker.errors import Busy
from broker.node import Node

LIMIT: Final = "ulimit -n"
# Beyond those that are open at start-up. The local store needs at most 32 to read segments and
# 16 to clean, however many there are, and PostgreSQL's has ten connections. An object store adds
# nine, or 22 with diskless topics. The rest is for what is open for a moment: a new segment,
# a directory, a certificate, a module, a page of the console.
RESERVED: Final = 64
# For new connections in their TLS handshake or being refused as busy, once the rest are taken.
SPARE: Final = 32
FEWEST_CLIENTS: Final = 8  # however low the limit is


class Descriptors:
    """Counts the descriptors in use. Create it after the store opens, before the listeners do."""

    def __init__(self, node: Node, listeners: int) -> None:
        self.opening = 0  # sockets that have been accepted, and have yet to reach a protocol
        self._node = node
        self._own = len(os.listdir("/dev/fd")) + listeners + RESERVED  # noqa: PTH208
        node.admission.checks.append(self.shortage)

    def shortage(self) -> Busy | None:
        return self.exhausted() if self._for_clients() >= self._room() else None

    def may_accept(self) -> bool:
        """Whether there is room to accept. If not, clients wait in the kernel's backlog."""
        passing = self.opening + self._node.admission.refusing
        return self._for_clients() + passing < self._room() + SPARE

    def exhausted(self) -> Busy:
        return Busy(LIMIT, f"its limit of {_limit()} open files leaves room for no more clients")

    def _room(self) -> int:
        return max(_limit() - self._own - SPARE, FEWEST_CLIENTS)

    def _for_clients(self) -> int:
        """Count clients' sockets. In a cluster, each not served here may need one to relay on."""
        node = self._node
        if node.cluster is None:
            return node.sockets
        local = sum(len(namespace.clients) for namespace in node.namespaces.values())
        return node.sockets + max(0, node.sockets - local)


def _limit() -> int:
    """Read the limit on open files afresh, as `prlimit` can change it while the broker runs."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
