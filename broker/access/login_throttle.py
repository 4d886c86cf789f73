"""Slows the guessing of passwords, and locks out nobody who shares the guesser's address.

Past `max_failed_logins`, an address's passwords are checked in order, with a pause after each
wrong one. A right one waits its turn too, or a quick answer would tell the guesser as much. Two
kinds of login are no guess: a wrong password that has been tried before, which comes from a device
that is out of date; and the next login of a client id that has got in from that address.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Final, TypeVar

from broker.access.attempts import Attempt
from broker.settings import HOUR, MINUTE, SECOND, CoreSettings
from broker.time import Clock, TimerHandle

# However many names it tries, one address may fail only so many times `max_failed_logins`.
NAMES_PER_ADDRESS: Final = 10
PAUSE_MS: Final = SECOND
# In a long line the pause shrinks, as far as the least, so that the last waits about this long.
LINE_MS: Final = 4 * SECOND
LEAST_PAUSE_MS: Final = 50
# After so many slowed guesses from an address in an hour, its pause no longer shrinks.
HURRIED_PER_HOUR: Final = 600
REMEMBERED: Final = 20_000  # wrong passwords, as keyed digests; and as many devices

T = TypeVar("T")


class _Line:
    """The slowed logins of one address."""

    def __init__(self) -> None:
        self.waiting: OrderedDict[Attempt, Callable[[], None]] = OrderedDict()
        self.latest: Attempt | None = None
        self.pause: TimerHandle | None = None


class LoginThrottle:
    def __init__(self, settings: CoreSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._minute = self._hour = 0
        # This minute's, by address and name. The name None is the address's total.
        self._failures: Counter[tuple[str, str | None]] = Counter()
        self._guesses: Counter[tuple[str, str | None]] = Counter()
        self._slowed_guesses: Counter[str] = Counter()  # this hour's, by address
        self._tried: OrderedDict[bytes, None] = OrderedDict()  # counted, if not yet hashed
        self._wrong: OrderedDict[bytes, None] = OrderedDict()
        self._devices: OrderedDict[int, None] = OrderedDict()  # each may pass the line once
        self._lines: dict[str, _Line] = {}

    def guessed(self, attempt: Attempt, digest: bytes | None) -> None:
        """Count a guess, as soon as its client could tell that it is wrong."""
        if attempt.counted or digest in self._tried or digest in self._wrong:
            return
        if digest is not None:
            _remember(self._tried, digest)
        self._start_minute()
        attempt.counted, host = True, attempt.origin.host
        self._guesses[host, attempt.name] += 1
        if attempt.had_turn:  # so that guessing at one name never slows the others
            self._slowed_guesses[host] += 1
        else:
            self._guesses[host, None] += 1

    def failed(self, attempt: Attempt, digest: bytes | None) -> None:
        """Count a wrong password. Give its `digest` if it will be as wrong the next time."""
        self.guessed(attempt, digest)
        self._start_minute()
        self._failures.update([(attempt.origin.host, attempt.name), (attempt.origin.host, None)])
        if digest is not None:
            _remember(self._wrong, digest)

    def succeeded(self, attempt: Attempt) -> None:
        if attempt.client_id:
            _remember(self._devices, _device(attempt))
        self.skip_pause(attempt)

    def skip_pause(self, attempt: Attempt) -> None:
        """No pause follows the turn of a password that was no guess."""
        line = self._lines.get(attempt.origin.host)
        if line is not None and line.latest is attempt and line.pause is not None:
            line.pause.cancel()
            line.latest = None
            self._clock.soon(partial(self._next, attempt.origin.host))

    def over_limit(self, attempt: Attempt) -> bool:
        return self._reached(self._failures, attempt)

    def is_stale(self, attempt: Attempt, digest: bytes) -> bool:
        """Whether it repeats a wrong password too often. Refuse it after `PAUSE_MS`."""
        return digest in self._wrong and self.over_limit(attempt)

    def must_wait(self, attempt: Attempt) -> bool:
        """Whether it has yet to have its turn. A device that got in before has that at once."""
        if attempt.had_turn or attempt.counted or not self._reached(self._guesses, attempt):
            return False
        if _device(attempt) in self._devices:
            del self._devices[_device(attempt)]
            attempt.had_turn = True
        return not attempt.had_turn

    def wait_turn(self, attempt: Attempt, check: Callable[[], None]) -> bool:
        """Call `check` in the attempt's turn, or return False if too many wait already."""
        host = attempt.origin.host
        line = self._lines.get(host) or _Line()
        if len(line.waiting) >= self._settings.max_waiting_logins:
            return False
        attempt.lane, attempt.waited = line.waiting, True
        line.waiting[attempt] = check
        if host not in self._lines:
            self._lines[host] = line
            self._clock.soon(partial(self._next, host))
        return True

    def _next(self, host: str) -> None:
        line = self._lines[host]
        if not line.waiting:
            del self._lines[host]
            return
        pause_ms = PAUSE_MS
        if self._slowed_guesses[host] < HURRIED_PER_HOUR:
            pause_ms = max(LEAST_PAUSE_MS, min(PAUSE_MS, LINE_MS // len(line.waiting)))
        attempt, check = next(iter(line.waiting.items()))
        attempt.leave_lane()
        attempt.had_turn = True
        line.latest, line.pause = attempt, self._clock.after(pause_ms, partial(self._next, host))
        check()

    def _reached(self, counts: Counter[tuple[str, str | None]], attempt: Attempt) -> bool:
        self._start_minute()
        host, limit = attempt.origin.host, self._settings.max_failed_logins
        return counts[host, attempt.name] >= limit or (
            counts[host, None] >= limit * NAMES_PER_ADDRESS
        )

    def _start_minute(self) -> None:
        now = self._clock.now()
        if now - self._minute >= MINUTE:
            self._minute = now
            self._failures.clear()
            self._guesses.clear()
            if now - self._hour >= HOUR:
                self._hour = now
                self._slowed_guesses.clear()


def _device(attempt: Attempt) -> int:
    return hash((attempt.origin.host, attempt.name, attempt.client_id))


def _remember(recent: OrderedDict[T, None], key: T) -> None:
    recent[key] = None
    recent.move_to_end(key)
    if len(recent) > REMEMBERED:
        recent.popitem(last=False)
