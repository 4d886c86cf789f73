"""The node's memory budget, `max_memory_bytes`: who has to wait when it runs short.

The budget is divided so that no one use can take it all:

    an eighth    large messages that are being received, until they are on disk
    an eighth    the bodies of unsettled messages; more are left in the store
    a quarter    large output that sockets have yet to take
    a quarter    the per-message overhead of unsettled messages

Publishers also wait while the process is over the whole budget, provided that messages take enough
of it for waiting to help. So memory that Python has freed but not given back stops nobody for good.
"""

import logging
from collections.abc import Callable
from typing import Final

from broker.memory.tally import SHARED_BYTES, Tally
from broker.messages import Envelope
from broker.settings import MB, SECOND
from broker.time import Clock

log = logging.getLogger("triwire.memory")

Action = Callable[[], None]

# What a message in memory costs beyond its data.
OVERHEAD_BYTES: Final = 300
# The further cost of a message whose body is in memory, beyond its data.
ENVELOPE_BYTES: Final = 150
# Once unsettled messages have used up their share for overhead, no consumer's prefetch exceeds
# this. It falls to a quarter each time that they use that share again.
SCARCE_PREFETCH: Final = 100
# Receiving more than this at once does not make the disk faster. Each byte is copied a few times.
INTAKE_BYTES: Final = 48 * MB
# Unsettled bodies may take this many times `cache_bytes`.
UNSETTLED_CACHES: Final = 4
# The alarm lasts this long after anyone last waited, so that it does not flicker.
ALARM_MS: Final = 5 * SECOND
# A process this small is never out of memory for new clients, whatever the budget.
LEAST_EXHAUSTED_BYTES: Final = 128 * MB


class Reservation:
    """Room for one large message, from its first bytes until it is on disk."""

    def __init__(self, size: int, on_grant: Action) -> None:
        self.size = size
        self.on_grant = on_grant
        self.granted = False


