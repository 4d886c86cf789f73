"""The conversation with a client that the node has no room for: one answer, and the end."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from broker.errors import BrokerError, Busy
    from protocols.link import Link

# A protocol's way to say "busy" to a client that has opened with these bytes. It gives None until
# enough of them have come, which is within the first few dozen.
BusyAnswer = Callable[[bytes, "Busy"], bytes | None]


class BusyConversation:
    def __init__(self, link: Link, answer: BusyAnswer, error: Busy) -> None:
        self._link = link
        self._answer = answer
        self._error = error

    def receive(self, data: bytes) -> int:
        answer = self._answer(data, self._error)
        if answer is None:
            return 0
        self._link.send(answer)
        self._link.close()
        return len(data)

    def dismiss(self, error: BrokerError) -> None:
        """A client that has not spoken cannot be answered."""

    def closed(self) -> None:
        """Nothing is held for the client."""
