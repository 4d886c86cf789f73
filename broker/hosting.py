"""Which namespaces a node serves: loading them, losing them, handing them over, wiping them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.cluster import Cluster
from broker.errors import Unavailable
from broker.namespace import Namespace
from broker.setting import SECOND
from broker.store.changes import DeleteLog, Erase
from broker.store.interface import StoreError

if TYPE_CHECKING:
    from broker.node import Node

log = logging.getLogger("triwire.node")

# In the catalogue, from a namespace's deletion until its shard is empty.
DOOMED_KIND: Final = "doomed"
WIPE_AGAIN_MS: Final = 10 * SECOND
MOVED: Final = "the namespace is moving to another node; connect again"
NO_DATABASE: Final = "this node cannot reach its database, and serves nothing until it can"


class Hosting:
    def __init__(self, node: Node) -> None:
        self.failures: dict[str, tuple[int, str]] = {}  # by namespace: the latest's time and cause
        self._node = node
        self._served = node.namespaces
        self._leaving: set[str] = set()  # shards that are being handed over, closed or wiped
        self._doomed: set[str] = set()

    def load(self) -> None:
        """The catalogue is being read, for the first time or again."""
        records = self._node.catalogue.load(keys.under(DOOMED_KIND))
        self._doomed = {keys.unpack(value, str) for _, value in records}

    def reconcile(self) -> None:
        """Serve what this node should and nothing else. Raises `StoreError` if one fails."""
        node, cluster = self._node, self._node.cluster
        for name, space in list(self._served.items()):
            if name not in node.known or node.known[name].shard != space.shard:
                self._abandon(name, f"namespace {name!r} has been deleted")
        shards = node.shards()
        wanted = set(shards) if cluster is None else cluster.wanted(shards)
        errors: list[StoreError] = []
        for name, stored in list(node.known.items()):
            if name in self._served:
                if cluster is not None and stored.shard not in wanted:
                    self._hand_over(cluster, name, stored.shard)
            elif stored.shard in self._leaving or self._unsettled(name):
                continue
            elif stored.shard in wanted:
                try:
                    self._serve(name)
                except StoreError as error:
                    errors.append(error)
            elif cluster is not None:
                # If it stopped here just as it was due to move, no other node can take it yet.
                cluster.release(stored.shard)
        # Only what the catalogue has durably forgotten is wiped.
        for shard in sorted(self._doomed - self._leaving) if node.catalogue.idle else ():
            if cluster is None or cluster.wanted([shard]):
                try:
                    self._wipe(shard)
                except StoreError as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    def abandon_lost(self, cluster: Cluster) -> None:
        """Stop serving what is no longer surely this node's."""
        for name, space in list(self._served.items()):
            if cluster.lost(space.shard, space.journal.shard.epoch):
                log.warning("this node has lost namespace %r", name)
                self._abandon(name, MOVED if cluster.leased else NO_DATABASE)

    def failed(self, space: Namespace, error: StoreError) -> None:
        """What is in memory cannot be trusted now. The next `reconcile` loads it again."""
        log.error("namespace %r stops, and will be reloaded: %s", space.name, error)
        self.failures[space.name] = self._node.clock.now(), str(error)
        if self._served.get(space.name) is space:
            del self._served[space.name]
        self._leaving.discard(space.shard)
        space.abandon(Unavailable(f"the store failed: {error}"))

    def delete(self, space: Namespace) -> None:
        """Its shard is noted in the commit that forgets it, and so is wiped even after a crash."""
        node, shard = self._node, space.shard

        def closed() -> None:
            self._leaving.discard(shard)
            node.catalogue.when_durable(node.review)

        node.catalogue.put(keys.key(DOOMED_KIND, shard), keys.pack(shard))
        self._doomed.add(shard)
        self._leaving.add(shard)
        self.failures.pop(space.name, None)
        del self._served[space.name]
        space.close(Unavailable(f"namespace {space.name!r} has been deleted"), closed)

    def _wipe(self, name: str) -> None:
        node, shard = self._node, self._node.store.open(name)

        def wiped(error: StoreError | None) -> None:
            shard.close()
            if error is None:
                self._leaving.discard(name)
                self._doomed.discard(name)
                node.catalogue.delete(keys.key(DOOMED_KIND, name))
            else:
                log.error("a deleted namespace cannot be wiped yet: %s", error)
                node.clock.after(WIPE_AGAIN_MS, lambda: self._leaving.discard(name))

        logs = shard.logs()  # if this fails, the next `reconcile` must try again
        self._leaving.add(name)
        shard.commit([Erase(b"", b"\xff"), *map(DeleteLog, logs)], wiped)

    def _unsettled(self, name: str) -> bool:
        """Another node may be making the same namespace, and only one's record will stand."""
        node = self._node
        return node.cluster is not None and name != "/" and not node.catalogue.idle

    def _serve(self, name: str) -> None:
        node, stored = self._node, self._node.known[name]
        space = Namespace(node, name, stored.shard, stored.limits)
        try:
            space.load()
        except StoreError:
            space.abandon(Unavailable("the namespace could not be loaded"))
            raise
        self._served[name] = space
        if node.cluster is not None:
            log.info("this node serves namespace %r, at epoch %d", name, space.journal.shard.epoch)
        if node.on_serve is not None:
            node.on_serve(space)

    def _abandon(self, name: str, why: str) -> None:
        self._served.pop(name).abandon(Unavailable(why))

    def _hand_over(self, cluster: Cluster, name: str, shard: str) -> None:
        def release() -> None:
            self._leaving.discard(shard)
            cluster.release(shard)

        # A roster from before this node took the shard does not speak of giving it up.
        if cluster.holds(shard):
            self._leaving.add(shard)
            self._served.pop(name).close(Unavailable(MOVED), release)
