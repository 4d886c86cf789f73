"""What `check`, `repair` and `migrate` do about the objects of a store that no broker is using."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from broker.store.changes import Append, Change, Drop, Entry, Put, Replace
from broker.store.cluster import CATALOGUE
from broker.store.interface import ShardStore, Span, Store, StoreError
from broker.store.local import LocalStore
from broker.store.objects import layout, records
from broker.store.objects.bucket import Bucket, BucketError, Missing
from broker.store.objects.layout import Contents, Extent
from broker.store.objects.opening import read_binding, require_same_objects
from broker.store.objects.records import Binding, Claim, LogRecord, ObjectRecord
from broker.store.tier import POINTERS
from broker.store.transfer import Transfer


class Part(NamedTuple):
    """An extent that a log points to."""

    log: int
    extent: Extent
    record: LogRecord

    @property
    def needed(self) -> bool:
        """Whether it has entries that are nowhere else."""
        return self.record.start < self.extent.end <= self.record.released


class Flaw(NamedTuple):
    shard: str
    name: str
    state: str  # missing or damaged
    parts: list[Part]
    lost: list[Part]


class Inventory:
    """The objects that a store points to, from the tier's keys and pointers of each shard."""

    def __init__(self, shards: Mapping[str, list[Change]]) -> None:
        self.objects: dict[tuple[str, str], list[Part]] = {}  # by shard and name
        self.keys: dict[str, dict[bytes, bytes]] = {}  # by shard
        self.size = 0
        self.binding: Binding | None = None
        for shard, changes in shards.items():
            keys = self.keys[shard] = {
                each.key: each.value for each in changes if isinstance(each, Put) and each.value
            }
            if records.BINDING_KEY in keys:
                self.binding = read_binding([(records.BINDING_KEY, keys[records.BINDING_KEY])])
            for change in changes:
                if isinstance(change, Append) and change.entry.data:
                    log, extent = change.log ^ POINTERS, layout.extent_of(change.entry)
                    stored = keys.get(records.log_key(log))
                    record = records.decode(stored, LogRecord) if stored else LogRecord()
                    self.objects.setdefault((shard, extent.name), []).append(
                        Part(log, extent, record)
                    )
                    self.size += extent.size

    def verify(self, bucket: Bucket) -> list[Flaw]:
        """Read every object. Raises `StoreError` if the object store does not answer."""
        try:
            if self.binding is not None:
                require_same_objects(bucket, self.binding)
            return list(self._flaws(bucket))
        except BucketError as error:
            raise StoreError(f"cannot check the object store {bucket.address}: {error}") from None

    def _flaws(self, bucket: Bucket) -> Iterator[Flaw]:
        for (shard, name), parts in self.objects.items():
            whole = _whole(bucket, name)
            broken = [each for each in parts if _contents(whole, each.extent) is None]
            if whole is None or broken or layout.index_of(whole) is None:
                state = "missing" if whole is None else "damaged"
                yield Flaw(shard, name, state, parts, [each for each in broken if each.needed])


def reconcile(transfer: Transfer, store: Store, inventory: Inventory) -> None:
    """Make the tier's keys agree with the pointers, after a repair that may have lost updates.

    A stale key could otherwise have an object deleted while it is in use.
    """
    for name, keys in inventory.keys.items():
        used = {each: parts for (owner, each), parts in inventory.objects.items() if owner == name}
        with closing(store.open(name)) as shard:
            changes = [*_object_keys(keys, used), *_log_keys(shard.logs(), used)]
            if changes := [each for each in changes if keys.get(each.key) != each.value]:
                transfer.commit(shard, list(changes))


def _object_keys(keys: Mapping[bytes, bytes], used: Mapping[str, list[Part]]) -> Iterator[Put]:
    for key in keys:
        if key.startswith(records.GARBAGE) and records.read_garbage(key)[1] in used:
            yield Put(key, None)
    for name, parts in used.items():
        stored = keys.get(key := records.object_key(name))
        doubtful = stored is None or records.decode(stored, ObjectRecord).doubtful
        yield records.put(key, ObjectRecord(len(parts), doubtful))


