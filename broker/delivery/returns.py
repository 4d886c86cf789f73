"""Gives back what a departed consumer held. With no prefetch, that can take many turns."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from broker.delivery.lease import Lease

RETURNS_A_TURN: Final = 2000


def give_back(held: Iterable[Lease]) -> None:
    """A source sends nothing until all of its own are back, so they keep their places."""
    leases = deque(held)
    for lease in leases:
        lease.cursor.source.returning += 1
    _go_on(leases)


def _go_on(leases: deque[Lease]) -> None:
    for _ in range(min(len(leases), RETURNS_A_TURN)):
        lease = leases.popleft()
        source = lease.cursor.source
        source.returning -= 1
        lease.give_back()
        source.wake()
    if leases:
        leases[0].cursor.source.space.journal.soon(lambda: _go_on(leases))
