"""Which node serves which shard. Every node works that out alike, from the same cluster view."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Final
from zlib import crc32

from msgspec.structs import replace

from broker.errors import Unavailable
from broker.settings import MINUTE, SECOND
from broker.store import ClusterView, Endpoint, Member, NodeInfo, Registry, ShardAssignment
from broker.time import Clock

# A node that has been silent this long raises an alarm.
MISSING_MS: Final = MINUTE
# How long a change to users or namespaces waits to be answered while other nodes catch up.
SPREAD_MS: Final = 2 * SECOND
# How long a starting node waits for the namespaces of a dead one, such as its own former self.
TAKEOVER_MS: Final = 15 * SECOND
POLL_MS: Final = 5
REFRESH_MS: Final = 100  # a barrier asks for a new view this often
FREE: Final = ShardAssignment(None, 0)

Done = Callable[[Unavailable | None], None]


class BarrierTimeout(Unavailable):
    """The other nodes did not catch up in time. Nothing that was stored is lost."""


class NotOwner(Unavailable):
    """Another node serves the namespace, and the client can be relayed to it."""

    def __init__(self, name: str, owner: Member, kind: str = "namespace") -> None:
        super().__init__(f"{kind} {name!r} is served by node {owner.name!r}", kind, name)
        self.owner = owner


class Cluster:
    def __init__(self, registry: Registry, clock: Clock) -> None:
        self.registry = registry
        self._clock = clock
        self.id = registry.id
        self.view = registry.view
        self.info = NodeInfo()

    @property
    def leased(self) -> bool:
        return self.view.lease_left_ms() > 0

    def show(self, **changes: object) -> None:
        info = replace(self.info, **changes)
        if info != self.info:
            self.info = info
            self.registry.show(info)

    def owner(self, shard: str) -> Member | None:
        owner = self.view.shards.get(shard, FREE).owner
        return None if owner is None else self.view.members.get(owner)

    def holds(self, shard: str) -> bool:
        return self.view.shards.get(shard, FREE).owner == self.id

    def serves(self, shard: str) -> Member | None:
        """The shard's owner, once that has loaded it."""
        return None if self.view.shards.get(shard, FREE).loading else self.owner(shard)

    def release(self, shard: str) -> None:
        if self.holds(shard):
            self.registry.release(shard, self.view.shards[shard].epoch)

    def lost(self, shard: str, epoch: int) -> bool:
        return not self.leased or self.view.shards.get(shard, FREE).epoch > epoch

    def wanted(self, shards: Collection[str]) -> set[str]:
        """The shards that this node should be serving."""
        places = place(self.view, shards) if self.leased else {}
        return {shard for shard, node in places.items() if node == self.id}

    def when_spread(self, shards: Collection[str], done: Done) -> None:
        """Wait until every node has the catalogue and every shard is served, or fail."""

        def spread(_: float) -> bool:
            view = self.view
            infos = [each.info for each in view.members.values() if each.live and each.info.link]
            known = all(info.catalogue_version >= view.catalogue_version for info in infos)
            return known and all(self.serves(shard) is not None for shard in shards)

        self._barrier(spread, SPREAD_MS, "the change is stored, but not every node has it", done)

    def when_served(self, shards: Collection[str], done: Done) -> None:
        """Wait until every shard is served by a node that has been heard from since this call."""

        def served(waited_ms: float) -> bool:
            return all(
                owner is not None and (owner.id == self.id or owner.silent_ms < waited_ms)
                for owner in map(self.serves, shards)
            )

        self._barrier(served, TAKEOVER_MS, "not every namespace is served", done)

    def kafka_brokers(self, listener: str) -> dict[int, Endpoint]:
        """The other live nodes, at their addresses on the listener of this name."""
        return {
            member.id: member.info.kafka[listener]
            for member in self.view.members.values()
            if member.live and member.id != self.id and listener in member.info.kafka
        }

    def missing(self) -> list[Member]:
        return [each for each in self.view.members.values() if each.silent_ms > MISSING_MS]

    def _barrier(self, met: Callable[[float], bool], limit_ms: int, why: str, done: Done) -> None:
        """Wait until `met` accepts a view that was asked for so many ms after this call."""
        clock, since = self._clock, self.registry.now()
        deadline = clock.now() + limit_ms

        def check(refresh_at: int) -> None:
            now, waited_ms = clock.now(), (self.view.asked_at - since) * SECOND
            if waited_ms > 0 and met(waited_ms):
                done(None)
            elif now >= deadline:
                done(BarrierTimeout(f"{why} after {limit_ms // SECOND} s"))
            else:
                if now >= refresh_at and self.leased:
                    self.registry.show(self.info)
                    refresh_at = now + REFRESH_MS
                clock.after(POLL_MS, lambda: check(refresh_at))

        check(0)


def place(
    view: ClusterView, shards: Collection[str], rank: Callable[[int], int] = lambda _: 0
) -> dict[str, int | None]:
    """The node for each shard; None for the one that its owner should give up.

    A free shard goes to the node with the fewest. A held one moves only to even out the nodes,
    and one at a time, as a move sends its clients away. Among equals, the lowest `rank` gets it.
    """
    willing = [each for each in view.members.values() if each.live and not each.info.draining]
    places = {shard: view.shards.get(shard, FREE).owner for shard in sorted(shards)}
    load = Counter(places.values())
    free = [shard for shard, owner in places.items() if owner is None]
    if not willing:
        return places
    for shard in free:
        places[shard] = idlest = min((load[it.id], rank(it.id), it.id) for it in willing)[2]
        load[idlest] += 1
    loads = sorted((load[it.id], rank(it.id), it.id) for it in willing if it.info.link)
    if not free and loads and loads[-1][0] - loads[0][0] > 1:
        places[max(shard for shard, owner in places.items() if owner == loads[-1][2])] = None
    return places


def place_partition_shards(
    view: ClusterView, home: str, shards: Collection[str]
) -> dict[str, int | None]:
    """As `place`, for one namespace's partition shards, which are evened out by themselves.

    The node with its home shard comes last among equals. The others' order varies by namespace.
    """
    busy = view.shards.get(home, FREE).owner
    return place(view, shards, lambda id: 1 << 32 if id == busy else crc32(f"{id}{home}".encode()))
