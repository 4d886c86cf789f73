"""Gives new subscriptions their retained messages, no faster than the client takes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from broker.messages import Envelope
from broker.retained import RetainedBatch, Selection
from broker.routing import Target

if TYPE_CHECKING:
    from broker.sessions.subscriptions import ActiveSubscription, Subscriptions

# More is fetched once the backlog is down to half of this, so that it never overflows.
BATCH_MESSAGES: Final = 256
BATCH_BYTES: Final = 1024 * 1024


class Replay:
    """Works through a session's subscriptions in turn, for as long as one connection lasts."""

    def __init__(self, subscriptions: Subscriptions) -> None:
        self._subscriptions = subscriptions
        self._queue = subscriptions.session.queue
        self._retained = subscriptions.session.sessions.retained
        self._router = subscriptions.session.sessions.router
        self._owed: dict[ActiveSubscription, Selection | None] = {}  # None until its turn comes
        self._reading = False
        self._running = False
        self._parked = False
        self._on_pause: Callable[[], None] | None = None

    @property
    def finished(self) -> bool:
        return not self._owed

    def add(self, held: ActiveSubscription) -> None:
        self._owed[held] = None

    def drop(self, held: ActiveSubscription) -> None:
        self._owed.pop(held, None)

    def close(self) -> None:
        self._owed.clear()
        self._on_pause = None

    def run(self, on_pause: Callable[[], None]) -> None:
        """Go on, and call back once all is queued or the client must take some first."""
        self._on_pause = on_pause
        self._advance()

    def _advance(self) -> None:
        if self._running:
            return  # a page came at once, inside the loop below
        self._running = True
        while self._owed and not self._reading and (room := self._room()):
            self._read(next(iter(self._owed)), room)
        self._running = False
        if self._reading:
            return
        if self._owed and not self._parked:
            self._parked = True
            self._queue.when_room(self._unpark)
        on_pause, self._on_pause = self._on_pause, None
        if on_pause is not None:
            on_pause()

    def _unpark(self) -> None:
        self._parked = False
        self._advance()

    def _room(self) -> int:
        queue = self._queue
        most = min(BATCH_MESSAGES, queue.policy.max_messages or BATCH_MESSAGES)
        low = queue.ready <= most // 2 and queue.ready_bytes <= BATCH_BYTES // 2
        return most - queue.ready if low else 0

    def _read(self, held: ActiveSubscription, room: int) -> None:
        selection = self._owed[held] = self._owed[held] or self._subscriptions.selection(held)

        def fetched(page: RetainedBatch) -> None:
            self._reading = False
            if self._owed.get(held) is selection:
                # What was published meanwhile has reached the subscriber live, and is newer.
                current = [m for m in page.messages if m.address.subject not in page.changed]
                self._enqueue(held, current)
                if page.following is None:
                    announced = self._retained.announced.items()
                    self._enqueue(held, [m for subject, m in announced if selection.wants(subject)])
                    self.drop(held)
                self._subscriptions.update(held, replace(held.record, owed_from=page.following))
            self._advance()

        self._reading = True
        self._retained.read(selection, held.record.owed_from or selection.start, room, fetched)

    def _enqueue(self, held: ActiveSubscription, messages: list[Envelope]) -> None:
        targets: list[Target] = [(self._queue, replace(held.record.options, retain=True))]
        for envelope in messages:
            self._router.copy(envelope, targets)