class MemoryBudget:
    def __init__(self, limit: int, cache_bytes: int, clock: Clock) -> None:
        self.limit = limit
        self.cache_bytes = min(cache_bytes, limit // 8)
        self.ready = Tally()  # messages that queues and groups hold ready for delivery
        self.unsettled = Tally()  # messages that have been delivered and not yet settled
        self.output = Tally()  # large bodies that sockets have yet to take
        self.intake = 0  # bytes from publishers that are not yet on disk
        self.blocked = False  # publishers must wait
        self.exhausted = False  # the process is far over the budget, so nothing new is let in
        # Called while others wait for memory: each frees what a stalled client of its own holds.
        self.evictors: dict[Action, None] = {}
        self.unsettled_limit = min(UNSETTLED_CACHES * cache_bytes, limit // 8)
        self._max_unsettled = limit // 4 // OVERHEAD_BYTES + 1
        self._clock = clock
        self._resident = 0
        self._stored = 0
        self._allowance = min(INTAKE_BYTES, limit // 8)
        self._intake_moved = False
        self._reservations: dict[Reservation, None] = {}  # those that wait, in order
        self._publishers: dict[Action, None] = {}
        self._readers: dict[Action, None] = {}
        self._alarm = ""
        self._alarm_until = 0

    @property
    def alarm(self) -> str:
        """Who has had to wait of late and why, if anyone has."""
        return self._alarm

    @property
    def ready_bytes(self) -> int:
        return self.ready.size + self.ready.count * OVERHEAD_BYTES

    @property
    def cache_full(self) -> bool:
        return self.ready_bytes >= self.cache_bytes

    @property
    def unsettled_full(self) -> bool:
        return self.unsettled.size + self.unsettled.count * ENVELOPE_BYTES > self.unsettled_limit

    @property
    def too_many_unsettled(self) -> bool:
        return self.unsettled.count > self._max_unsettled

    @property
    def output_full(self) -> bool:
        return self.output.size > self.limit // 4

    @property
    def output_crowds(self) -> bool:
        """Whether output that sockets have yet to send is making other clients wait."""
        return self.output_full or (self.blocked and self.output.size > self.limit // 8)

    @property
    def intake_crowds(self) -> bool:
        """Whether large messages that are still arriving are making other clients wait."""
        return bool(self._reservations) or self.intake > self.limit // 4

    def prefetch_capped(self, held: int) -> bool:
        """Whether memory is too short to deliver more to a consumer with `held` unsettled."""
        if not held or not self.too_many_unsettled:
            return False
        return held >= SCARCE_PREFETCH >> 2 * min(
            4, self.unsettled.count // self._max_unsettled - 1
        )

    def shared(self, envelope: Envelope) -> Envelope:
        """Swap a message just read from the store for its copy in memory, if there is one."""
        if len(envelope.data) < SHARED_BYTES:
            return envelope
        data = envelope.data
        body = self.ready.find(data) or self.unsettled.find(data) or self.output.find(data)
        if body is None:
            return envelope
        if body.envelope is not None and body.envelope.is_like(envelope):
            return body.envelope
        envelope.data = body.data
        return envelope

    def shared_data(self, data: bytes) -> bytes:
        """Swap a batch just read from the store for the copy that a socket waits for, if any."""
        body = self.output.find(data) if len(data) >= SHARED_BYTES else None
        return data if body is None else body.data

    def reserve(self, reservation: Reservation) -> None:
        """Grant room now, or call `on_grant` once those who asked earlier have had theirs."""
        if not self._reservations and self._fits(reservation.size):
            self.take(reservation)
        else:
            self._reservations[reservation] = None

    def take(self, reservation: Reservation) -> None:
        """Count bytes that are in memory already, whether there is room or not."""
        reservation.granted = True
        self.intake += reservation.size
        self._update_blocked()

    def release(self, reservation: Reservation) -> None:
        self._reservations.pop(reservation, None)
        if reservation.granted:
            reservation.granted = False
            self.intake -= reservation.size
            self._intake_moved = True
        self._grant()
        self._update_blocked()

    def when_unblocked(self, action: Action) -> None:
        self._publishers[action] = None

    def when_output_drains(self, action: Action) -> None:
        self._readers[action] = None

    def forget(self, action: Action) -> None:
        """Withdraw an action that waits for memory."""
        self._publishers.pop(action, None)
        self._readers.pop(action, None)

    def output_shrank(self) -> None:
        if self._readers and not self.output_full:
            self._readers = self._call_all(self._readers)

    def review(self, resident: int, stored: int) -> None:
        """Take the process's size, and that of a store in memory. Call it a few times a second."""
        self._resident, self._stored = resident, stored
        self.exhausted = resident > max(self.limit * 3 // 2, LEAST_EXHAUSTED_BYTES)
        # Slow senders must not keep others out while the budget has room for both.
        if not self._reservations:
            self._allowance = min(INTAKE_BYTES, self.limit // 8)
        elif not self._intake_moved:
            self._allowance = min(self._allowance + INTAKE_BYTES, self.limit // 8)
        self._intake_moved = False
        self._grant()
        self._update_blocked()
        shortage = self._shortage()
        self._set_alarm(shortage)
        if shortage:
            for evict in list(self.evictors):
                evict()

    def _fits(self, size: int) -> bool:
        return not self.intake or self.intake + size <= self._allowance

    def _grant(self) -> None:
        while self._reservations and self._fits(next(iter(self._reservations)).size):
            reservation = next(iter(self._reservations))
            del self._reservations[reservation]
            self.take(reservation)
            self._clock.soon(reservation.on_grant)

    def _update_blocked(self) -> None:
        unsettled = self.unsettled.size + self.unsettled.count * OVERHEAD_BYTES
        held = self.intake + self.output.size + unsettled + self._stored
        share = self.limit // 4
        blocked = self.intake > share or (self._resident > self.limit and held > share)
        if blocked and not self.blocked:
            self.blocked = True
            self._set_alarm(self._shortage())
        elif self.blocked and not blocked:
            self.blocked = False
            self._publishers = self._call_all(self._publishers)

    def _shortage(self) -> str:
        if self.blocked:
            return f"publishers wait, as the process takes {self._resident} bytes"
        if self._reservations and self._allowance == self.limit // 8:
            return "publishers of large messages wait for their turn"
        if self.output_full:
            return f"large deliveries wait, as slow readers have {self.output.size} bytes to take"
        if self.exhausted:
            return f"newcomers are refused, as the process takes {self._resident} bytes"
        if self.too_many_unsettled:
            return f"consumers have left {self.unsettled.count} messages unacknowledged"
        return ""

    def _set_alarm(self, shortage: str) -> None:
        now = self._clock.now()
        if shortage:
            text = f"memory is short: {shortage} (max_memory_bytes is {self.limit})"
            if not self._alarm:
                log.warning("%s", text)
            self._alarm, self._alarm_until = text, now + ALARM_MS
        elif self._alarm and now >= self._alarm_until:
            log.warning("memory has room again")
            self._alarm = ""

    def _call_all(self, actions: dict[Action, None]) -> dict[Action, None]:
        for action in actions:
            self._clock.soon(action)
        return {}
