"""The password logins that wait to be hashed, and the order in which they get their turn."""

from collections import OrderedDict
from typing import Final

from broker.access.attempts import Attempt

ADMINS: Final = "admins"  # a lane of their own; every other lane is a protocol's


class HashQueue:
    """Lanes take turns, so a crowd on one protocol holds up neither another nor an admin."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lanes: OrderedDict[str, OrderedDict[Attempt, None]] = OrderedDict()

    def add(self, attempt: Attempt, admin: bool) -> bool:
        """Queue an attempt, or return False if the queue is full. Admins have their own limit."""
        rivals = (lane for name, lane in self._lanes.items() if (name == ADMINS) == admin)
        if sum(map(len, rivals)) >= self._limit:
            return False
        name = ADMINS if admin else attempt.origin.protocol
        attempt.lane = self._lanes.setdefault(name, OrderedDict())
        attempt.lane[attempt] = None
        return True

    def take(self) -> Attempt | None:
        for name, lane in self._lanes.items():
            if lane:
                self._lanes.move_to_end(name)
                attempt = next(iter(lane))
                attempt.leave_lane()
                return attempt
        return None
