"""One attempt to log in: where it comes from, and who it proves to be."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from broker.access.user import User
from broker.errors import BrokerError


class LoginOrigin(NamedTuple):
    protocol: str
    host: str


class Identity(NamedTuple):
    user: User
    expires_at: int | None = None  # for the bearer of a token, in the broker's time


Answer = Callable[[Identity | BrokerError], None]


class Attempt:
    """A login that may have to wait. `done` is called once, unless it is cancelled first."""

    def __init__(
        self, origin: LoginOrigin, name: str, password: bytes, done: Answer, client_id: str = ""
    ) -> None:
        self.origin = origin
        self.name = name[:256]
        self.password = password
        self.client_id = client_id  # if its protocol gives each device its own
        self.lane: OrderedDict[Attempt, Any] | None = None  # while it waits in one
        self.waited = False  # others were ahead of it
        self.had_turn = False  # among the logins that are slowed after failures
        self.counted = False  # as a guess
        self._done: Answer | None = done

    @property
    def pending(self) -> bool:
        return self._done is not None

    @property
    def queued(self) -> bool:
        return self.lane is not None

    def answer(self, outcome: Identity | BrokerError) -> None:
        done, self._done, self.password = self._done, None, b""
        if done is not None:
            done(outcome)

    def cancel(self) -> None:
        """Cancel the login of a client that has left, so that it need not be checked."""
        self._done = None
        self.leave_lane()

    def leave_lane(self) -> None:
        if self.lane is not None:
            del self.lane[self]
            self.lane = None
