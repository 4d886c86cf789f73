"""Holds back one connection: its publishing for memory and the disk, and either way for quotas."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.access import CONSUME_QUOTA, MUTATIONS, REQUEST_TIME
from broker.memory import MemoryBudget, Reservation
from broker.node import Client
from protocols.output import WITHHELD_BYTES

if TYPE_CHECKING:
    from protocols.input import Receiver

# A message this large needs room in the memory budget before the rest of it is read.
LARGE_INPUT_BYTES: Final = 256 * 1024
# While others wait for memory, a large message must come at least this fast: 64 KB a second.
SLOWEST_BYTES_PER_MS: Final = 64
# A long wait for a quota is cut into these, so that a new quota or an end is soon noticed.
RECHECK_MS: Final = 1000

# Why the socket is not being read.
MEMORY: Final = "memory"
ROOM: Final = "room for a large message"
COMMIT: Final = "commit"
RATE: Final = "rate"


class Pacing:
    def __init__(self, connection: Receiver, memory: MemoryBudget) -> None:
        self.incoming: Reservation | None = None  # for the large message that is being read
        self._connection = connection
        self._memory = memory
        self._granted_at = 0
        self._output_held = False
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

    def wait_for_quota(self, quota: str) -> None:
        """Read no more until the user is within a quota again."""
        self._connection.pause(quota)
        self._when_paid((quota,), partial(self._connection.resume, quota))

    def hold_output(self) -> None:
        """Stop deliveries, as a full socket would, until the user is within their quotas again."""
        if not self._output_held:
            self._output_held = True
            self._connection.withhold(WITHHELD_BYTES + 1)
            self._when_paid((CONSUME_QUOTA, REQUEST_TIME, MUTATIONS), self._release_output)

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

    def _release_output(self) -> None:
        self._output_held = False
        self._connection.withhold(-WITHHELD_BYTES - 1)

    def _owed_ms(self, quotas: tuple[str, ...]) -> int:
        client = self._connection.client
        return 0 if client is None or client.allowance is None else client.allowance.wait_ms(quotas)

    def _when_paid(self, quotas: tuple[str, ...], then: Callable[[], None]) -> None:
        wait_ms = min(self._owed_ms(quotas), RECHECK_MS)
        self._connection.clock.after(wait_ms, partial(self._if_paid, quotas, then))

    def _if_paid(self, quotas: tuple[str, ...], then: Callable[[], None]) -> None:
        if self._owed_ms(quotas):
            self._when_paid(quotas, then)
        else:
            then()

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
