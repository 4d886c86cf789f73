"""What the shards of one node share: settings, requests, caches and upload slots."""

import secrets
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Final

from broker.settings import MB, MINUTE, SECOND
from broker.store.interface import Usage
from broker.store.objects.cache import Cache
from broker.store.objects.pacing import ReplayPacer
from broker.store.objects.requests import Action, Requests
from broker.store.settings import ObjectSettings
from broker.time import Clock

# So many objects may be in memory on their way out.
UPLOADS: Final = 3
ROWS_SHARE: Final = 8  # the cache of rows is this much smaller than that of whole extents
# Local copies go early once less than this, and less than the store takes, is spare.
AMPLE_BYTES: Final = 2048 * MB


@dataclass(frozen=True)
class Sizes:
    """Tests shrink these, so that a few commits reach what otherwise takes gigabytes or hours."""

    # An object or an extent is closed once it has this much: at most 128 PUTs a GB.
    object_bytes: int = 8 * MB
    # Logs wait until they have this much each on average, as each extent costs a reader a GET...
    extent_bytes: int = 4 * MB
    # ...or this much in all.
    round_bytes: int = 1024 * MB
    tick_ms: int = 250
    # An upload that has failed may still take effect for this long.
    linger_ms: int = 10 * MINUTE
    longest_backoff_ms: int = 5 * SECOND
    # How often a shard looks for another copy of itself.
    marker_ms: int = 60 * MINUTE


@dataclass(frozen=True)
class Origin:
    """The base store, as the object store knows it."""

    id: str  # the same in every copy of it
    place: str  # differs in a copy
    reclaim: Action = lambda: None  # gives back the disk that removed entries took, soon
    token: Callable[[], str] = lambda: secrets.token_hex(8)


class Context:
    def __init__(
        self,
        requests: Requests,
        clock: Clock,
        usage: Callable[[], Usage],
        settings: ObjectSettings,
        origin: Origin,
        sizes: Sizes,
    ) -> None:
        self.requests = requests
        self.clock = clock
        self.settings = settings
        self.origin = origin
        self.sizes = sizes
        self.extents = Cache(requests, clock, settings.object_store_cache_bytes, True)
        self.rows = Cache(requests, clock, settings.object_store_cache_bytes // ROWS_SHARE, False)
        self.pacer = ReplayPacer(clock)
        self.braking = False  # publishers are about to fill the disk faster than it is emptied
        self.urgent = False  # there is no more room to wait for objects to fill
        self.excess = 0.0  # the part of their local bytes that logs should give up early
        self.movable = 0  # local bytes that are in objects, or are going to be
        self.spare = 0  # what the disk could take before it is low
        self._usage = usage
        self._uploaders: list[Hashable] = []
        self._waiting: deque[tuple[Hashable, Callable[[None], None]]] = deque()

    def measure(self, backlog: int, movable: int) -> None:
        usage = self._usage()
        spare = 0 if usage.low else usage.spare
        self.movable, self.spare = movable, spare
        self.urgent = backlog >= spare
        self.excess = max(0, min(usage.used, AMPLE_BYTES) - spare) / max(1, usage.used)
        self.braking = 0 < spare < min(movable // 4, AMPLE_BYTES // 8)

    def acquire_upload(self, shard: Hashable, start: Callable[[None], None]) -> None:
        self._waiting.append((shard, start))
        self.clock.soon(self._admit)

    def release_upload(self, shard: Hashable) -> None:
        if shard in self._uploaders:
            self._uploaders.remove(shard)
            self.clock.soon(self._admit)

    def forget(self, shard: Hashable) -> None:
        """Free the upload slots of a shard that has closed."""
        self._waiting = deque(each for each in self._waiting if each[0] is not shard)
        self._uploaders = [each for each in self._uploaders if each is not shard]
        self.clock.soon(self._admit)

    def _admit(self) -> None:
        while self._waiting and len(self._uploaders) < UPLOADS:
            shard, start = self._waiting.popleft()
            self._uploaders.append(shard)
            start(None)
