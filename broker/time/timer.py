"""A timer that can be brought forward cheaply."""

from collections.abc import Callable

from broker.time.clock import Clock, TimerHandle


class Timer:
    def __init__(self, clock: Clock, ring: Callable[[], None]) -> None:
        self._clock = clock
        self._ring = ring
        self._timer: TimerHandle | None = None
        self._due = 0

    def by(self, due: int) -> None:
        """Ring at a time, unless already set to ring sooner."""
        if self._timer is None or due < self._due:
            self.at(due)

    def at(self, due: int) -> None:
        self.cancel()
        self._due = due
        self._timer = self._clock.after(max(0, due - self._clock.now()), self._rung)

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def close(self) -> None:
        """Never ring again, and let go of the owner, so that it is freed as soon as it ends."""
        self.cancel()
        self._ring = _silence

    def _rung(self) -> None:
        self._timer = None
        self._ring()


def _silence() -> None:
    pass
