"""Anything that the router can hand a message to."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from broker.envelope import Envelope, Item
from broker.message import Terms

if TYPE_CHECKING:
    from broker.access.user import Right
    from broker.client import Client
    from broker.routing.binding import Binding

# What came of a publish: these are bits, and 0 means that it reached nothing.
ROUTED: Final = 1
STORED: Final = 2  # acknowledge it once the open commit is durable
REFUSED: Final = 4  # some destination had no room

QUEUE: Final = "queue"
TOPIC: Final = "topic"
EXCHANGE: Final = "exchange"

TAP_ID: Final = 1 << 60  # above every other


class Destination:
    def __init__(self, kind: str, name: str, id: int, durable: bool) -> None:
        self.kind = kind
        self.name = name
        self.id = id  # unique in its namespace, but for taps
        self.durable = durable
        self.bindings: dict[Binding, None] = {}  # those that lead here

    def require(self, client: Client, right: Right) -> None:
        client.require(right, self.kind, self.name)

    def offer(self, envelope: Envelope, terms: Terms, insist: bool) -> int:
        """Take a message, or refuse it; `insist` overrides limits that would refuse."""
        return 0


Target = tuple[Destination, Terms]


class Tap(Destination):
    """Shows what passes as it passes, and keeps nothing."""

    def __init__(self, name: str, show: Callable[[Item], None]) -> None:
        super().__init__("tap", name, TAP_ID, False)
        self._show = show

    def offer(self, envelope: Envelope, terms: Terms, insist: bool) -> int:
        self._show(Item(0, envelope, terms))
        return 0
