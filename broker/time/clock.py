"""Time and deferred work, which the core is given so that tests can drive it without sleeping."""

from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class TimerHandle(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> int:
        """The broker's time, in milliseconds. It counts the time that passes, and never steps.

        It is Unix time unless the system clock has been stepped: show it through `date_of`.
        """

    def soon(self, action: Callable[[], None]) -> None:
        """Run an action after the current turn, in the order of asking."""

    def after(self, delay_ms: int, action: Callable[[], None]) -> TimerHandle:
        """Run an action once `now()` has advanced by at least so much."""

    def run_in_executor(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run slow work, which must not raise, off the core's thread; then `done` on it."""
