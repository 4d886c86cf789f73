"""What a shared store adds to the interface: the cluster's members, and each shard's owner."""

import os
import sys
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Final, NamedTuple, Protocol, runtime_checkable

import msgspec

from broker.store.interface import ShardStore, StoreError

# The one shard that has no owner: every node reads it, and any may commit to it.
CATALOGUE: Final = "catalogue"

Endpoint = tuple[str, int]


def lease_time() -> float:
    """Seconds on the clock that leases go by.

    On Linux it is the kernel's count of ticks, which a tool such as libfaketime does not step
    along with the monotonic clock. Elsewhere that count follows the system clock.
    """
    return os.times().elapsed if sys.platform == "linux" else monotonic()


class NodeInfo(msgspec.Struct, frozen=True):
    """What a node says about itself. Stored under these names."""

    link: Endpoint | None = None  # where other nodes relay clients to it, once it is listening
    kafka: dict[str, Endpoint] = {}  # its advertised addresses, by listener name
    draining: bool = False
    catalogue_version: int = 0  # the latest that it has acted on


class Member(NamedTuple):
    id: int
    name: str
    info: NodeInfo
    live: bool  # its lease has not run out
    silent_ms: int  # since it last renewed


class ShardAssignment(NamedTuple):
    owner: int | None  # a live member's id
    epoch: int
    loading: bool = False  # its owner has yet to make a commit


class ClusterView(NamedTuple):
    """The cluster as one renewal of this node's lease found it."""

    members: dict[int, Member]
    shards: dict[str, ShardAssignment]
    catalogue_version: int
    asked_at: float  # by `Registry.now`
    valid_until: float  # by `lease_time`: a little before any other node could take over

    def lease_left_ms(self) -> int:
        return int((self.valid_until - lease_time()) * 1000)


class Registry(Protocol):
    """This node's cluster membership. It renews its lease by itself, until the store is closed.

    `Store.open` takes a shard that is free or whose owner's lease has run out, and fences every
    earlier opening of it.
    """

    @property
    def id(self) -> int: ...

    @property
    def view(self) -> ClusterView:
        """The latest view of the cluster. Never blocks."""

    def now(self) -> float:
        """The time in seconds by which views are stamped, on the thread that renews them."""

    def watch(self, changed: Callable[[], None]) -> None:
        """Call this on the core's thread after each renewal."""

    def show(self, info: NodeInfo) -> None:
        """Publish this node's info to the other nodes, soon."""

    def release(self, shard: str, epoch: int) -> None:
        """Free a shard that has been closed, soon, unless it has been opened again."""


class Bulk(NamedTuple):
    """A range of keys that may be too many to hold, and that loading a namespace does not need."""

    start: bytes
    stop: bytes
    # Loading does need the keys of just this length, each of which sums up those that it begins.
    summary: int | None = None


@runtime_checkable
class RemoteStore(Protocol):
    """A store that is reached over the network.

    Given the `bulk` ranges, it fetches all other keys as it opens a shard. Until that shard's
    first commit, `load` answers from those without blocking.
    """

    def open(self, name: str, bulk: Sequence[Bulk] | None = None) -> ShardStore:
        """As `Store.open`."""

    def open_soon(
        self,
        name: str,
        bulk: Sequence[Bulk] | None,
        done: Callable[[ShardStore | StoreError], None],
    ) -> None:
        """As `open`, without blocking."""
