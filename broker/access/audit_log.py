"""The audit log: who logged in, who changed what, and who was refused. It holds no secret."""

import logging
from typing import Final

from broker.settings import SECOND
from broker.time import Clock

_log: Final = logging.getLogger("triwire.audit")

DENIAL_INTERVAL_MS: Final = 10 * SECOND
# In one interval so many denials are written, each once, and the rest are counted.
DENIALS_PER_USER: Final = 10
DENIALS_PER_NODE: Final = 100


def audit(event: str, **facts: object) -> None:
    _log.info("%s %s", event, " ".join(f"{name}={value!r}" for name, value in facts.items()))


class DenialLog:
    """Audits denials at a bounded rate, in which one user's cannot hide another's."""

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock
        self._written: dict[str, set[tuple[str, ...]]] = {}  # in this interval, by user
        self._count = 0
        self._unwritten = 0

    def record(self, user: str, right: str, kind: str, name: str, **origin: str) -> None:
        if self._clock is not None and not self._count:
            self._clock.after(DENIAL_INTERVAL_MS, self._end_interval)
        denial, own = (right, kind, name[:256]), self._written.get(user, set())
        if denial in own or len(own) >= DENIALS_PER_USER or self._count >= DENIALS_PER_NODE:
            self._unwritten += 1
            return
        self._count += 1
        self._written.setdefault(user, own).add(denial)
        audit("denied", name=user, right=right, kind=kind, resource=name[:256], **origin)

    def _end_interval(self) -> None:
        if self._unwritten:
            audit("more denials", count=self._unwritten, seconds=DENIAL_INTERVAL_MS // SECOND)
        self._written.clear()
        self._count = self._unwritten = 0
