"""Which namespaces a node serves: loading them, losing them, handing them over, wiping them."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.errors import Unavailable
from broker.node.cluster import Cluster
from broker.node.loading import BULK, Loader, load_now, open_namespace
from broker.node.namespace import Namespace
from broker.settings import SECOND
from broker.shard import keys
from broker.store import DeleteLog, Erase, RemoteStore, ShardStore, StoreError, tier_of

if TYPE_CHECKING:
    from broker.node.node import Node, StoredNamespace

log = logging.getLogger("triwire.node")

# In the catalogue, from a namespace's deletion until its shard is empty.
TO_WIPE_KIND: Final = "doomed"
WIPE_AGAIN_MS: Final = 10 * SECOND
LOAD_AGAIN_MS: Final = SECOND
LOADS_AT_ONCE: Final = 4
MOVED: Final = "the namespace is moving to another node; connect again"
NO_DATABASE: Final = (
    "this node cannot reach its database, or cannot commit to it, and serves nothing until it can"
)


class Hosting:
    def __init__(self, node: Node) -> None:
        self.failures: dict[str, tuple[int, str]] = {}  # by namespace: the latest's time and cause
        self._node = node
        self._served = node.namespaces
        self._leaving: set[str] = set()  # shards that are being handed over, closed or wiped
        self._to_wipe: set[str] = set()
        self._loading: set[str] = set()  # shards
        self._backing_off: set[str] = set()  # shards that have just failed to load
        self._unserved: set[str] = set()  # namespaces that this node should serve, and does not
        self._failing: set[str] = set()  # namespaces that have made no commit since they failed

    @property
    def ready(self) -> bool:
        """Whether every namespace that is this node's to serve is served, and can commit."""
        return not self._unserved and not self._failing

    def why_not_served(self, name: str) -> str:
        if name in self._failing and name in self.failures:
            return f"namespace {name!r} is being reloaded: {self.failures[name][1]}"
        if name in self._unserved:
            return f"namespace {name!r} is not being served at present: it is being loaded"
        return f"namespace {name!r} is not being served at present"

    def load(self) -> None:
        """Read from the catalogue which shards are still to be wiped."""
        records = self._node.catalogue.load(keys.under(TO_WIPE_KIND))
        self._to_wipe = {keys.unpack(value, str) for _, value in records}

    def reconcile(self) -> None:
        """Serve what this node should and nothing else. Raises `StoreError` if one fails."""
        node, cluster = self._node, self._node.cluster
        for name, namespace in list(self._served.items()):
            if name not in node.known or node.known[name].shard != namespace.shard_name:
                self._abandon(name, f"namespace {name!r} has been deleted")
        shards = [each.shard for each in node.known.values()]
        wanted = set(shards) if cluster is None else cluster.wanted(shards)
        mine = {name for name, stored in node.known.items() if stored.shard in wanted}
        self._unserved = mine - self._served.keys()
        self._failing &= mine
        errors: list[StoreError] = []
        for name, stored in list(node.known.items()):
            if name in self._served:
                if cluster is not None and stored.shard not in wanted:
                    self._hand_over(cluster, name, stored.shard)
            elif self._occupied(stored.shard) or self._unsettled(name):
                continue
            elif stored.shard in wanted:
                try:
                    self._load(stored)
                except StoreError as error:
                    errors.append(error)
            elif cluster is not None:
                # If it stopped here just as it was due to move, no other node can take it yet.
                cluster.release(stored.shard)
        if node.spreading is not None or any(each.shard_count for each in node.known.values()):
            node.spread().reconcile()
        # Only what the catalogue has durably forgotten is wiped.
        for shard in sorted(self._to_wipe) if node.catalogue.idle else ():
            if not self._occupied(shard) and (cluster is None or cluster.wanted([shard])):
                try:
                    self._wipe(shard)
                except StoreError as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    def abandon_lost(self, cluster: Cluster) -> None:
        """Stop serving the namespaces that another node may have taken over."""
        for name, namespace in list(self._served.items()):
            if cluster.lost(namespace.shard_name, namespace.shard.journal.store.epoch):
                log.warning("this node has lost namespace %r", name)
                self._unserved.add(name)
                self._abandon(name, MOVED if cluster.leased else NO_DATABASE)
        if self._node.spreading is not None:
            self._node.spreading.abandon_lost()

    def failed(self, namespace: Namespace, error: StoreError) -> None:
        """Stop a namespace whose store has failed. The next `reconcile` loads it again."""
        log.error("namespace %r stops, and will be reloaded: %s", namespace.name, error)
        self.failures[namespace.name] = self._node.clock.now(), str(error)
        self._failing.add(namespace.name)
        if self._served.get(namespace.name) is namespace:
            del self._served[namespace.name]
        self._leaving.discard(namespace.shard_name)
        namespace.abandon(Unavailable(f"the store failed: {error}"))

    def delete(self, namespace: Namespace, partition_shards: list[str]) -> None:
        """Close a deleted namespace. Its shards are marked, to be wiped even after a crash."""
        node, shard = self._node, namespace.shard_name

        def closed() -> None:
            self._leaving.discard(shard)
            node.catalogue.when_durable(node.review)

        for name in (shard, *partition_shards):
            node.catalogue.put(keys.key(TO_WIPE_KIND, name), keys.pack(name))
            self._to_wipe.add(name)
        self._leaving.add(shard)
        self.failures.pop(namespace.name, None)
        del self._served[namespace.name]
        namespace.close(Unavailable(f"namespace {namespace.name!r} has been deleted"), closed)

    def _wipe(self, name: str) -> None:
        node = self._node

        def opened(shard: ShardStore | StoreError) -> None:
            if isinstance(shard, StoreError):
                wiped(None, shard)
            else:
                logs = shard.logs()  # if this fails, the next `reconcile` must try again
                self._leaving.add(name)
                shard.commit([Erase(b"", b"\xff"), *map(DeleteLog, logs)], partial(erased, shard))

        def erased(shard: ShardStore, error: StoreError | None) -> None:
            tier = tier_of(shard)
            if error is not None or tier is None:
                wiped(shard, error)
            else:
                tier.on_failure(partial(wiped, shard))
                tier.when_tidy(partial(wiped, shard, None))

        def wiped(
            shard: ShardStore | None, error: StoreError | None, grace_ms: int | None = None
        ) -> None:
            if shard is not None:
                shard.close()
            if grace_ms is not None:  # the shard lists its objects until they have been deleted
                node.clock.after(grace_ms, lambda: self._leaving.discard(name))
                if node.cluster is not None and shard is not None:
                    node.cluster.registry.release(name, shard.epoch)
            elif error is None:
                self._leaving.discard(name)
                self._to_wipe.discard(name)
                node.catalogue.delete(keys.key(TO_WIPE_KIND, name))
            else:
                log.error("a deleted namespace cannot be wiped yet: %s", error)
                node.clock.after(WIPE_AGAIN_MS, lambda: self._leaving.discard(name))

        if isinstance(node.store, RemoteStore):
            self._leaving.add(name)
            node.store.open_soon(name, None, opened)
        else:
            opened(node.store.open(name))

    def _occupied(self, shard: str) -> bool:
        if self._node.spreading is not None and self._node.spreading.occupies(shard):
            return True
        return shard in self._leaving or shard in self._loading or shard in self._backing_off

    def _unsettled(self, name: str) -> bool:
        """Whether its record is uncommitted: another node may be creating the same namespace."""
        node = self._node
        return node.cluster is not None and name != "/" and not node.catalogue.idle

    def _load(self, stored: StoredNamespace) -> None:
        node, store, cluster = self._node, self._node.store, self._node.cluster
        if cluster is None or not isinstance(store, RemoteStore):
            self._serve(
                load_now(open_namespace(node, stored, store.open(stored.shard), node.clock))
            )
        elif cluster.info.link is None:  # it is starting, so no client is kept waiting
            shard = store.open(stored.shard, BULK)
            self._serve(load_now(open_namespace(node, stored, shard, node.clock)))
        elif len(self._loading) < LOADS_AT_ONCE:
            self._loading.add(stored.shard)
            store.open_soon(stored.shard, BULK, partial(self._opened, cluster, stored))

    def _opened(
        self, cluster: Cluster, stored: StoredNamespace, shard: ShardStore | StoreError
    ) -> None:
        node = self._node
        if isinstance(shard, StoreError):
            self._loaded(stored, shard)
            return

        def wanted() -> bool:
            known = node.known.get(stored.name)
            exists = known is not None and known.shard == stored.shard
            return exists and not node.closing and not cluster.lost(stored.shard, shard.epoch)

        build = partial(open_namespace, node, stored, shard)
        Loader(node.clock, build, wanted, partial(self._loaded, stored)).run()

    def _loaded(self, stored: StoredNamespace, outcome: Namespace | StoreError | None) -> None:
        node = self._node
        self._loading.discard(stored.shard)
        if isinstance(outcome, StoreError):
            log.error("cannot load namespace %r yet: %s", stored.name, outcome)
            self._backing_off.add(stored.shard)
            node.clock.after(LOAD_AGAIN_MS, lambda: self._backing_off.discard(stored.shard))
        elif outcome is not None:
            self._serve(outcome)
        node.review()

    def _serve(self, namespace: Namespace) -> None:
        node, name = self._node, namespace.name
        self._served[name] = namespace
        self._unserved.discard(name)
        namespace.shard.journal.when_durable(lambda: self._failing.discard(name))
        if node.cluster is not None:
            epoch = namespace.shard.journal.store.epoch
            log.info("this node serves namespace %r, at epoch %d", name, epoch)
        if node.on_serve is not None:
            node.on_serve(namespace)

    def _abandon(self, name: str, why: str) -> None:
        self._served.pop(name).abandon(Unavailable(why))

    def _hand_over(self, cluster: Cluster, name: str, shard: str) -> None:
        def release() -> None:
            self._leaving.discard(shard)
            cluster.release(shard)

        # A cluster view from before this node took the shard is no reason to give it up.
        if cluster.holds(shard):
            self._leaving.add(shard)
            self._served.pop(name).close(Unavailable(MOVED), release)
