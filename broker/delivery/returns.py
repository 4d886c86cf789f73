"""Gives back what a departed consumer held. With no prefetch, that can take many turns."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from broker.delivery.lease import Lease
    from broker.delivery.source import Source

RETURNS_A_TURN: Final = 2000


def give_back(held: Iterable[Lease]) -> None:
    """A source sends nothing until all of its own are back, so they keep their places."""
    leases = deque([lease for lease in held if lease.held])
    for lease in leases:
        lease.cursor.source.returning[lease] = None
    _go_on(leases)


def finish(source: Source) -> None:
    """Have all of a source's own back now, for a change that must not miss any."""
    for lease in list(source.returning):
        _arrive(lease)


def _go_on(leases: deque[Lease]) -> None:
    for _ in range(min(len(leases), RETURNS_A_TURN)):
        _arrive(leases.popleft())
    if leases:
        leases[0].cursor.source.space.journal.soon(lambda: _go_on(leases))


def _arrive(lease: Lease) -> None:
    source = lease.cursor.source
    source.returning.pop(lease, None)
    if not source.returning:
        source.returning.clear()  # which frees a table that may have grown to megabytes
    lease.give_back()
    source.wake()
