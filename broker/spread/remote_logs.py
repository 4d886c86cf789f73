"""What mirrors' logs have in place of a store: the reading half of `ShardStore` and of `Tier`.

A shard that is away is to its readers as an object store that is. They wait without taking the
turns of others, or are told that the read has failed for now.
"""

from collections.abc import Callable, Mapping
from typing import Final, Protocol

from broker.settings import SECOND
from broker.shard import Action
from broker.spread.calls import Answer, Call, Entries, Failure, Find, Marks, Offsets, Read
from broker.spread.network import Peer
from broker.store import Entry, Placement, RemoteError, Seek, StoreError
from broker.time import Clock
from broker.topics import Partition

# A read is tried for this long, which covers a failover, before it has failed for now.
READ_MS: Final = 10 * SECOND
# A shard that takes this long over a read is taken to be away, as a paused one says nothing.
STALL_MS: Final = 250


class Heard(Protocol):
    marks: Marks
    partition: Partition


class RemoteLogs:
    def __init__(self, peer: Peer, mirrors: Mapping[int, Heard], clock: Clock) -> None:
        self._peer = peer
        self._mirrors = mirrors
        self._clock = clock
        self._waiting: dict[Action, None] | None = None  # readers, while the shard is away

    @property
    def epoch(self) -> int:
        return self._peer.epoch

    @property
    def tier(self) -> "RemoteLogs":
        return self

    def went_away(self) -> None:
        if self._waiting is None and not self._peer.closed:
            self._waiting = {}
            for mirror in list(self._mirrors.values()):
                mirror.partition.went_away()

    def came_back(self) -> None:
        waiting, self._waiting = self._waiting, None
        for wake in waiting or ():
            wake()

    def ready(self, log: int, offset: int, wake: Action) -> bool:
        if self._waiting is not None:
            self._waiting[wake] = None
        return self._waiting is None

    def size(self, log: int) -> int:
        return self._mirrors[log].marks.size if log in self._mirrors else 0

    def placement(self, log: int) -> Placement | None:
        return self._mirrors[log].marks.placement if log in self._mirrors else None

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        def answered(answer: Answer) -> None:
            timer.cancel()
            rows = answer.rows if isinstance(answer, Entries) else []
            done(self._error(log, offset, answer) or [Entry(*row) for row in rows])
            if rows:
                self.came_back()

        timer = self._clock.after(STALL_MS, self.went_away)
        self._ask(log, Read(log, offset, max_bytes), answered)

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        def answered(answer: Answer) -> None:
            found = answer.offsets[0] if isinstance(answer, Offsets) else -1
            done(self._error(log, start, answer) or found)

        self._ask(log, Find(log, seek.name, value, start), answered)

    def is_cold(self, log: int, offset: int) -> bool:
        return False

    def fault(self, log: int, offset: int) -> None:
        """A failover is a short wait."""

    def on_failure(self, failed: Callable[[StoreError], None]) -> None:
        """It commits nothing, so it never fails."""

    def close(self) -> None:
        """Its peer falls silent with the home shard's journal."""
        self._waiting = None

    def _ask(self, log: int, call: Call, done: Callable[[Answer], None]) -> None:
        until = self._clock.now() + READ_MS
        self._peer.insist(call, done, lambda _: log in self._mirrors and self._clock.now() < until)

    def _error(self, log: int, offset: int, answer: Answer) -> RemoteError | None:
        """A log that has been deleted has no entries, which is no error."""
        if isinstance(answer, Failure) and log in self._mirrors:
            return RemoteError(f"shard {self._peer.shard!r} cannot be read: {answer.why}", offset)
        return None