def _log_keys(spans: Mapping[int, Span], used: Mapping[str, list[Part]]) -> Iterator[Put]:
    by_log: dict[int, list[Part]] = {}
    for part in chain.from_iterable(used.values()):
        by_log.setdefault(part.log, []).append(part)
    for log, parts in by_log.items():
        record, totals = parts[0].record, {it.end: it.before + it.size for _, it, _ in parts}
        if (end := max(totals)) > record.uploaded:
            record = replace(record, uploaded=end, total=totals[end], settled=False)
        # A trim and a release look alike here. Taking it for a release loses nothing.
        local_start = min(spans[log].start, record.uploaded) if log in spans else 0
        if local_start > max(record.start, record.released):
            freed = max((size for end, size in totals.items() if end <= local_start), default=0)
            record = replace(record, released=local_start, freed=freed, settled=False)
        yield records.put(records.log_key(log), record)


def mend(transfer: Transfer, store: Store, bucket: Bucket, flaws: Iterable[Flaw]) -> None:
    """Put what is left of each flawed object, there or locally, in a new one. Drop the rest."""
    for flaw in flaws:
        shard = store.open(flaw.shard)
        try:
            transfer.commit(shard, _mended(transfer, shard, bucket, flaw))
        except BucketError as error:
            raise StoreError(f"cannot repair the object {flaw.name}: {error}") from None
        finally:
            shard.close()


def _mended(transfer: Transfer, shard: ShardStore, bucket: Bucket, flaw: Flaw) -> list[Change]:
    whole = _whole(bucket, flaw.name)
    changes: list[Change] = [Put(records.object_key(flaw.name), None)]
    if whole is not None:  # one that is missing may yet be found, and is then not destroyed
        changes.append(records.garbage(flaw.name, time.time_ns() // 1_000_000, doubtful=False))
    kept: list[tuple[Part, list[Entry]]] = []
    for part in flaw.parts:
        if entries := _salvaged(transfer, shard, part, _contents(whole, part.extent)):
            kept.append((part, entries))
        else:
            changes.append(Drop(part.log | POINTERS, part.extent.base, part.extent.end))
    if kept:
        name = f"{flaw.name.rpartition('/')[0]}/repaired-{secrets.token_hex(8)}"
        pieces, extents = layout.encode(name, [(part.log, entries) for part, entries in kept])
        bucket.put(name, pieces)
        changes.append(records.put(records.object_key(name), ObjectRecord(len(kept), False)))
        for ((log, old, _), _), new in zip(kept, extents, strict=True):
            new = replace(new, base=old.base, end=old.end, before=old.before + old.size - new.size)
            changes.append(Replace(log | POINTERS, new.pointer()))
    return changes


def _salvaged(
    transfer: Transfer, shard: ShardStore, part: Part, found: Contents | None
) -> list[Entry]:
    entries: list[Entry] = []
    offset, end = part.extent.base, part.extent.end
    while offset < end:
        page = (
            found.read(offset, part.extent.size)
            if found
            else transfer.read(shard, part.log, offset)
        )
        entries += [entry for entry in page if entry.end <= end]
        offset = page[-1].end if page else end
    return entries if entries and entries[-1].end == end else []


def _whole(bucket: Bucket, name: str) -> memoryview | None:
    try:
        return bucket.get(name)
    except Missing:
        return None


def _contents(whole: memoryview | None, extent: Extent) -> Contents | None:
    if whole is None:
        return None
    contents = Contents(extent, whole[extent.position :][: extent.length])
    return contents if contents.intact(extent, with_data=True) else None


def hand_over(transfer: Transfer, source: LocalStore, target: Store) -> str | None:
    """Let a migrated store delete its objects, as the source did. Returns their URL, if any."""
    found = _get(source.open(CATALOGUE), records.BINDING_KEY)
    binding = read_binding(found)
    if binding is None:
        return None
    catalogue = target.open(CATALOGUE)
    _get(catalogue, records.BINDING_KEY)  # before it may be written
    transfer.commit(catalogue, [records.put(records.BINDING_KEY, binding)])
    for name in source.shards():
        old = source.open(name)
        for key, value in _get(old, records.CLAIM_KEY):
            new = target.open(name)
            if not _get(new, key):  # a deleted namespace's shard, which still lists its objects
                transfer.copy(old, new)
            claim = records.decode(value, Claim)
            if claim.place == source.identity():
                transfer.commit(new, [records.put(key, replace(claim, place=""))])
    return binding.url


def _get(shard: ShardStore, key: bytes) -> list[tuple[bytes, bytes]]:
    return shard.load(key, key + b"\0")
