"""Copies a run of records to many destinations, one destination at a time.

Going record by record would touch every destination in every commit. This way each takes the whole
run in one entry, whose data they all share, and the work can stop after any destination.
"""

from typing import Final

from broker.messages import Envelope, SubscriptionOptions
from broker.routing import Destination, Target

# A fan-out takes no further record once it has this much data, or this many runs to hand out.
FAN_OUT_BYTES: Final = 256 * 1024
MOST_SHARES: Final = 100_000

Run = list[tuple[int, Envelope]]  # consecutive records with the same targets, and their offsets
Share = tuple[Run, SubscriptionOptions]


class FanOut:
    """The records up to `stop`, and which of them each destination is to get."""

    def __init__(self) -> None:
        self.stop = 0
        self.size = 0
        self._targets: list[Target] = []
        self._run: Run = []
        self._shares: dict[Destination, list[Share]] = {}
        self._count = 0
        self._order: list[Destination] = []  # those still to be served, the next one last

    @property
    def full(self) -> bool:
        return self.size >= FAN_OUT_BYTES or self._count >= MOST_SHARES

    @property
    def finished(self) -> bool:
        return not self._order

    def add(self, offset: int, envelope: Envelope, targets: list[Target]) -> int:
        """Take the next record, and say how many targets had to be looked at."""
        self.stop = offset + 1
        self.size += len(envelope.data)
        looked_at = 0 if targets is self._targets else len(targets)
        if targets is not self._targets and targets != self._targets:
            self._targets, self._run = targets, []
            self._count += len(targets)
            for target, options in targets:
                self._shares.setdefault(target, []).append((self._run, options))
        self._run.append((offset, envelope))
        return looked_at

    def begin(self, served: int) -> None:
        """Take no more records. Destinations with ids up to `served` have had them already."""
        unserved = [each for each in self._shares if each.id > served]
        self._order = sorted(unserved, key=lambda each: -each.id)

    def pop(self) -> tuple[Destination, list[Share]]:
        """The unserved destination with the lowest id."""
        target = self._order.pop()
        return target, self._shares.pop(target)
