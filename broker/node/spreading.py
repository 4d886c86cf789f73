"""A node's part in the namespaces that have partition shards. It is made when the first has any.

It serves this node's share of those shards, and tells the network which node serves the others.
Where it does not serve the home shard, it keeps the namespace's Kafka clients in an outpost.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final, NamedTuple

from broker.errors import Unavailable
from broker.node.cluster import FREE, place_partition_shards
from broker.node.hosting import LOAD_AGAIN_MS, LOADS_AT_ONCE, NO_DATABASE
from broker.node.loading import BULK, Loader, load_now, open_shard
from broker.node.namespace import Namespace
from broker.routing import Router
from broker.shard import Action
from broker.spread import (
    Home,
    Link,
    Network,
    Outpost,
    Outposts,
    PartitionShard,
    Peer,
    QuotaState,
    Spread,
    outpost_name,
)
from broker.store import Member, MemoryStore, RemoteStore, ShardAssignment, ShardStore, StoreError
from broker.time import Clock

if TYPE_CHECKING:
    from broker.node.node import Node, StoredNamespace

log = logging.getLogger("triwire.node")

MOVED: Final = "a partition shard is moving to another node"


class _Place(NamedTuple):
    """Which of a namespace's partition shards one is."""

    namespace: StoredNamespace
    number: int


