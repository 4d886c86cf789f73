"""When to pass over the retained messages, so that those that expire unread do not pile up."""

from collections.abc import Callable
from typing import Final

from broker.settings import MINUTE
from broker.shard import Shard

PAGE_GAP_MS: Final = 20
# Between passes: this long, or so many times as long as the last one took.
REST_MS: Final = MINUTE
REST_FACTOR: Final = 10

# Clears a page from a key on, or the first, and answers with the next page's key if there is one.
ClearPage = Callable[[bytes | None, Callable[[bytes | None], None]], None]


class Sweep:
    def __init__(self, shard: Shard, clear_page: ClearPage) -> None:
        self._clock = shard.clock
        self._clear_page = clear_page
        self._timer = shard.timer(self._begin)
        self._rests_until = shard.clock.now() + REST_MS
        self._began: int | None = None  # the pass under way
        self._soonest: int | None = None  # of the expiries that it has been told of

    def expect(self, expiry: int) -> None:
        """Make a pass some time after this."""
        if self._began is None:
            self._timer.by(max(expiry, self._rests_until))
        elif self._soonest is None or expiry < self._soonest:
            self._soonest = expiry

    def close(self) -> None:
        self._timer.close()

    def _begin(self) -> None:
        self._began, self._soonest = self._clock.now(), None
        self._clear_page(None, self._cleared)

    def _cleared(self, following: bytes | None) -> None:
        if following is not None:
            self._clock.after(PAGE_GAP_MS, lambda: self._clear_page(following, self._cleared))
            return
        now = self._clock.now()
        self._rests_until = now + max(REST_MS, REST_FACTOR * (now - (self._began or now)))
        self._began = None
        if self._soonest is not None:
            self.expect(self._soonest)
