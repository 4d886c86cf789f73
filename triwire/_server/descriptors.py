"""Shares out the process's file descriptors, so that clients can never take those of the store."""

from __future__ import annotations

import os
import resource
from typing import Final

from broker.errors import Busy
from broker.node import Node

LIMIT: Final = "ulimit -n"
# Beyond those that are open at start-up. The local store has at most 16 segments open to read and
# 16 to clean, however many there are, and PostgreSQL's has ten connections. The rest is for what
# is open for a moment: a new segment, a directory, a certificate, a module, a page of the console.
RESERVED: Final = 64
# For newcomers that are in their TLS handshake or are being told "busy", once the rest are taken.
SPARE: Final = 32
FEWEST_CLIENTS: Final = 8  # however low the limit is


class Descriptors:
    """Make it once the store is open, with the number of listening sockets that are to come."""

    def __init__(self, node: Node, listeners: int) -> None:
        self.opening = 0  # sockets that have been accepted, and have yet to reach a protocol
        self._node = node
        self._own = len(os.listdir("/dev/fd")) + listeners + RESERVED  # noqa: PTH208
        node.admission.checks.append(self.shortage)

    def shortage(self) -> Busy | None:
        return self.exhausted() if self._for_clients() >= self._room() else None

    def may_accept(self) -> bool:
        """If not, newcomers wait in the kernel's backlog, where they cost no descriptor."""
        passing = self.opening + self._node.admission.refusing
        return self._for_clients() + passing < self._room() + SPARE

    def exhausted(self) -> Busy:
        return Busy(LIMIT, f"its limit of {_limit()} open files leaves room for no more clients")

    def _room(self) -> int:
        return max(_limit() - self._own - SPARE, FEWEST_CLIENTS)

    def _for_clients(self) -> int:
        """In a cluster, a socket that no namespace here has taken in may also need a relay's."""
        node = self._node
        if node.cluster is None:
            return node.sockets
        local = sum(len(namespace.clients) for namespace in node.namespaces.values())
        return node.sockets + max(0, node.sockets - local)


def _limit() -> int:
    """Read each time, as `prlimit` can change it while the broker runs."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
