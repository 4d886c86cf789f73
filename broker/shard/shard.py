"""The runtime of one shard: its journal, ids, logs, clock and counters."""

from collections import Counter
from collections.abc import Callable
from typing import Final

from broker.errors import Busy, LimitReached
from broker.messages import PROTOCOLS
from broker.settings import CoreSettings
from broker.shard import keys
from broker.shard.formats import check_format
from broker.shard.journal import Journal, Semaphore
from broker.shard.log import Cache, Log
from broker.shard.pager import Pager
from broker.shard.quotas import Limits, Quotas
from broker.shard.throttle import Throttle
from broker.store import NEEDS_OBJECT_STORE, DeleteLog, Span, StoreError, has_pointers
from broker.time import TURN_RECORDS, TURN_STEPS, Timer

RUNNING_KEY: Final = keys.key("running")  # left behind by a crash
IDS_KEY: Final = keys.key("ids")
SHARD_COUNT_KEY: Final = keys.key("partition-shards")  # in a home shard that has any
# Ids are reserved so many at a time, so that making a transient queue seldom needs a commit.
ID_BLOCK: Final = 1 << 14
# A log's id is its owner's, then so many bits for the partition or the priority.
INDEX_BITS: Final = 20
# However short memory is, a namespace may have so many things of each kind.
LEAST_ENTITIES: Final = 1000
# So many of a namespace's searches may each hold a decompressed batch.
SEARCHES: Final = 4


def partition_shard_name(home: str, number: int) -> str:
    return f"{home}-partitions-{number}"


class Traffic:
    """One protocol's totals in one namespace, since the node started."""

    def __init__(self) -> None:
        self.published = 0
        self.published_bytes = 0
        self.delivered = 0
        self.delivered_bytes = 0


class Shard:
    """The storage and counters that a namespace's queues, topics and sessions share."""

    def __init__(
        self,
        name: str,
        journal: Journal,
        limits: Limits,
        settings: CoreSettings,
        cache: Cache,
        pager: Pager,
    ) -> None:
        self.name = name  # of its namespace
        self.journal = journal
        self.clock = journal.clock
        self.settings = settings
        self.cache = cache
        self.pager = pager
        self.memory = pager.memory
        self.throttle = Throttle(journal, TURN_STEPS, writes=True)  # for the broker's own copies
        self.read_throttle = Throttle(journal, TURN_RECORDS, writes=False)  # for decoding records
        self.kept_bytes = 0  # roughly the decompressed size of readers' unfinished pages
        self.searches = Semaphore(SEARCHES)
        self.quotas = Quotas(name, limits)
        self.refusal = ""  # why nothing more can be stored, if so
        self.hold_back_ms = 0  # how long the publisher of the latest message should wait
        self.crashed = False  # the last run did not stop cleanly
        self.closing = False
        self.traffic = {protocol: Traffic() for protocol in PROTOCOLS}
        self.discards: Counter[str] = Counter()  # messages lost or skipped, by reason
        self.dead_lettered: Counter[str] = Counter()
        self.unrouted = 0
        self.timers: set[Timer] = set()  # those of `timer` that are set
        self._spans: dict[int, Span] = {}
        self._next_id = self._reserved = 2

    def begin_loading(self) -> None:
        """Read the shard's own records, and delete what was not to outlive the last run."""
        journal = self.journal
        check_format(journal, f"namespace {self.name!r}")
        self.crashed = journal.get(RUNNING_KEY) is not None
        journal.put(RUNNING_KEY, b"1")
        reserved = journal.get(IDS_KEY)
        if reserved is not None:
            self._next_id = self._reserved = keys.unpack(reserved, int)
        self._spans = journal.store.logs()
        if has_pointers(self._spans):
            raise StoreError(f"namespace {self.name!r}: {NEEDS_OBJECT_STORE}")
        for id in self._spans:
            if id >> INDEX_BITS & 1:
                journal.change(DeleteLog(id))

    def end_loading(self) -> None:
        self._spans = {}

    def timer(self, ring: Callable[[], None]) -> Timer:
        """A timer for the age of stored things, which rings when the test kit moves time on.

        Those of connections and group members are made from the clock, and keep to real time.
        """
        return Timer(self.clock, ring, self.timers)

    def new_id(self, durable: bool) -> int:
        """An id that is never used again. Odd ones own logs that end with the process."""
        if self._next_id == self._reserved:
            self._reserved += ID_BLOCK
            self.journal.put(IDS_KEY, keys.pack(self._reserved))
        self._next_id += 2
        return self._next_id - 2 + (not durable)

    def has_log(self, owner: int, index: int) -> bool:
        """While loading: whether the store has this log."""
        return (owner << INDEX_BITS | index) in self._spans

    def open_log(self, owner: int, index: int, cached: bool) -> Log:
        id = owner << INDEX_BITS | index
        return Log(id, self.journal, self._spans.get(id), self.cache if cached else None)

    def check_room(self, kind: str, count: int) -> None:
        """Raise if the namespace may not hold this many entities of a kind."""
        limit = self.settings.max_entities
        if count > limit:
            text = f"{count} {kind} in namespace {self.name!r} are over {limit} (max_entities)"
            raise LimitReached(text, "quota", "max_entities")
        if count > LEAST_ENTITIES and self.memory.exhausted:
            raise Busy("max_memory_bytes", f"it has no memory for more {kind}")
