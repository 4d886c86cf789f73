"""Keeps a connection's or a channel's replies in order while some of them wait for a commit."""

from collections import deque

from broker.shard import Action, Journal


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

    def clear(self) -> None:
        self._held = None

    def _release(self) -> None:
        held = self._held
        while held and held is self._held:
            mark, reply = held[0]
            if mark > self._journal.durable:
                self._journal.when_marked(mark, self._release)
                return
            # It stays at the head while it runs, so any reply it asks for goes behind the rest.
            reply()
            held.popleft()
