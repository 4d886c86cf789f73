"""Holds back one connection's publishing: for memory, the disk and its namespace's quota."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Final

from broker.memory import MemoryBudget, Reservation

if TYPE_CHECKING:
    from broker.client import Client
    from protocols.link import Link

# A message this large needs room in the memory budget before the rest of it is read.
LARGE_INPUT_BYTES: Final = 256 * 1024
# While others wait for memory, a large message must come at least this fast: 64 KB a second.
SLOWEST_BYTES_PER_MS: Final = 64

# Why the socket is not being read.
MEMORY: Final = "memory"
ROOM: Final = "room for a large message"
COMMIT: Final = "commit"
RATE: Final = "rate"


class Pacing:
    def __init__(self, link: Link, memory: MemoryBudget) -> None:
        self.incoming: Reservation | None = None  # for the large message that is being read
        self._link = link
        self._memory = memory
        self._granted_at = 0
        self._uncommitted: list[Reservation] = []

    def wait_for_memory(self) -> None:
        self._link.pause(MEMORY)
        self._memory.when_unblocked(self._unblocked)

    def expect(self, size: int) -> None:
        """Read no more until there is room for a message of this size."""
        if self.incoming is None:
            incoming = self.incoming = Reservation(size, self._granted)
            self._memory.reserve(incoming)
            if incoming.granted:
                self._granted()
            else:
                self._link.pause(ROOM)

    def received(self, client: Client | None) -> None:
        """The message that was expected has come. Its room is kept until it is on disk."""
        incoming, self.incoming = self.incoming, None
        if incoming is None:
            return
        self._link.resume(ROOM)
        if client is None or not incoming.granted:
            self._memory.release(incoming)
        else:
            self._keep_until_durable(client, incoming)

    def published(self, client: Client, messages: int, size: int) -> None:
        """Stop reading a publisher that outruns the disk or its namespace's quota."""
        link, space = self._link, client.space
        if space.journal.congested:
            link.pause(COMMIT)
            space.journal.when_durable(partial(link.resume, COMMIT))
            if size < LARGE_INPUT_BYTES:  # thousands of publishers may each have added this much
                taken = Reservation(size, self._granted)
                self._memory.take(taken)
                self._keep_until_durable(client, taken)
        wait_ms = space.quotas.charge(messages)
        if wait_ms:
            link.pause(RATE)
            space.clock.after(wait_ms, partial(link.resume, RATE))

    def overdue_ms(self) -> int:
        """How far the sender of a large message is behind the slowest pace that is allowed."""
        incoming, link = self.incoming, self._link
        if incoming is None or not incoming.granted:
            return 0
        late = link.node.clock.now() - self._granted_at - incoming.size // SLOWEST_BYTES_PER_MS
        return max(link.silence_ms(), late)

    def close(self) -> None:
        self._memory.forget(self._unblocked)
        self.received(None)
        while self._uncommitted:
            self._memory.release(self._uncommitted.pop())

    def _granted(self) -> None:
        if self.incoming is not None:
            self._granted_at = self._link.node.clock.now()
            self._link.watch_for_stall()
            self._link.resume(ROOM)

    def _unblocked(self) -> None:
        self._link.resume(MEMORY)

    def _keep_until_durable(self, client: Client, reservation: Reservation) -> None:
        self._uncommitted.append(reservation)
        client.space.journal.when_durable(self._committed)

    def _committed(self) -> None:
        if self._uncommitted:
            self._memory.release(self._uncommitted.pop(0))
