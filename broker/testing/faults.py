"""The faults that a test has asked for, and which of them a message meets."""

from typing import Final

from broker.errors import LimitReached, missing
from broker.messages import mesh_pattern
from broker.tracing import matches

REFUSE: Final = "refuse"
LOSE_ACK: Final = "lose_ack"
DUPLICATE: Final = "duplicate"
LATENCY: Final = "latency"

MOST_FAULTS: Final = 1000


class Fault:
    """`protocol` is the publisher's, or for a duplicate the consumer's. None is any."""

    def __init__(self, kind: str, protocol: str | None, match: str, times: int | None) -> None:
        self.id = 0
        self.kind = kind
        self.protocol = protocol
        self.pattern = mesh_pattern(match)
        self.times = times  # None lasts until it is removed
        self.hits = 0
        self.ms = 0  # of latency
        self.error = ""  # the name of Kafka's error, for a refusal


class Faults:
    def __init__(self) -> None:
        self.by_id: dict[int, Fault] = {}  # those that are not yet used up
        self._last_id = 0

    def add(self, fault: Fault) -> None:
        if len(self.by_id) >= MOST_FAULTS:
            raise LimitReached(f"there are {MOST_FAULTS} faults already; remove some")
        fault.id = self._last_id = self._last_id + 1
        self.by_id[fault.id] = fault

    def remove(self, id: int) -> None:
        """Remove a fault, which may have been used up already."""
        if not 0 < id <= self._last_id:
            raise missing("fault", str(id))
        self.by_id.pop(id, None)

    def meet(self, kind: str, protocol: str, subject: str, count: int = 1) -> Fault | None:
        """Find the oldest fault of a kind that applies, and count so many messages against it."""
        for fault in self.by_id.values():
            applies = fault.kind == kind and fault.protocol in (None, protocol)
            if applies and matches([fault.pattern], subject):
                fault.hits += count
                if fault.times is not None and fault.hits >= fault.times:
                    del self.by_id[fault.id]
                return fault
        return None
