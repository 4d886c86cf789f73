"""A session's messages in flight: their packet ids, and the steps to their acknowledgement.

    QoS 1    ACK     -> settled       on PUBACK
    QoS 2    RECEIPT -> COMPLETION    on PUBREC; the step is stored before PUBREL is sent
             COMPLETION -> settled    on PUBCOMP

A message of the session's own queue has its id and its step in its lease's note. It goes back to
the queue when the connection ends, so it is resumed the same way after a reconnect and a restart.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Final

from broker.access.user import Right
from broker.delivery.consumer import Acks, Consumer, Gate
from broker.delivery.lease import Lease
from broker.message import Terms
from broker.queues.queue import Queue
from broker.sessions.terminal import Terminal

# A note is a packet id plus what the message waits for. These numbers are stored.
ID_BITS: Final = 0xFFFF
ACK: Final = 0
RECEIPT: Final = 1 << 16
COMPLETION: Final = 2 << 16

# Messages in flight stay in memory, so a client that reads but never answers gets only this much.
FLIGHT_BYTES: Final = 16 * 1024 * 1024


class Verdict(Enum):
    """A client's answer. Only a named queue tells them apart: elsewhere each ends the message."""

    ACCEPT = "accept"
    RETRY = "retry"
    REJECT = "reject"


class Outbound:
    """One connection's flights. It starts held: nothing is delivered until `hold(False)`."""

    def __init__(self, queue: Queue, terminal: Terminal, last_id: int) -> None:
        self.terminal = terminal
        self.flights: dict[int, Lease] = {}
        self.last_id = last_id
        self._queue = queue
        self._bytes = 0
        self._held = True
        self._window = Gate(terminal.window)
        self._window.open = False
        unfinished = queue.cursors[0].ledger.leases()
        self._resuming = {lease.note & ID_BITS: None for lease in unfinished if lease.note}
        queue.attach(self.consumer(self._deliver))

    def consumer(self, deliver: Callable[[Lease], None]) -> Consumer:
        """A consumer that shares this connection's window."""
        client = self.terminal.client
        consumer = Consumer(client, client.name, deliver, self.terminal.gate)
        consumer.window = self._window
        consumer.acks = Acks.BY_QOS
        return consumer

    def hold(self, held: bool) -> None:
        self._held = held
        self._adjust_window()

    def lend(self, lease: Lease, terms: Terms, queue: str) -> None:
        """Send a message of another queue, at QoS 1 at most. It goes back if the client leaves."""
        self._send(lease, terms, self._take_off(lease, 0) if lease.held else 0, False, queue)

    def acknowledged(self, id: int, verdict: Verdict) -> None:
        """PUBACK."""
        lease = self.flights.get(id)
        if lease is not None and lease.note < RECEIPT:
            self._land(id, lease, verdict)

    def received(self, id: int, accepted: bool) -> bool:
        """PUBREC. False if no message has this id."""
        lease = self.flights.get(id)
        if lease is None or lease.note < RECEIPT:
            return id in self._resuming
        if accepted:
            lease.annotate(id | COMPLETION)
            self._store_step(lease)
            self.terminal.release(id)
        else:
            self._land(id, lease, Verdict.REJECT)
        return True

    def completed(self, id: int) -> None:
        """PUBCOMP."""
        lease = self.flights.get(id)
        if lease is not None and lease.note >= COMPLETION:
            self._land(id, lease, Verdict.ACCEPT)

    def close(self) -> None:
        for consumer in list(self._window.consumers):
            consumer.cancel()
        for lease in self.flights.values():
            lease.give_back()
        self.flights.clear()

    def _deliver(self, lease: Lease) -> None:
        if self._is_revoked(lease):
            self._queue.space.discards["denied"] += 1
            lease.ack()
            return
        if not lease.held:
            self._send(lease, lease.terms, 0, False, "")
            return
        note = lease.note
        id = self._take_off(lease, note & ID_BITS)
        if not note:
            lease.annotate(id | RECEIPT if lease.qos == 2 else id)
        if lease.note >= RECEIPT:
            self._store_step(lease)
        if note >= COMPLETION:
            self.terminal.release(id)
        else:
            self._send(lease, lease.terms, id, note != 0, "")

    def _is_revoked(self, lease: Lease) -> bool:
        """Whether its user has lost the right to a message that has waited in the queue."""
        # Outside a pass over the queue, it comes straight from the router, which has checked.
        if not self._queue.busy or lease.note:
            return False
        return not self.terminal.client.user.may(Right.READ, lease.envelope.address.subject)

    def _send(self, lease: Lease, terms: Terms, id: int, again: bool, queue: str) -> None:
        if not self.terminal.send(lease.envelope, terms, id, again, queue) and id:
            self._land(id, lease, Verdict.REJECT)

    def _store_step(self, lease: Lease) -> None:
        if lease.durable:
            self.terminal.await_commit()

    def _take_off(self, lease: Lease, id: int) -> int:
        """Put a message in flight under the id that it had before, or with 0 a free one."""
        if id:
            self._resuming.pop(id, None)
        else:
            id = self.last_id % ID_BITS + 1
            while id in self.flights or id in self._resuming:
                id = id % ID_BITS + 1
            self.last_id = id
        self.flights[id] = lease
        self._bytes += lease.size
        self._adjust_window()
        return id

    def _land(self, id: int, lease: Lease, verdict: Verdict) -> None:
        del self.flights[id]
        if not self.flights:
            self.flights.clear()  # an emptied table keeps its size otherwise
        self._bytes -= lease.size
        if verdict is Verdict.ACCEPT or _is_private(lease):
            lease.ack()
        elif verdict is Verdict.RETRY:
            lease.retry()
        else:
            lease.reject()
        self._adjust_window()

    def _adjust_window(self) -> None:
        # Flights are counted, not leases: one whose lease has timed out still takes up its id.
        window = self._window
        was_open = window.open
        room = len(self.flights) < window.limit and self._bytes < FLIGHT_BYTES
        window.open = room and not self._held
        if window.open and not was_open:
            window.wake()


def _is_private(lease: Lease) -> bool:
    source = lease.cursor.source
    return isinstance(source, Queue) and source.private
