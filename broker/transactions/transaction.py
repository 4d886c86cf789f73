"""What is stored for one transactional id, and the states that it goes through."""

from enum import Enum
from typing import Final, NamedTuple

import msgspec

from broker.topics import InvalidTxnState


class State(Enum):
    """The state of a transaction. The values are Kafka's names, and are stored.

    There are no states between a decision and its markers, because they share a commit. The
    markers for spread partitions are then in outboxes: see `Transaction.markers`.
    """

    EMPTY = "Empty"
    ONGOING = "Ongoing"
    COMMITTED = "CompleteCommit"
    ABORTED = "CompleteAbort"


_NEXT: Final = {
    State.EMPTY: (State.EMPTY, State.ONGOING),
    State.ONGOING: (State.COMMITTED, State.ABORTED),
    State.COMMITTED: (State.EMPTY, State.ONGOING),
    State.ABORTED: (State.EMPTY, State.ONGOING),
}


class Identity(NamedTuple):
    """A producer id and its epoch."""

    producer: int
    epoch: int


def is_transactional(producer: int) -> bool:
    """Whether a producer id may be a transactional id's, which a partition shard must ask about."""
    return producer % 2 == 1


class Hold(NamedTuple):
    """The oldest open transaction of a partition, as one user may see it."""

    name: str | None  # None if the transactional id is another user's
    began: int
    deadline: int
    offset: int  # the last stable offset
    waiting: int  # the offsets from there on, its own among them


class Transaction(msgspec.Struct, eq=False):
    """A transactional id, with its producer and that producer's latest transaction."""

    name: str
    owner: str  # the user who first used the id
    identity: Identity
    timeout_ms: int
    # The same producer before its epoch last rose, if it may not have heard of that yet.
    previous: Identity | None = None
    state: State = State.EMPTY
    changed: int = 0  # when it came into this state
    partitions: dict[int, tuple[str, int]] = {}  # topic and index, by log id
    groups: set[str] = set()
    # By the log id of a spread partition: the outbox's position after its latest marker.
    markers: dict[int, int] = {}

    def move(self, state: State, now: int) -> None:
        if state not in _NEXT[self.state]:
            raise InvalidTxnState(
                f"transaction {self.name!r} cannot go from {self.state.value} to {state.value}"
            )
        self.state = state
        self.changed = now
