"""Anything that the router can hand a message to."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from broker.access import SUBJECT, Caller, Right, rights
from broker.messages import Envelope, Item, SubscriptionOptions

if TYPE_CHECKING:
    from broker.routing.binding import Binding

# What came of a publish: these are bits, and 0 means that it reached nothing.
ROUTED: Final = 1
STORED: Final = 2  # acknowledge it once the open commit is durable
REFUSED: Final = 4  # some destination had no room

QUEUE: Final = rights.QUEUE
TOPIC: Final = rights.TOPIC
EXCHANGE: Final = rights.EXCHANGE

TAP_ID: Final = 1 << 60  # above every other


class Destination:
    def __init__(self, kind: str, name: str, id: int, durable: bool) -> None:
        self.kind = kind
        self.name = name
        self.id = id  # unique in its namespace, but for taps
        self.durable = durable
        self.keyed = False  # it publishes each message again, on a subject made from the key
        self.bindings: dict[Binding, None] = {}  # those that lead here

    def require(self, client: Caller, right: Right) -> None:
        client.require(right, self.kind, self.name)

    def seen_by(self, client: Caller) -> bool:
        """Whether the client may know of it."""
        return client.sees(self.kind, self.name)

    def subject_of(self, key: bytes | None) -> str | None:
        """If it is `keyed`, the subject for a key, unless the key cannot be part of one."""
        return None

    def check_writer(self, client: Caller, key: bytes | None) -> None:
        """Refuse a record that would be published under a subject that the client may not write."""
        subject = self.subject_of(key) if self.keyed else None
        if subject is not None:
            client.require(Right.WRITE, SUBJECT, subject)

    def offer(self, envelope: Envelope, options: SubscriptionOptions, force: bool) -> int:
        """Take a message, or refuse it; `force` overrides limits that would refuse."""
        return 0


Target = tuple[Destination, SubscriptionOptions]


class Tap(Destination):
    """Shows what passes as it passes, and keeps nothing."""

    def __init__(self, name: str, show: Callable[[Item], None]) -> None:
        super().__init__("tap", name, TAP_ID, False)
        self._show = show

    def seen_by(self, client: Caller) -> bool:
        return False

    def offer(self, envelope: Envelope, options: SubscriptionOptions, force: bool) -> int:
        self._show(Item(0, envelope, options))
        return 0
