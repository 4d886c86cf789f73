"""What a store adds to the interface when it moves logs' older entries to an object store."""

from collections.abc import Callable
from typing import Final, NamedTuple, Protocol, runtime_checkable

from broker.store.changes import Entry, EntryView
from broker.store.interface import ShardStore, Span, Store, StoreError

# The log with this bit set lists the objects that hold the entries of the log without it.
POINTERS: Final = 1 << 61
# The keys that describe objects sort after every key of the core.
TIER_KEYS: Final = b"\xff\xff\xff"
END_OF_KEYS: Final = TIER_KEYS + b"\xff"
NEEDS_OBJECT_STORE: Final = (
    "some records are in an object store, and none is configured; set object_store"
)

# Gives what `ShardStore.read` would from an offset and within a size, or None if not in memory.
Recent = Callable[[int, int], list[Entry] | None]


class RemoteError(StoreError):
    """A read needs an object that cannot be had for now. The shard itself is unharmed.

    A search that ends so has ruled out everything below `offset`.
    """

    def __init__(self, text: str, offset: int = 0) -> None:
        super().__init__(text)
        self.offset = offset


class LocalRetention(NamedTuple):
    """How long, and how much, a log also keeps locally of what it has uploaded. -1 is no limit."""

    ms: int
    size: int
    direct: bool = False  # entries are uploaded before their commit, and never kept locally


class Placement(NamedTuple):
    """Where a log's bytes are. An entry may be both local and remote."""

    local: int
    remote: int = 0
    backlog: int = 0  # local bytes that are waiting to be uploaded
    local_start: int = 0  # entries below this offset are only remote
    remote_end: int = 0  # entries from this offset are only local


class Tier(Protocol):
    """One shard's use of the object store. Its `read` and `find` may end in a `RemoteError`."""

    @property
    def pacing(self) -> bool:
        """Whether cold reads are being slowed for publishers. Their readers should go easy too."""

    def on_failure(self, failed: Callable[[StoreError], None]) -> None:
        """Report a failed commit of the tier's own, after which the shard must be reopened."""

    def keep(self, log: int, local: LocalRetention | None, recent: Recent | None = None) -> None:
        """Set a log's storage class, first before any append to it. With None no more moves.

        A commit that drops or replaces an entry that has been uploaded is refused.
        """

    def linger_ms(self, size: int) -> int:
        """How long a commit of this size should stay open before asking again. 0 lets it go."""

    def placement(self, log: int) -> Placement | None:
        """None for a log that `keep` has not been told of."""

    def is_cold(self, log: int, offset: int) -> bool:
        """Whether a read from this offset needs an object."""

    def ready(self, log: int, offset: int, wake: Callable[[], None]) -> bool:
        """Whether a read from this offset would not wait for the object store.

        If not, fetch what it needs, and call `wake` when it is worth asking again.
        """

    def fault(self, log: int, offset: int) -> RemoteError | None:
        """Why an offset is not ready, if there is more to it than a short wait."""

    def arrival(self, log: int, offset: int, done: Callable[[int | StoreError], None]) -> None:
        """When the entry at a cold offset arrived, or -1. It does not fetch the entry's data."""

    def when_tidy(self, done: Callable[[int | None], None]) -> None:
        """Call `done` once the objects of deleted logs are deleted, or wait out their grace.

        It gets the milliseconds after which to open the shard again, or None if nothing is left.
        """


class ObjectStatus(NamedTuple):
    """A node's use of the object store. The counts are since it started."""

    url: str
    local_bytes: int
    remote_bytes: int
    upload_backlog_bytes: int
    requests: dict[str, int]  # by kind: put, get and delete
    failures: dict[str, int]
    uploaded_bytes: int
    downloaded_bytes: int


class Objects(Protocol):
    """A node's use of the object store."""

    @property
    def alarm(self) -> str:
        """What is wrong with it, if anything."""

    @property
    def relieving(self) -> bool:
        """Whether it is making room on the disk, or about to."""

    def status(self) -> ObjectStatus: ...


@runtime_checkable
class Viewable(Protocol):
    """A shard that can hand over entries for an upload without copying their data."""

    def view(
        self,
        log: int,
        offset: int,
        stop: int,
        max_bytes: int,
        enough: int,
        done: Callable[[list[EntryView] | StoreError], None],
    ) -> None:
        """As `ShardStore.read`, but it ends at the offset `stop`, or once it has `enough` bytes."""


@runtime_checkable
class Lasting(Protocol):
    """A store that outlives the process."""

    def identity(self) -> str:
        """What tells it from a copy of it."""

    def has_pointers(self) -> bool:
        """Whether any shard has entries in an object store."""


def tier_of(shard: ShardStore) -> Tier | None:
    tier: Tier | None = getattr(shard, "tier", None)
    return tier


def objects_of(store: Store) -> Objects | None:
    objects: Objects | None = getattr(store, "objects", None)
    return objects


def has_pointers(logs: dict[int, Span]) -> bool:
    """Whether a shard that was opened with no object store has entries in one."""
    return any(log & POINTERS and span.size for log, span in logs.items())
