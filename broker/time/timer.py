"""A timer that can be brought forward cheaply."""

from __future__ import annotations

from collections.abc import Callable

from broker.time.clock import Clock, TimerHandle


class Timer:
    def __init__(
        self, clock: Clock, ring: Callable[[], None], pending: set[Timer] | None = None
    ) -> None:
        """While it is set, it is a member of `pending`."""
        self._pending = pending
        self._clock = clock
        self._ring = ring
        self._timer: TimerHandle | None = None
        self._due = 0

    @property
    def due(self) -> int:
        return self._due

    def by(self, due: int) -> None:
        """Ring at a time, unless already set to ring sooner."""
        if self._timer is None or due < self._due:
            self.at(due)

    def at(self, due: int) -> None:
        self.cancel()
        self._due = due
        self._timer = self._clock.after(max(0, due - self._clock.now()), self._rung)
        if self._pending is not None:
            self._pending.add(self)

    def ring_if_due(self) -> None:
        """Do not wait for the clock to notice, as after it has been moved on."""
        if self._timer is not None and self._due <= self._clock.now():
            self._rung()

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            if self._pending is not None:
                self._pending.discard(self)

    def close(self) -> None:
        """Never ring again, and let go of the owner, so that it is freed as soon as it ends."""
        self.cancel()
        self._ring = _silence

    def _rung(self) -> None:
        self.cancel()
        self._ring()


def _silence() -> None:
    pass
