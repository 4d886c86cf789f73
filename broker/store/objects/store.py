"""Any store, with an object store under it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from broker.store.cluster import CATALOGUE, Bulk, RemoteStore
from broker.store.interface import ShardStore, Store, StoreError, Usage
from broker.store.objects import records
from broker.store.objects.context import Context
from broker.store.objects.requests import DELETE, GET, PUT
from broker.store.objects.shard import TieredShard
from broker.store.tier import ObjectStatus
from broker.time import Timer

# Loading a shard needs none of these keys, of which there is one for each object.
BULK: Final = (Bulk(*records.under(records.GARBAGE)), Bulk(*records.under(records.OBJECTS)))


class TieredStore:
    """Is both the `Store` and its `Objects`. Closing it closes `base`."""

    def __init__(self, base: Store, context: Context, on_close: Callable[[], None]) -> None:
        self.base = base
        self.context = context
        self._on_close = on_close
        self._shards: list[TieredShard] = []
        self._grown = 0  # bytes since the last review
        self._timer = Timer(context.clock, self.review)

    @property
    def objects(self) -> "TieredStore":
        return self

    @property
    def alarm(self) -> str:
        context = self.context
        until, damage = max(context.extents.damage, context.rows.damage)
        if context.clock.now() < until:
            return damage
        troubles = (shard.trouble for shard in self._shards)
        return context.requests.trouble(PUT, GET, DELETE) or next(filter(None, troubles), "")

    @property
    def relieving(self) -> bool:
        self._measure()
        stuck = self.context.requests.trouble(PUT) or any(each.trouble for each in self._shards)
        return self.context.movable > 0 and not stuck

    def status(self) -> ObjectStatus:
        requests = self.context.requests
        shards = [shard.ledger for shard in self._shards if not shard.ledger.closed]
        placements = [state.placement() for each in shards for state in each.logs.values()]
        return ObjectStatus(
            requests.bucket.url,
            sum(each.local for each in placements),
            sum(each.remote for each in placements),
            sum(each.backlog for each in placements),
            dict(requests.counts),
            dict(requests.failures),
            requests.uploaded_bytes,
            requests.downloaded_bytes,
        )

    def open(self, name: str) -> ShardStore:
        return self._wrap(name, self.base.open(name))

    def usage(self) -> Usage:
        return self.base.usage()

    def close(self) -> None:
        """An upload that is under way is given up, and its intent sees to the object."""
        self._timer.close()
        for shard in self._shards:
            shard.close()
        self.context.extents.close()
        self.context.rows.close()
        self._on_close()
        self.base.close()

    def erase_objects(self) -> None:
        """Delete all its objects once it is closed, for the test kit's reset. It blocks."""
        bucket = self.context.requests.bucket
        for name in list(bucket.names(self.context.origin.id)):
            bucket.delete(name)

    def review(self) -> None:
        """Start whatever work is due."""
        self._timer.at(self.context.clock.now() + self.context.sizes.tick_ms)
        self._grown = 0
        self._measure()
        for shard in self._shards:
            if not shard.ledger.closed:
                shard.review()

    def _measure(self) -> None:
        self._shards = [shard for shard in self._shards if not shard.ledger.closed]
        backlog = sum([shard.ledger.backlog for shard in self._shards])
        self.context.measure(backlog, sum([shard.ledger.movable for shard in self._shards]))

    def _on_growth(self, size: int) -> None:
        self._grown += size
        if 2 * self._grown >= min(self.context.sizes.object_bytes, self.context.spare // 8):
            self._timer.by(self.context.clock.now())

    def _wrap(self, name: str, base: ShardStore) -> ShardStore:
        if name == CATALOGUE:
            return base
        try:
            shard = TieredShard(name, base, self.context, self._on_growth)
        except StoreError:
            base.close()
            raise
        self._shards.append(shard)
        self._timer.by(self.context.clock.now() + self.context.sizes.tick_ms)
        return shard


class TieredRemoteStore(TieredStore):
    """As `TieredStore`, over a `RemoteStore`."""

    def open(self, name: str, bulk: Sequence[Bulk] | None = None) -> ShardStore:
        assert isinstance(self.base, RemoteStore)
        return self._wrap(name, self.base.open(name, _with_objects(bulk)))

    def open_soon(
        self,
        name: str,
        bulk: Sequence[Bulk] | None,
        done: Callable[[ShardStore | StoreError], None],
    ) -> None:
        assert isinstance(self.base, RemoteStore)
        self.base.open_soon(name, _with_objects(bulk), partial(self._opened, name, done))

    def _opened(
        self,
        name: str,
        done: Callable[[ShardStore | StoreError], None],
        base: ShardStore | StoreError,
    ) -> None:
        try:
            outcome = base if isinstance(base, StoreError) else self._wrap(name, base)
        except StoreError as error:
            outcome = error
        done(outcome)


def _with_objects(bulk: Sequence[Bulk] | None) -> Sequence[Bulk] | None:
    return None if bulk is None else (*bulk, *BULK)
