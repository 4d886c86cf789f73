"""A binding, which joins an exchange or the mesh to a destination."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.messages import ANY, PLAIN, Pattern

if TYPE_CHECKING:
    from broker.routing.destination import Destination
    from broker.routing.exchange import Exchange


class Binding:
    def __init__(self, target: Destination, pattern: Pattern, owner: str, protocol: str) -> None:
        self.target = target
        self.pattern = pattern  # its text is the binding key
        self.owner = owner  # from the mesh it gets only what this user may read
        self.protocol = protocol  # with the mesh off it gets only this protocol's messages
        self.options = PLAIN
        self.no_local = False  # it gets nothing from a publisher whose own queue is the target
        self.exchange: Exchange | None = None  # None for a session's or a topic's subscription
        self.arguments: bytes = b""  # a MessagePack map with sorted keys
        self.id = 0  # of its record, if it is stored

    @property
    def key(self) -> str:
        return self.pattern.text

    def takes_empty_key(self) -> bool:
        """To AMQP the empty routing key has no words, so `*` does not match it."""
        return not self.key or all(kind == ANY for kind, _ in self.pattern.levels)
