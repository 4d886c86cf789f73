"""Carries calls to whichever node serves a shard, and gives up on those that get no answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple, Protocol

from broker.settings import SECOND
from broker.shard import Action, Journal
from broker.spread.calls import Answer, Call, Failure, Request
from broker.store import Member, ShardAssignment
from broker.time import Clock

# A call that has had no answer for this long has failed. A `Poll` waits for less.
CALL_MS: Final = 10 * SECOND
FIRST_RETRY_MS: Final = 5
LAST_RETRY_MS: Final = 250

Reply = Callable[[Answer], None]


class Link(Protocol):
    """The connections from this node to the others."""

    def call(self, to: Member, request: Request, done: Reply) -> Action:
        """Call `done` at most once, in a later turn. Returns what to call on giving up."""


class Served(Protocol):
    """A shard that this node serves, or an outpost that it keeps."""

    @property
    def journal(self) -> Journal: ...

    def answer(self, call: Call, reply: Reply) -> None: ...


class Directory(Protocol):
    """What the network needs to know of its node."""

    def assignment(self, shard: str) -> ShardAssignment: ...

    def route(self, shard: str) -> tuple[Member, Link] | None:
        """The way to another node that owns the shard, if there is one."""

    def others(self) -> list[tuple[Member, Link]]:
        """The way to each other live node."""

    def leased(self) -> bool:
        """Whether this node may serve. If not, it has stopped serving its shards."""


class _Pending(NamedTuple):
    shard: str
    epoch: int
    deadline: int
    give_up: Action


class Network:
    def __init__(self, directory: Directory, clock: Clock) -> None:
        self.directory = directory
        self.served: dict[str, Served] = {}
        self._clock = clock
        self._pending: dict[Reply, _Pending] = {}

    def send(self, request: Request, done: Reply, to: tuple[Member, Link] | None = None) -> None:
        """Call the shard's node, or the one given. `done` is called once, in a later turn."""

        def answered(answer: Answer) -> None:
            if self._pending.pop(answered, None) is not None:
                done(answer)

        def answered_soon(answer: Answer) -> None:
            self._clock.soon(partial(answered, answer))

        shard = request.shard
        route = to or (None if shard in self.served else self.directory.route(shard))
        if route is None:
            self._clock.soon(partial(self.receive, request, answered_soon))
        give_up = _nothing if route is None else route[1].call(route[0], request, answered)
        epoch = self.directory.assignment(shard).epoch
        self._pending[answered] = _Pending(shard, epoch, self._clock.now() + CALL_MS, give_up)

    def receive(self, request: Request, reply: Reply) -> None:
        """Answer a call from any node, this one included."""
        served = self.served.get(request.shard) if self.directory.leased() else None
        if served is None or served.journal.closed or served.journal.store.epoch < request.epoch:
            reply(Failure("it is not being served at present"))
            return
        watchers = served.journal.close_watchers

        def stopped() -> None:
            reply(Failure("it stopped before it had answered", sent=True))

        def answer(outcome: Answer) -> None:
            if stopped in watchers:
                del watchers[stopped]
                reply(outcome)

        watchers[stopped] = None
        served.answer(request.call, answer)

    def review(self) -> None:
        """Fail the calls that are overdue, or whose shard has changed hands."""
        now = self._clock.now()
        for done, pending in list(self._pending.items()):
            moved = self.directory.assignment(pending.shard).epoch > pending.epoch
            if moved or now >= pending.deadline:
                pending.give_up()
                done(Failure("it has moved" if moved else "its node does not answer", sent=True))


def _nothing() -> None:
    pass


class Peer:
    """Another shard, as a caller sees it. Nothing is heard once the caller's journal has closed."""

    def __init__(self, network: Network, shard: str, journal: Journal) -> None:
        self.shard = shard
        self.heard_epoch = 0  # the latest that it has answered at, which the view may not show yet
        self._network = network
        self._journal = journal

    @property
    def closed(self) -> bool:
        return self._journal.closed

    @property
    def assignment(self) -> ShardAssignment:
        return self._network.directory.assignment(self.shard)

    @property
    def epoch(self) -> int:
        return max(self.heard_epoch, self.assignment.epoch)

    def ask(self, call: Call, done: Reply) -> None:
        """Make a call once."""
        journal = self._journal
        if not journal.closed:
            request = Request(self.shard, self.epoch, call)
            self._network.send(request, lambda answer: None if journal.closed else done(answer))

    def insist(
        self,
        call: Call,
        done: Reply,
        again: Callable[[Failure], bool] = lambda _: True,
        delay_ms: int = FIRST_RETRY_MS,
    ) -> None:
        """Repeat a call until it is answered, or until `again` says that it should not be."""

        def answered(answer: Answer) -> None:
            if isinstance(answer, Failure) and again(answer):
                longer = min(2 * delay_ms, LAST_RETRY_MS)
                retry = partial(self.insist, call, done, again, longer)
                self._journal.clock.after(delay_ms, retry)
            else:
                done(answer)

        self.ask(call, answered)
