"""Holds back one connection's publishing: for memory, the disk and its namespace's quota."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Final

from broker.memory import MemoryBudget, Reservation
from broker.node import Client

if TYPE_CHECKING:
    from protocols.connection import Connection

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
    def __init__(self, connection: Connection, memory: MemoryBudget) -> None:
        self.incoming: Reservation | None = None  # for the large message that is being read
        self._connection = connection
        self._memory = memory
        self._granted_at = 0
        self._uncommitted: list[Reservation] = []

    def wait_for_memory(self) -> None:
        self._connection.pause(MEMORY)
        self._memory.when_unblocked(self._unblocked)

    def expect(self, size: int) -> None:
        """Read no more until there is room for a message of this size."""
        if self.incoming is None:
            incoming = self.incoming = Reservation(size, self._granted)
            self._memory.reserve(incoming)
            if incoming.granted:
                self._granted()
            else:
                self._connection.pause(ROOM)

    def received(self, client: Client | None) -> None:
        """The message that was expected has come. Its room is kept until it is on disk."""
        incoming, self.incoming = self.incoming, None
        if incoming is None:
            return
        self._connection.resume(ROOM)
        if client is None or not incoming.granted:
            self._memory.release(incoming)
        else:
            self._keep_until_durable(client, incoming)

    def wait_for_commit(self, client: Client, size: int) -> None:
        """Stop reading until the `size` bytes that were just read are on disk."""
        self._connection.pause(COMMIT)
        client.journal.when_durable(partial(self._connection.resume, COMMIT))
        if size < LARGE_INPUT_BYTES:  # thousands of publishers may each have added this much
            taken = Reservation(size, self._granted)
            self._memory.take(taken)
            self._keep_until_durable(client, taken)

    def wait_for_rate(self, wait_ms: int) -> None:
        self._connection.pause(RATE)
        self._connection.clock.after(wait_ms, partial(self._connection.resume, RATE))

    def overdue_ms(self) -> int:
        """How far the sender of a large message is behind the slowest pace that is allowed."""
        incoming, connection = self.incoming, self._connection
        if incoming is None or not incoming.granted:
            return 0
        late = connection.clock.now() - self._granted_at - incoming.size // SLOWEST_BYTES_PER_MS
        return max(connection.silence_ms(), late)

    def close(self) -> None:
        self._memory.forget(self._unblocked)
        self.received(None)
        while self._uncommitted:
            self._memory.release(self._uncommitted.pop())

    def _granted(self) -> None:
        if self.incoming is not None:
            self._granted_at = self._connection.clock.now()
            self._connection.watch_for_stall()
            self._connection.resume(ROOM)

    def _unblocked(self) -> None:
        self._connection.resume(MEMORY)

    def _keep_until_durable(self, client: Client, reservation: Reservation) -> None:
        self._uncommitted.append(reservation)
        client.journal.when_durable(self._committed)

    def _committed(self) -> None:
        if self._uncommitted:
            self._memory.release(self._uncommitted.pop(0))
