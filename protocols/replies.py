"""Keeps a connection's or a channel's replies in order while some of them wait for a commit."""

from collections import deque
from typing import Final

from broker.shard import Action, Journal

# The mark of a place in the queue that waits for something other than a commit of this journal.
HELD: Final = -1


class Replies:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: deque[tuple[int, Action]] | None = None  # most connections never need one

    @property
    def waiting(self) -> bool:
        return bool(self._held)

    def when_durable(self, reply: Action) -> None:
        """Reply once everything changed so far is on disk."""
        self.at(self._journal.mark(), reply)

    def in_turn(self, reply: Action) -> None:
        """Reply as soon as the earlier replies have gone."""
        self.at(0, reply)

    def at(self, mark: int, reply: Action) -> None:
        if self._held:
            self._held.append((mark, reply))
        elif mark <= self._journal.durable:
            reply()
        else:
            self._held = deque([(mark, reply)])
            self._journal.when_marked(mark, self._release)

    def hold(self) -> Action:
        """Keep every later reply back until the action returned has been called."""
        gate = _Gate(self)
        if not self._held:
            self._held = deque()
        self._held.append((HELD, gate))
        return gate.open

    def opened(self, gate: "_Gate") -> None:
        if self._held and self._held[0][1] is gate:
            self._release()

    def clear(self) -> None:
        self._held = None

    def _release(self) -> None:
        held = self._held
        while held and held is self._held:
            mark, reply = held[0]
            if mark == HELD and isinstance(reply, _Gate) and not reply.opened:
                return
            if mark > self._journal.durable:
                self._journal.when_marked(mark, self._release)
                return
            # It stays at the head while it runs, so any reply it asks for goes behind the rest.
            reply()
            held.popleft()


class _Gate:
    def __init__(self, replies: Replies) -> None:
        self.opened = False
        self._replies = replies

    def __call__(self) -> None:
        """It has no reply of its own."""

    def open(self) -> None:
        self.opened = True
        self._replies.opened(self)
