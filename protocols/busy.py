"""Handles a client that the node has no room for: it gets one answer, and is disconnected."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from broker.errors import BrokerError, Busy

if TYPE_CHECKING:
    from protocols.connection import Connection

# A protocol's way to say "busy" to a client that has opened with these bytes. It gives None until
# enough of them have come, which is within the first few dozen.
BusyAnswer = Callable[[bytes, Busy], bytes | None]


class BusyHandler:
    def __init__(self, connection: Connection, answer: BusyAnswer, error: Busy) -> None:
        self._connection = connection
        self._answer = answer
        self._error = error

    def receive(self, data: bytes) -> int:
        answer = self._answer(data, self._error)
        if answer is None:
            return 0
        self._connection.send(answer)
        self._connection.close()
        return len(data)

    def dismiss(self, error: BrokerError) -> None:
        """A client that has not spoken cannot be answered."""

    def closed(self) -> None:
        """Nothing is held for the client."""
