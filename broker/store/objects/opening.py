"""Puts an object store under a store, once it is shown to work and to be the right one."""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Final, Protocol, runtime_checkable

from broker.store.changes import Change
from broker.store.cluster import CATALOGUE, RemoteStore
from broker.store.interface import Store, StoreError
from broker.store.objects import records
from broker.store.objects.bucket import Bucket, BucketError, Missing, Refused
from broker.store.objects.context import Context, Origin, Sizes
from broker.store.objects.folder import Folder
from broker.store.objects.records import Binding
from broker.store.objects.requests import PUT, Action, Requests, Threads, attempt
from broker.store.objects.store import TieredRemoteStore, TieredStore
from broker.store.settings import ObjectSettings
from broker.store.tier import Lasting
from broker.time import Clock, Future

logger = logging.getLogger("triwire.objects")

FORMAT: Final = 1
PROBE: Final = b"Triwire wrote this to try the object store, and deletes it at once."
# How long start-up waits for a new address, and for one that it can start without.
NEW_SECONDS: Final = 20
KNOWN_SECONDS: Final = 5
LEAST_TICK_MS: Final = 20


@runtime_checkable
class OnDisk(Protocol):
    def reclaim(self) -> None:
        """Give back the disk that removed entries took, soon."""


async def attach(
    base: Store,
    bucket: Bucket,
    clock: Clock,
    post: Callable[[Action], object],
    settings: ObjectSettings,
    sizes: Sizes | None = None,
) -> TieredStore:
    """Blocks. Raises `StoreError` unless the object store works, or has worked and is just away."""
    with closing(base.open(CATALOGUE)) as catalogue:
        old = read_binding(catalogue.load(records.BINDING_KEY, records.BINDING_KEY + b"\0"))
    binding = Binding(FORMAT, old.id if old else secrets.token_hex(8), bucket.url, bucket.address)
    needed = old if isinstance(base, Lasting) and base.has_pointers() else None
    seconds = KNOWN_SECONDS if binding == old else NEW_SECONDS
    fault = _within_time(partial(_try, needed=needed), bucket, seconds)
    if fault is not None and (binding != old or isinstance(fault, Refused | Missing)):
        raise StoreError(f"cannot use the object store {bucket.address}: {fault}")
    origin = Origin(binding.id, base.identity() if isinstance(base, Lasting) else "memory")
    if isinstance(base, OnDisk):
        origin = replace(origin, reclaim=base.reclaim)
    if binding != old:
        await _bind(base, binding)
    threads = Threads(post)
    requests = Requests(bucket, clock, threads)
    if fault is not None:
        requests.note_failure(PUT, fault)
    sizes = sizes or Sizes()
    sizes = replace(
        sizes, tick_ms=min(sizes.tick_ms, max(LEAST_TICK_MS, settings.object_store_flush_ms // 2))
    )
    context = Context(requests, clock, base.usage, settings, origin, sizes)
    kind = TieredRemoteStore if isinstance(base, RemoteStore) else TieredStore
    return kind(base, context, threads.close)


def read_binding(found: list[tuple[bytes, bytes]]) -> Binding | None:
    binding = records.decode(found[0][1], Binding) if found else None
    if binding is not None and binding.format > FORMAT:
        raise StoreError(
            f"the objects have format {binding.format}, and this release reads up to {FORMAT}; "
            "upgrade Triwire"
        )
    return binding


def require_same_objects(bucket: Bucket, binding: Binding) -> None:
    """Accept another address for the object store only if the objects have been copied there."""
    if bucket.address != binding.address and not any(bucket.names(binding.id)):
        raise Refused(f"it has none of the records that were moved to {binding.address}")


async def _bind(base: Store, binding: Binding) -> None:
    with closing(base.open(CATALOGUE)) as catalogue:
        catalogue.load(records.BINDING_KEY, records.BINDING_KEY + b"\0")  # before it may overwrite
        changes: list[Change] = [records.put(records.BINDING_KEY, binding)]
        if error := await Future[StoreError | None](partial(catalogue.commit, changes)):
            raise error


def _try(bucket: Bucket, needed: Binding | None) -> None:
    if needed is not None:
        require_same_objects(bucket, needed)
    elif isinstance(bucket, Folder):
        bucket.create()
    name = f"probe-{secrets.token_hex(8)}"
    bucket.put(name, [PROBE])
    found = bucket.get(name, 0, len(PROBE))
    bucket.delete(name)
    if bytes(found) != PROBE:
        raise Refused("it does not give back what it was given")


def _within_time(
    work: Callable[[Bucket], None], bucket: Bucket, seconds: int
) -> BucketError | None:
    outcomes: SimpleQueue[BucketError | None] = SimpleQueue()
    threading.Thread(
        target=lambda: outcomes.put(attempt(work, bucket)), name="objects", daemon=True
    ).start()
    try:
        return outcomes.get(timeout=seconds)
    except Empty:
        return BucketError(f"it has not answered for {seconds} s")
