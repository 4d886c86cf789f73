"""Decides whether the node has room for one more client, and logs those that it turns away."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, NamedTuple

from broker.errors import BrokerError, Busy
from broker.settings import SECOND

if TYPE_CHECKING:
    from broker.node.node import Node

log = logging.getLogger("triwire.link")

# One cause of refusal is logged once in this time for each protocol; the rest are counted.
LOG_INTERVAL_MS: Final = 10 * SECOND
# However short memory is, so many may connect: those who would drain it, and the operator.
LEAST_CONNECTIONS: Final = 100


class ListenerAddress(NamedTuple):
    protocol: str
    host: str
    port: int
    tls: bool


class Admission:
    def __init__(self, node: Node) -> None:
        # Each is asked for every new socket, before `node.sockets` counts it. The name of the
        # error that it gives is the limit that was reached, such as a setting.
        self.checks: list[Callable[[], Busy | None]] = [self._check_connections, self._check_memory]
        self.listeners: dict[str, ListenerAddress] = {}  # where clients come in, by name
        self.refusing = 0  # sockets that are open only to be told of their refusal
        self._node = node
        self._unlogged: dict[tuple[str, str], int] = {}  # refusals, by protocol and limit

    def shortage(self) -> Busy | None:
        """Why the node cannot take another client now, if it cannot."""
        return next(filter(None, (check() for check in self.checks)), None)

    def log_refusal(self, protocol: str, who: str, error: BrokerError) -> None:
        cause = protocol, error.name
        if cause in self._unlogged:
            self._unlogged[cause] += 1
        else:
            log.warning("%s client %s refused: %s", protocol, who, error)
            self._count_more(cause, str(error))

    def _count_more(self, cause: tuple[str, str], why: str) -> None:
        self._unlogged[cause] = 0
        self._node.clock.after(LOG_INTERVAL_MS, lambda: self._log_count(cause, why))

    def _log_count(self, cause: tuple[str, str], why: str) -> None:
        if count := self._unlogged.pop(cause):
            seconds = LOG_INTERVAL_MS // SECOND
            log.warning("%d more %s clients refused in %d s: %s", count, cause[0], seconds, why)
            self._count_more(cause, why)

    def _check_connections(self) -> Busy | None:
        limit = self._node.settings.max_connections
        if self._node.sockets < limit:
            return None
        return Busy("max_connections", f"it has its limit of {limit} connections")

    def _check_memory(self) -> Busy | None:
        if not self._node.memory.exhausted or self._node.sockets < LEAST_CONNECTIONS:
            return None
        return Busy("max_memory_bytes", "it is far over its memory budget")
