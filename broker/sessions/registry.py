"""The sessions of one namespace."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from broker.namespace import Namespace


class Sessions:
    def __init__(self, space: Namespace) -> None:
        self.space = space

    def load(self) -> None:
        """Bring back what the store holds. Called once the namespace's queues have loaded."""

    def close(self) -> None:
        """Stop every timer. Nothing is written."""
