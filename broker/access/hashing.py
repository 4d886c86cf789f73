"""The password logins that wait to be hashed, and the order in which they get their turn."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Final, NamedTuple

from broker.access.permissions import User
from broker.errors import BrokerError

ADMINS: Final = "admins"  # a lane of their own; every other lane is a protocol's


class LoginOrigin(NamedTuple):
    protocol: str
    host: str


class Attempt:
    """One login by password. `done` is called once, unless the attempt is cancelled first."""

    def __init__(
        self,
        origin: LoginOrigin,
        name: str,
        password: bytes,
        done: Callable[[User | BrokerError], None],
    ) -> None:
        self.origin = origin
        self.name = name
        self.password = password
        self.lane: OrderedDict[Attempt, None] | None = None  # while it waits in one
        self.waited = False  # others were ahead of it
        self.on_abandon: Callable[[], None] | None = None  # if cancelled in a lane
        self._done: Callable[[User | BrokerError], None] | None = done

    @property
    def pending(self) -> bool:
        return self._done is not None

    @property
    def queued(self) -> bool:
        return self.lane is not None

    def answer(self, outcome: User | BrokerError) -> None:
        done, self._done, self.password = self._done, None, b""
        if done is not None:
            done(outcome)

    def cancel(self) -> None:
        """Cancel the login of a client that has left, so that its password need not be hashed."""
        self._done = None
        if self.queued and self.on_abandon is not None:
            self.on_abandon()
        self.leave_lane()

    def leave_lane(self) -> None:
        if self.lane is not None:
            del self.lane[self]
            self.lane = None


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