class Spreading:
    def __init__(self, node: Node) -> None:
        self.network = Network(self, node.clock)
        self.outposts: dict[str, Namespace] = {}  # by home shard, as are the spreads
        self._node = node
        self._spreads: dict[str, Spread] = {}
        self._served: dict[str, tuple[Spread, PartitionShard]] = {}  # by name, as are these:
        self._loading: set[str] = set()
        self._resting: set[str] = set()  # being closed, or left alone after a failure
        self._loads = 0

    def assignment(self, shard: str) -> ShardAssignment:
        cluster = self._node.cluster
        if cluster is None:
            return ShardAssignment(self._node.id, 0)
        return cluster.view.shards.get(shard, FREE)

    def route(self, shard: str) -> tuple[Member, Link] | None:
        node = self._node
        owner = None if node.cluster is None else node.cluster.owner(shard)
        if owner is None or owner.id == node.id or not owner.info.link or node.link is None:
            return None
        return owner, node.link

    def others(self) -> list[tuple[Member, Link]]:
        node = self._node
        if node.cluster is None or node.link is None:
            return []
        members = node.cluster.view.members.values()
        return [(it, node.link) for it in members if it.live and it.info.link and it.id != node.id]

    def leased(self) -> bool:
        node = self._node
        if node.clock.now() >= node.serving_until:
            node.review()
        return node.cluster is None or node.cluster.leased

    def occupies(self, shard: str) -> bool:
        return shard in self._served or shard in self._loading or shard in self._resting

    def shards(self) -> list[PartitionShard]:
        """The partition shards that this node serves."""
        return [shard for _, shard in self._served.values()]

    def home_for(self, namespace: Namespace) -> tuple[Spread, Home]:
        """Give a namespace that this node serves, or is loading, the means to spread its topics."""
        node, topics = self._node, namespace.topics
        spread = self._spread(namespace.shard_name)
        outposts = Outposts(
            spread.name,
            self.network,
            topics,
            namespace.ingress,
            node.user_quotas,
            namespace.kafka_caller,
            namespace.connections,
        )
        return spread, Home(spread.name, self.network, topics, namespace.transactions, outposts)

    def reconcile(self) -> None:
        """Serve the partition shards that this node should, and no others."""
        node = self._node
        spread = [each for each in node.known.values() if each.shard_count]
        places = {
            name: _Place(each, number)
            for each in spread
            for number, name in enumerate(each.partition_shard_names())
        }
        for name in [each for each in self._served if each not in places]:
            self._abandon(name, "its namespace has been deleted")
        wanted = set(places) if node.cluster is None else self._wanted(spread)
        for name, place in places.items():
            if name in self._served and name not in wanted:
                self._hand_over(name)
            elif self.occupies(name):
                continue
            elif name in wanted:
                self._load(name, place)
            elif node.cluster is not None:
                node.cluster.release(name)
        self._review_homes(spread)
        self.network.review()

    def abandon_lost(self) -> None:
        """Stop serving the shards that another node may have taken over."""
        cluster = self._node.cluster
        assert cluster is not None
        for name, (_, shard) in list(self._served.items()):
            if cluster.lost(name, shard.journal.store.epoch):
                log.warning("this node has lost shard %r", name)
                self._abandon(name, MOVED if cluster.leased else NO_DATABASE)
        if not cluster.leased:
            for name in list(self.outposts):
                self._close_outpost(name, NO_DATABASE)

    def close(self, done: Action) -> None:
        """Stop cleanly, and call `done` once every shard has."""
        why, unclosed = "the broker is shutting down", {"", *self._served}

        def closed(name: str) -> None:
            unclosed.remove(name)
            if not unclosed:
                done()

        for name in list(self.outposts):
            self._close_outpost(name, why)
        for name in list(self._served):
            self._withdraw(name).close(Unavailable(why), partial(closed, name))
        closed("")

    def _spread(self, home: str) -> Spread:
        if home not in self._spreads:
            self._spreads[home] = Spread(home, self.network)
        return self._spreads[home]

    def _wanted(self, spread: list[StoredNamespace]) -> set[str]:
        node, cluster = self._node, self._node.cluster
        assert cluster is not None
        return {
            name
            for each in spread
            for name, owner in place_partition_shards(
                cluster.view, each.shard, each.partition_shard_names()
            ).items()
            if owner == node.id
        }

    def _review_homes(self, spread: list[StoredNamespace]) -> None:
        """For each namespace, this node is either the home or an outpost."""
        node, served = self._node, self.network.served
        away = {each.shard for each in spread if each.name not in node.namespaces}
        for name in [each for each in self.outposts if each not in away]:
            self._close_outpost(name, "the namespace has moved or gone; connect again")
        for namespace in node.namespaces.values():
            if namespace.home is not None:
                node.keep_partition_shards(namespace.name, len(namespace.home.remotes))
        for stored in spread:
            if stored.shard not in away:
                served[stored.shard] = node.namespaces[stored.name].widen(stored.shard_count)
            elif stored.shard in self.outposts:
                self.outposts[stored.shard].shard.quotas.limits = stored.limits
            else:
                served.pop(stored.shard, None)
                self._open_outpost(stored)
        for name in self._spreads.keys() - {each.shard for each in node.known.values()}:
            del self._spreads[name]
            served.pop(name, None)

    def _open_outpost(self, stored: StoredNamespace) -> None:
        """An outpost is a namespace that stores nothing, and lists the shards' topics."""

        def allow(state: QuotaState) -> None:
            outpost.set_refusal(state.refusal)
            outpost.ingress.owe(state.wait_ms)
            outpost.told_connections = state.connections

        node, spread = self._node, self._spread(stored.shard)
        nothing = MemoryStore(node.clock.soon).open(stored.shard)
        shard = open_shard(node, stored, nothing, node.clock, lambda _: None)
        outpost = self.outposts[stored.shard] = Namespace(node, shard, stored.shard)
        outpost.spread, outpost.outpost = spread, True
        spread.show_in(outpost.topics)
        self._recheck_subjects(stored.name)
        home = Peer(self.network, stored.shard, shard.journal)
        served = Outpost(node.id, outpost.router, home, outpost.clients, allow)
        self.network.served[outpost_name(stored.shard)] = served

    def _close_outpost(self, name: str, why: str) -> None:
        self._spreads[name].show_in(None)
        del self.network.served[outpost_name(name)]
        self.outposts.pop(name).abandon(Unavailable(why))

    def _load(self, name: str, place: _Place) -> None:
        node, store = self._node, self._node.store
        if node.cluster is None or not isinstance(store, RemoteStore):
            try:
                outcome = load_now(self._build(name, place, store.open(name), node.clock))
            except StoreError as error:
                self._loaded(name, place, error)
            else:
                self._loaded(name, place, outcome)
        # Until the catalogue is durable, the shard's namespace may yet turn out not to exist.
        elif node.catalogue.idle and len(self._loading) < LOADS_AT_ONCE:
            self._loading.add(name)
            store.open_soon(name, BULK, partial(self._opened, name, place))

    def _opened(self, name: str, place: _Place, store: ShardStore | StoreError) -> None:
        node, cluster = self._node, self._node.cluster

        def done(outcome: PartitionShard | StoreError | None) -> None:
            self._loaded(name, place, outcome)
            node.review()

        def wanted(epoch: int) -> bool:
            known = node.known.get(place.namespace.name)
            exists = known is not None and known.shard == place.namespace.shard
            return exists and not node.closing and not (cluster and cluster.lost(name, epoch))

        if isinstance(store, StoreError):
            done(store)
        else:
            build: Callable[[Clock], PartitionShard] = partial(self._build, name, place, store)
            Loader(node.clock, build, partial(wanted, store.epoch), done).run()

    def _build(self, name: str, place: _Place, store: ShardStore, clock: Clock) -> PartitionShard:
        node, stored = self._node, place.namespace
        shard = open_shard(node, stored, store, clock, partial(self._failed, name, stored.name))
        router = Router(shard, partial(node.users.owner_in, stored.name))
        home = Peer(self.network, stored.shard, shard.journal)
        self._loads += 1
        return PartitionShard(router, place.number, home, self._loads)

    def _loaded(
        self, name: str, place: _Place, outcome: PartitionShard | StoreError | None
    ) -> None:
        self._loading.discard(name)
        if isinstance(outcome, StoreError):
            log.error("cannot load shard %r yet: %s", name, outcome)
            self._resting.add(name)
            self._node.clock.after(LOAD_AGAIN_MS, lambda: self._resting.discard(name))
        elif outcome is not None:
            spread = self._spread(place.namespace.shard)
            self._served[name] = spread, outcome
            self.network.served[name] = outcome
            spread.add(outcome)
            recheck = partial(self._recheck_subjects, place.namespace.name)
            outcome.topics.on_change.append(recheck)
            recheck()
            if self._node.cluster is not None:
                log.info(
                    "this node serves shard %r, at epoch %d", name, outcome.journal.store.epoch
                )

    def _recheck_subjects(self, namespace: str, topic: object = None) -> None:
        """As at the home shard: a topic's configs decide which subjects its ACLs cover."""
        if self._node.users.acls.of(namespace):
            self._node.users.changed()

    def _failed(self, name: str, namespace: str, error: StoreError) -> None:
        log.error("shard %r stops, and will be reloaded: %s", name, error)
        self._node.note_failure(namespace, f"shard {name!r}: {error}")
        if name in self._served:
            self._abandon(name, f"the store failed: {error}")

    def _withdraw(self, name: str) -> PartitionShard:
        spread, shard = self._served.pop(name)
        del self.network.served[name]
        spread.remove(shard)
        return shard

    def _abandon(self, name: str, why: str) -> None:
        self._withdraw(name).abandon(Unavailable(why))

    def _hand_over(self, name: str) -> None:
        cluster = self._node.cluster
        assert cluster is not None

        def release() -> None:
            self._resting.discard(name)
            cluster.release(name)

        # A cluster view from before this node took the shard is no reason to give it up.
        if cluster.holds(name):
            self._resting.add(name)
            self._withdraw(name).close(Unavailable(MOVED), release)
