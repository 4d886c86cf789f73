"""Moves everything that one broker has stored into an empty cluster."""

from collections.abc import Callable

from broker.node.node import NAMESPACE_KIND, StoredNamespace
from broker.shard import FORMAT_KEY, UNFINISHED_KEY, keys
from broker.store import CATALOGUE, Put, Store, StoreError, Transfer


def migrate_directory(
    transfer: Transfer, source: Store, target: Store, begin: Callable[[int], None]
) -> int:
    """Returns the number of namespaces. `begin` hears how many bytes `transfer` will report.

    No node starts on the target until all of it has been checked. A run that was cut off can be
    run again.
    """
    old, new = source.open(CATALOGUE), target.open(CATALOGUE)
    marks = {key for key, _ in new.load(b"", b"\xff")}
    if FORMAT_KEY in marks and UNFINISHED_KEY not in marks:
        raise StoreError("the database already holds a cluster; migrate into an empty one")
    transfer.commit(new, [Put(UNFINISHED_KEY, b"1")])

    records = old.load(*keys.under(NAMESPACE_KIND))
    namespaces = [keys.unpack(value, StoredNamespace) for _, value in records]
    names = [name for each in namespaces for name in (each.shard, *each.partition_shard_names())]
    shards = {name: source.open(name) for name in names}
    # Each byte is read once to be copied, and once to be checked.
    begin(2 * sum(span.size for shard in shards.values() for span in shard.logs().values()))
    for name, shard in shards.items():
        transfer.copy(shard, target.open(name))

    catalogue = old.load(b"", b"\xff")
    transfer.commit(new, [Put(key, value) for key, value in catalogue])
    if new.load(b"", b"\xff") != sorted([*catalogue, (UNFINISHED_KEY, b"1")]):
        raise StoreError("the catalogue does not read back as it was written")
    transfer.commit(new, [Put(UNFINISHED_KEY, None)])
    return len(namespaces)
