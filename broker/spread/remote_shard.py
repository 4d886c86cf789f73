"""One partition shard as the home shard sees it: its outbox, and the mirrors of its partitions."""

from collections.abc import Callable
from typing import Final, cast

from broker.errors import BrokerError, Unavailable
from broker.settings import SECOND
from broker.shard import Action, Journal, Shard
from broker.spread.calls import (
    Answer,
    Append,
    Failure,
    Offsets,
    Opening,
    Poll,
    Refusal,
    Report,
    Row,
)
from broker.spread.mirror import Mirror, UnstoredMarks
from broker.spread.network import Peer
from broker.spread.outbox import Outbox
from broker.spread.pace import Pace
from broker.spread.remote_logs import RemoteLogs
from broker.store import ShardStore

# A forwarded append waits so long for its shard to be served, which covers a failover.
FORWARD_MS: Final = 15 * SECOND


class RemoteShard:
    def __init__(self, shard: Shard, number: int, peer: Peer, unstored: UnstoredMarks) -> None:
        self.unstored = unstored
        self.number = number
        self.peer = peer
        self.outbox = Outbox(shard, number, peer)
        self.mirrors: dict[int, Mirror] = {}  # by log id
        self.defined = self.outbox.end  # the outbox has no definition from this position on
        # It is never written to, and never fails. It gives the shard's reads their own queue.
        self._logs = RemoteLogs(peer, self.mirrors, shard.clock)
        self.journal = Journal(cast("ShardStore", self._logs), shard.clock, lambda _: None)
        self._home = shard.journal
        self._clock = shard.clock
        self._heard: tuple[Opening, int] = ((0, 0), 0)
        self._pace = Pace(shard.clock)
        self._home.soon(self._poll)

    def refresh(self, done: Action) -> None:
        """Call `done` once the mirrors show all that is durable there, or that fails."""

        def answered(answer: Answer) -> None:
            if isinstance(answer, Report):
                self._take(answer)
            self.unstored.store()
            self._home.when_durable(done)

        self.peer.ask(Poll(*self._heard, wait=False), answered)

    def append(self, rows: list[Row], done: Callable[[list[int] | BrokerError], None]) -> None:
        """Forward messages, behind all that is in the outbox, and give each row's offset."""
        deadline = self._clock.now() + FORWARD_MS

        def send() -> None:
            timer.cancel()
            self.peer.insist(
                Append(rows), answered, lambda last: not last.sent and self._clock.now() < deadline
            )

        def overdue() -> None:
            self.outbox.forget(send)
            answered(Failure("it is not being served at present"))

        def answered(answer: Answer) -> None:
            if isinstance(answer, Offsets):
                done(answer.offsets)
            elif isinstance(answer, Refusal):
                done(answer.raised())
            elif isinstance(answer, Failure):
                text = f"partition shard {self.number} has not answered, as {answer.why}"
                done(Unavailable(f"{text}; the messages may or may not be stored"))

        timer = self._clock.after(FORWARD_MS, overdue)
        self.outbox.when_landed(self.outbox.end, send)

    def _poll(self) -> None:
        self.peer.ask(Poll(*self._heard, wait=True), self._polled)

    def _polled(self, report: Answer) -> None:
        if not isinstance(report, Report):
            self._logs.went_away()
            self.peer.insist(Poll(*self._heard, wait=False), self._polled)
            return
        self._take(report)
        self._logs.came_back()
        changed = (self.mirrors.get(log) for log in report.marks)
        followed = any(mirror is not None and mirror.followed for mirror in changed)
        if not followed and (delay_ms := self._pace.take_turn()):
            self._clock.after(delay_ms, self._poll)
        else:
            self._home.when_durable(self._poll)

    def _take(self, report: Report) -> None:
        """A report that a later one has overtaken is dropped."""
        epoch, heard = report.opening[0], (report.opening, report.version)
        if epoch > self.peer.heard_epoch or (
            epoch == self.peer.heard_epoch and heard >= self._heard
        ):
            self.peer.heard_epoch, self._heard = epoch, heard
            for log, marks in report.marks.items():
                if log in self.mirrors:
                    self.mirrors[log].update(marks)
